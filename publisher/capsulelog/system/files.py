"""Small files that the user names."""

import os
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory, mkstemp

from ..errors import CapsulelogError, about
from . import name_if_free, sync

StrPath = str | os.PathLike[str]

_SMALL = 1024 * 1024


def one_or_more(given: StrPath | Iterable[StrPath]) -> list[StrPath]:
    """One path or several, as a list."""
    return [given] if isinstance(given, str | os.PathLike) else list(given)


def read_bytes(path: StrPath, limit: int = _SMALL) -> bytes:
    """A whole file. One that is unreadable or over the limit is an error that names it."""
    with about(path), open(path, "rb") as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise CapsulelogError(f"{path}: over the limit of {limit:,} bytes")
    return data


def read_text(path: StrPath, limit: int = _SMALL) -> str:
    """A UTF-8 file, without a byte-order mark and with Unix line ends."""
    with about(path):
        return read_bytes(path, limit).decode("utf-8-sig").replace("\r\n", "\n")


def write_secret(path: Path, data: bytes) -> None:
    """Create a file that only its owner can read. An existing file is never replaced."""
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    # Windows ignores a file's mode. There the file gets its owner-only access list from this
    # private folder, and keeps it when it moves.
    with TemporaryDirectory(dir=path.parent) as private:
        Path(private, ".gitignore").write_bytes(b"*\n")  # A crash would leave the draft here.
        descriptor, draft = mkstemp(dir=private)
        with open(descriptor, "wb") as file:
            file.write(data)
        sync(draft)
        name_if_free(draft, path)
    sync(path.parent)
