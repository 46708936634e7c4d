"""The headers with which a site's files should be served."""

from pathlib import PurePosixPath

_TEXT = "text/plain; charset=utf-8"
_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".json": "application/json",
    ".xml": "application/atom+xml",
    ".txt": _TEXT,
}


def content_type(path: str) -> str:
    """The media type for a path of a site."""
    file = PurePosixPath(path)
    return (
        _TEXT if file.name == "checkpoint" else _TYPES.get(file.suffix, "application/octet-stream")
    )


def cache_control(path: str) -> str:
    """Tiles and the runtime never change under their names. Anything else may."""
    permanent = path.startswith(("tile/", "verify/runtime/"))
    return "public, max-age=31536000, immutable" if permanent else "no-cache"
