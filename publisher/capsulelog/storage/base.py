"""What the log needs from storage, and the headers with which its files should be served."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import PurePosixPath
from typing import IO

from capsuleverify.problems import Missing, TooLarge, Unproven

from ..errors import CapsulelogError, Refused

_TEXT = "text/plain; charset=utf-8"
_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".json": "application/json",
    ".xml": "application/atom+xml",
    ".txt": _TEXT,
}


Files = Mapping[str, bytes]
Fence = Callable[[], None]
"""Raises `Overtaken` once the job that wants to write has been finished by someone else."""


def unfenced() -> None:
    """The fence of a writer that holds the lock."""


class Overtaken(Exception):
    """Someone else has finished this job."""


class LandedLate(Overtaken):
    """And one of our writes may have landed after that."""


class NoPath(CapsulelogError):
    """A bucket has a key that is no path, such as `a//b`."""


class Clash(Refused):
    """A file that never changes exists with other bytes."""

    def __init__(self, path: str) -> None:
        super().__init__(
            f"{path} already exists with other content, so the site holds part of another "
            "history. Restore the site from its latest copy, or start a new log with a new key"
        )


class Storage(ABC):
    """A place for a site's files. Paths are relative, with forward slashes."""

    shared = False
    """There is no lock, so other publishers may be writing at any moment."""
    tentative = False
    """Writes are private until a later step, which may discard them."""

    @abstractmethod
    def read(self, path: str, limit: int = 1 << 30) -> bytes | None:
        """At most `limit` bytes of a file, or None if there is none."""

    @abstractmethod
    def walk(self, folder: str) -> list[str]:
        """The paths of all files under a folder."""

    @abstractmethod
    def create(self, files: Files) -> None:
        """Write files that never change. Raises `Clash` if one exists with other bytes."""

    @abstractmethod
    def replace(self, files: Files, fence: Fence = unfenced, *, pages: bool = False) -> None:
        """Write files, each atomically. A write delayed past its fence fails or is `LandedLate`.

        `pages` are many, probably new, and not yet linked, so they need not appear atomically.
        """

    def replace_from(self, path: str, source: IO[bytes], fence: Fence = unfenced) -> None:
        """Replace one file, which may be large, with the rest of `source`."""
        self.replace({path: source.read()}, fence)

    @abstractmethod
    def swap(self, path: str, old: bytes | None, new: bytes) -> bool:
        """Durably replace a file if it still has the `old` content."""

    @abstractmethod
    def delete(self, paths: Iterable[str]) -> None:
        """Remove files, whether or not they exist."""

    def flush(self) -> None:  # noqa: B027 - in a bucket, a write is durable when it returns
        """Make every earlier write durable."""

    def lock(self) -> AbstractContextManager[object]:
        """Keep other writers out, unless the storage is `shared`."""
        return nullcontext()

    async def fetch(self, path: str, limit: int) -> bytes:
        """This storage as the core's fetch port."""
        try:
            data = self.read(path, limit + 1)
        except OSError as error:
            raise Unproven(f"{path} cannot be read: {error.strerror}") from None
        if data is None:
            raise Missing(f"{path} is missing")
        if len(data) > limit:
            raise TooLarge(f"{path} is larger than such a file can be")
        return data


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
