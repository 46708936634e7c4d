"""Which files of a folder are read, on a disk or in a bucket."""

import io
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple, cast

from capsuleverify import strictjson
from capsuleverify.inputs.pieces import ROTATION, START_BYTES, is_ledger_name, worth_reading

from ..errors import CapsulelogError, about
from ..storage.base import NoPath
from ..storage.locate import open_storage

_READ_AHEAD = 1024 * 1024  # Each read is a request.
MANIFEST = "manifest.json"
_MAX_MANIFEST_BYTES = 16 * 1024 * 1024
_PACKED = r"\.(gz|bz2|xz|zst|lz4|zip)"
_HOUSEKEEPING = re.compile(
    r"\.git|\.gitkeep|.*\.(jsonl|ndjson)\.lock|\.archived"
    r"|capsule-emit-store\.json|lookup_config\.json|index\.sqlite3?(-wal|-shm|-journal)?"
)
"""What git and capsule-emit keep beside capsules. The manifest tells of archived segments."""


if TYPE_CHECKING:
    from ..storage.any_key import AnyKeyBucket
    from ..storage.bucket import Bucket

    _Bucket = Bucket | AnyKeyBucket


class Stamp(NamedTuple):
    """A file's state. `version` differs whenever its content may."""

    size: int
    version: str


_Folder = dict[str, "_Folder | Stamp"]


class BucketPath:
    """A place in one listing of a bucket. It does not see what was written since."""

    def __init__(self, bucket: "_Bucket", parts: list[str], node: _Folder | Stamp | None) -> None:
        """`parts` lie between the key's slashes. Any may be empty."""
        self._bucket, self._parts, self._node = bucket, parts, node
        self._key = "/".join(parts)
        self.name = self._key.rpartition("/")[2]

    def __str__(self) -> str:
        return f"{self._bucket}/{self._key}".rstrip("/")

    def __truediv__(self, name: str) -> "BucketPath":
        node = self._node.get(name) if isinstance(self._node, dict) else None
        return BucketPath(self._bucket, [*self._parts, name], node)

    def is_dir(self) -> bool:
        """Whether there are objects under it."""
        return isinstance(self._node, dict)

    def is_file(self) -> bool:
        """Whether it is an object."""
        return isinstance(self._node, Stamp)

    def is_symlink(self) -> bool:
        """Never, in a bucket."""
        return False

    def iterdir(self) -> list["BucketPath"]:
        """What lies directly under it."""
        return [self / name for name in self._node] if isinstance(self._node, dict) else []

    def stamp(self) -> Stamp:
        """The object's size, time and version."""
        if not isinstance(self._node, Stamp):
            raise FileNotFoundError("there is no such object or prefix")
        return self._node

    def open(self, mode: str, buffering: int = _READ_AHEAD) -> IO[bytes]:
        """The object, up to the size that it was listed with."""
        raw = _Ranges(self._bucket, self._key, self.stamp().size)
        return cast(IO[bytes], io.BufferedReader(raw, buffering) if buffering else raw)


class BucketInput:
    """An INPUT argument that starts with `s3://`."""

    def __init__(self, url: str) -> None:
        scheme, _, rest = url.partition("://")
        name, _, key = rest.partition("/")
        if scheme != "s3":
            raise CapsulelogError(f"{url}: an input is a file, a folder or s3://bucket/prefix")
        self._name, self._key = name, key.strip("/")
        self._bucket = cast("_Bucket", open_storage(f"s3://{name}"))

    def look(self) -> BucketPath:
        """List what is there now: one object, or all under a prefix."""
        try:
            return self._list()
        except NoPath:
            from ..storage.any_key import AnyKeyBucket

            self._bucket = AnyKeyBucket(self._name)
            return self._list()

    def _list(self) -> BucketPath:
        top: _Folder = {}
        single = None
        parts = self._key.split("/") if self._key else []
        for path, size, version in self._bucket.describe(self._key):
            stamp = Stamp(size, version)
            if path == self._key:
                single = stamp
                continue
            folder, (*above, name) = top, path.split("/")[len(parts) :]
            for part in above:
                # Some tools mark a folder with an empty object of its name. One that is not empty
                # is kept as a hidden file, so that the user is told that it was not read.
                if not isinstance(inner := folder.get(part), dict):
                    inner = folder[part] = {".": inner} if inner and inner.size else {}
                folder = inner
            folder.setdefault(name, stamp)
        return BucketPath(self._bucket, parts, top or single)


