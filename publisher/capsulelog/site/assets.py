"""The verifier's files: those that a site serves, and the one that works offline."""

from hashlib import sha256
from pathlib import Path
from urllib.parse import urlsplit

from markupsafe import Markup

from capsuleverify.text import b64

from ..errors import CapsulelogError, about
from ..storage.base import Fence, Storage
from ..system.files import StrPath
from .layout import MOVED, remove_all_but
from .pages import TEMPLATES, Theme, environment

RUNTIME = Path(__file__).parents[1] / "_runtime"
OFFLINE = "verify/capsulelog-verifier.html"

HOSTING_FILES = {
    ".nojekyll": b"",
    # Any change of line ends, as `core.autocrlf` makes, would break hashes and signatures.
    ".gitattributes": b"* -text\n",
    ".gitignore": b".lock\n.draft\n.staging/\n",
}


def _built(name: str) -> str:
    if not (RUNTIME / name).is_file():
        raise CapsulelogError("the browser runtime is not built; run `make` in the checkout")
    return (RUNTIME / name).read_text(encoding="utf-8")


def _runtime() -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in sorted(RUNTIME.glob("*.bin"))}


def _inline(**sources: str) -> dict[str, dict[str, str]]:
    """Our own code, to go in a page, with the hash by which its security policy allows it."""
    return {
        name: {
            "text": Markup(text),
            "hash": Markup(f"'sha256-{b64(sha256(text.encode()).digest())}'"),
        }
        for name, text in sources.items()
    }


def offline_verifier() -> bytes:
    """The same bytes for everyone who has this release. No site's theme reaches it."""
    inline = _inline(script=_built("app.js"), style=(TEMPLATES / "site.css").read_text("utf-8"))
    runtime = {name: Markup(b64(data)) for name, data in _runtime().items()}
    template = environment().get_template("offline.html")
    return template.render(runtime=runtime, notice=_built("NOTICE.txt"), **inline).encode()


def _may_replace(path: Path) -> bool:
    """Whether nothing would be lost but the offline verifier of some release."""
    if not path.is_file():
        return True
    with path.open("rb") as file:
        start = file.read(1024)
    return not start or b"<title>capsulelog verifier</title>" in start


def verifier(output: StrPath) -> str:
    """Write the one-file offline verifier, and return its SHA-256."""
    data = offline_verifier()
    with about(output):
        if not _may_replace(Path(output)):
            raise CapsulelogError(f"{output} exists and is not a verifier; name another file")
        Path(output).write_bytes(data)
    return sha256(data).hexdigest()


def _stand_in(theme: Theme, name: str, script: str) -> bytes:
    """A host serves it at any depth, so it holds all that it needs and has no relative link."""
    home = None if theme.settings.mirror else urlsplit(theme.settings.home).path
    inline = _inline(script=script, style=theme.stylesheet().decode().replace("</", "<\\/"))
    return theme.render(name, name, home=home, **inline)


def not_found_page(theme: Theme) -> bytes:
    """`404.html`, which also checks a permalink that has no file of its own."""
    return _stand_in(theme, "404.html", _built("lost.js"))


def add_rules(storage: Storage, files: dict[str, bytes], fence: Fence) -> None:
    """These files may be a repository's own, so our lines join whatever is there."""
    for path, ours in files.items():
        held = storage.read(path)
        if held is None or ours not in held:
            storage.replace({path: (held.rstrip(b"\n") + b"\n" if held else b"") + ours}, fence)


def install(storage: Storage, theme: Theme, fence: Fence) -> None:
    """Put this release's verifier in a site, and remove the one before."""
    runtime = {f"verify/runtime/{name}": data for name, data in _runtime().items()}
    offline = offline_verifier()
    storage.replace(runtime, fence)
    files = {
        OFFLINE: offline,
        "verify/app.js": _built("app.js").encode(),
        "verify/browse.js": _built("browse.js").encode(),
        "verify/NOTICE.txt": _built("NOTICE.txt").encode(),
        "verify/index.html": theme.render(
            "verify.html", "verify/index.html", offline_hash=sha256(offline).hexdigest()
        ),
        "explore/index.html": theme.render("explore.html", "explore/index.html"),
        "site.css": theme.stylesheet(),
        "404.html": not_found_page(theme),
    }
    if theme.settings.address:  # For the operator to leave behind at the old one.
        files[MOVED] = _stand_in(theme, "moved.html", _built("moved.js"))
    storage.replace(files, fence)
    add_rules(storage, HOSTING_FILES, fence)
    remove_all_but(storage, "verify/runtime", runtime, fence)
