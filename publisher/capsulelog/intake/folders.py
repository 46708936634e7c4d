"""Which files of a folder are read, on a disk or in a bucket."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from capsuleverify import strictjson
from capsuleverify.inputs.layouts import worth_reading

from ..errors import CapsulelogError, about
from .bucket_path import BucketPath, Stamp

Place = Path | BucketPath

MANIFEST = "manifest.json"
_MAX_MANIFEST_BYTES = 16 * 1024 * 1024


class InputFile(NamedTuple):
    """A file that may hold capsules or envelopes."""

    place: Place
    named: bool = True
    """The user or a manifest named it. One that was only found must pass `may_hold_capsules`."""
    live: bool = True
    """A producer may still be writing its last line."""


def stamp_of(place: Place) -> Stamp:
    """Raises `FileNotFoundError` if the file is not there."""
    if isinstance(place, BucketPath):
        return place.stamp()
    found = place.stat()
    version = f"{found.st_ino} {found.st_size} {found.st_mtime_ns}"
    return Stamp(found.st_size, found.st_mtime, version)


def may_hold_capsules(file: InputFile, stream: IO[bytes]) -> bool:
    """Judged by its name and its start. The stream is left at its start."""
    if file.named:
        return True
    start = stream.read(64 * 1024)
    stream.seek(0)
    return worth_reading(file.place.name, start)


def is_ledger(folder: Place) -> bool:
    """Whether it is a capsule-emit store."""
    return (folder / MANIFEST).is_file() and (folder / "segments").is_dir()


def segments_of(ledger: Place) -> list[str]:
    """The names of the segments that a capsule-emit store's manifest lists, in that order."""
    with about(manifest := ledger / MANIFEST), manifest.open("rb") as stream:
        listing = strictjson.loads(stream.read(_MAX_MANIFEST_BYTES))
    match listing:
        case {"segments": [*listed]} if all(isinstance(item, dict) for item in listed):
            mounted = (item for item in listed if item.get("mounted") is not False)
            return [Path(str(item.get("name"))).name for item in mounted]
    raise CapsulelogError(f"{manifest}: not the manifest of a capsule-emit ledger")


def files_in(
    folder: Place,
    leave: Callable[[Place], None] | None = None,
    only: Sequence[str] = (),
    segments: Callable[[Place], list[str]] = segments_of,
) -> Iterator[InputFile]:
    """The files to read, in order. `leave` is told of the others.

    `only` is a path below the folder, a name at a time, to which the search is confined.
    """
    if is_ledger(folder):
        names = segments(folder)
        files = [InputFile(folder / MANIFEST)]
        files += [InputFile(folder / "segments" / name, live=name == names[-1]) for name in names]
        yield from files
        if leave:
            read = {str(file.place) for file in files}
            for place in _everything(folder):
                if str(place) not in read:
                    leave(place)
        return
    for place in [folder / only[0]] if only else _children(folder):
        hidden = place.name.startswith(".")
        if not hidden and place.is_dir() and not place.is_symlink():
            yield from files_in(place, leave, only[1:], segments)
        elif not hidden and place.is_file():
            yield InputFile(place, named=False)
        elif leave and place.name not in (".git", ".gitkeep"):
            leave(place)


def _children(folder: Place) -> Iterator[Place]:
    return (folder / name for name in sorted(place.name for place in folder.iterdir()))


def _everything(folder: Place) -> Iterator[Place]:
    for place in _children(folder):
        if place.is_dir() and not place.is_symlink():
            yield from _everything(place)
        elif place.is_file():
            yield place