class _Ranges(io.RawIOBase):
    def __init__(self, bucket: "_Bucket", key: str, size: int) -> None:
        self._bucket, self._key, self._size, self._at = bucket, key, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        end = min(self._size, self._at + len(buffer))
        data = self._bucket.read_range(self._key, self._at, end) if self._at < end else b""
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)


Place = Path | BucketPath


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
    version = f"{found.st_ino} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"
    return Stamp(found.st_size, version)


def may_hold_capsules(file: InputFile, stream: IO[bytes]) -> bool:
    """Judged by its name and its start. The stream is left at its start."""
    if file.named:
        return True
    start = stream.read(START_BYTES)
    stream.seek(0)
    return worth_reading(file.place.name, start)


def may_hide_capsules(place: Place) -> bool:
    """Whether something that is not read looks as if it should be. Hidden names never do.

    Such are a link to a folder or to nothing, a segment that no manifest lists, and a ledger that
    is packed by anything but gzip.
    """
    unpacked = re.sub(rf"{_PACKED}\Z", "", place.name)
    is_link = place.is_symlink() and not place.is_file()
    return not place.name.startswith(".") and (is_link or is_ledger_name(unpacked))


def is_rotation(name: str, ledger: Path) -> bool:
    """Whether a file beside `ledger` has a name that rotating it would give.

    For `a.jsonl` those are like `a.jsonl.1`, `a.jsonl-20260301.gz`, `a.1.jsonl` and
    `a-2026-03-01.jsonl`.
    """
    whole, stem, suffix = map(re.escape, (ledger.name, ledger.stem, ledger.suffix))
    inside = rf"\.[0-9]+|(?=.[0-9]{{4}}-?[0-9]{{2}}){ROTATION}"
    pattern = rf"({whole}({ROTATION}|\.old)?|{stem}({inside}){suffix})({_PACKED})?"
    return name != ledger.name and re.fullmatch(pattern, name) is not None


def namesakes(ledger: Path) -> list[Path]:
    """The files beside it whose names start as its own does, the oldest first."""
    stem, found = ledger.name.partition(".")[0] or ledger.name, []
    with suppress(FileNotFoundError, PermissionError):  # One may be let in, and yet not list.
        for name in os.listdir(ledger.parent):
            if name.startswith(stem) and name != ledger.name:
                with suppress(FileNotFoundError):
                    if (path := ledger.with_name(name)).is_file():
                        found.append((path.stat().st_mtime_ns, path))
    return [path for _, path in sorted(found)]


def own_names(file: Path) -> list[Path]:
    """The file and, if it is a link, its target. Either may be what is rotated."""
    return [file, Path(os.path.realpath(file))] if file.is_symlink() else [file]


def is_ledger(folder: Place) -> bool:
    """Whether it is a capsule-emit store."""
    return (folder / MANIFEST).is_file() and (folder / "segments").is_dir()


class FolderReader:
    """Finds the files to read, and tells `leave` of the others."""

    def __init__(self, leave: Callable[[Place], None]) -> None:
        self._leave = leave

    def leave(self, place: Place) -> None:
        """Note something that is not read, unless it is a producer's or git's housekeeping."""
        if not _HOUSEKEEPING.fullmatch(place.name):
            self._leave(place)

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
            else:
                self.leave(place)

    def _ledger(self, folder: Place, only: Sequence[str]) -> list[InputFile]:
        names = self._segments_of(folder)
        match only:
            case [] | ["segments"] | ["manifest.json"]:
                files, wanted = [InputFile(folder / MANIFEST)], names
            case ["segments", name] if name in names:
                files, wanted = [], [name]
            case _:
                return []
        files += [InputFile(folder / "segments" / name, live=name == names[-1]) for name in wanted]
        if not only:
            read = {str(file.place) for file in files}
            for place in _everything(folder):
                if str(place) not in read:
                    self.leave(place)
        return files

    def _segments_of(self, ledger: Place) -> list[str]:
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
        if place.is_dir() and not (place.is_symlink() or place.name.startswith(".")):
            yield from _everything(place)
        elif place.is_file() or place.name != "segments":
            yield place
