"""Which files of a folder are read, on a disk or in a bucket."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from capsuleverify import strictjson
from capsuleverify.inputs.pieces import worth_reading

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
    return Stamp(found.st_size, version)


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


class FolderReader:
    """Finds the files to read. `left` gains the others, unless it is None."""

    def __init__(self, left: list[Place] | None = None) -> None:
        self._left = left

    def files_in(self, folder: Place, only: Sequence[str] = ()) -> Iterator[InputFile]:
        """In order. `only` confines the search to one path below the folder, a name at a time."""
        if is_ledger(folder):
            yield from self._ledger(folder, only)
            return
        for place in [folder / only[0]] if only else _children(folder):
            hidden = place.name.startswith(".")
            if not hidden and place.is_dir() and not place.is_symlink():
                yield from self.files_in(place, only[1:])
            elif not hidden and place.is_file():
                yield InputFile(place, named=False)
            elif self._left is not None and place.name not in (".git", ".gitkeep"):
                self._left.append(place)

    def _ledger(self, folder: Place, only: Sequence[str]) -> list[InputFile]:
        names = self.segments_of(folder)
        match only:
            case [] | ["segments"] | ["manifest.json"]:
                files, wanted = [InputFile(folder / MANIFEST)], names
            case ["segments", name] if name in names:
                files, wanted = [], [name]
            case _:
                return []
        files += [InputFile(folder / "segments" / name, live=name == names[-1]) for name in wanted]
        if self._left is not None:
            read = {str(file.place) for file in files}
            self._left += [place for place in _everything(folder) if str(place) not in read]
        return files

    def segments_of(self, ledger: Place) -> list[str]:
        """The names of the segments that a capsule-emit store's manifest lists, in that order."""
        with about(manifest := ledger / MANIFEST), manifest.open("rb") as stream:
            listing = strictjson.loads(stream.read(_MAX_MANIFEST_BYTES))
        match listing:
            case {"segments": [*listed]} if all(isinstance(item, dict) for item in listed):
                mounted = (item for item in listed if item.get("mounted") is not False)
                return [Path(str(item.get("name"))).name for item in mounted]
        raise CapsulelogError(f"{manifest}: not the manifest of a capsule-emit ledger")


def _children(folder: Place) -> Iterator[Place]:
    return (folder / name for name in sorted(place.name for place in folder.iterdir()))


def _everything(folder: Place) -> Iterator[Place]:
    for place in _children(folder):
        if place.is_dir() and not place.is_symlink():
            yield from _everything(place)
        elif place.is_file():
            yield place
