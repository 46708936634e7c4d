"""Small files that the user names."""

import os
from pathlib import Path
from tempfile import NamedTemporaryFile

from .errors import CapsulelogError, about

StrPath = str | os.PathLike[str]

_SMALL = 1024 * 1024


def read_bytes(path: StrPath, limit: int = _SMALL) -> bytes:
    with about(path), open(path, "rb") as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise CapsulelogError(f"{path}: over the limit of {limit:,} bytes")
    return data


def read_text(path: StrPath) -> str:
    with about(path):
        return read_bytes(path).decode("utf-8-sig").replace("\r\n", "\n")


def sync(path: StrPath) -> None:
    """Make a file, or a directory's list of names, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_secret(path: Path, data: bytes) -> None:
    """Create a file that only its owner can read. An existing file is never replaced."""
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with NamedTemporaryFile(dir=path.parent) as draft:
        draft.write(data)
        draft.flush()
        sync(draft.name)
        os.link(draft.name, path)
    sync(path.parent)
