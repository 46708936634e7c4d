"""The three kinds of input that can be followed. Each says which of its files may have changed."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from ..errors import CapsulelogError
from ..intake.bucket_path import BucketInput
from ..intake.folders import MANIFEST, FolderReader, InputFile, Place, stamp_of
from .events import FolderEvents
from .notes import Notes
from .tail import Tail

Warn = Callable[[str], None]


class _LiveReader(FolderReader):
    """Folders come and go while they are read, and one bad folder must not stop the others."""

    def __init__(self, warn: Warn) -> None:
        super().__init__()
        self._warn = warn
        self._manifests: dict[str, tuple[str, list[str]]] = {}

    def files_in(self, folder: Place, only: Sequence[str] = ()) -> Iterator[InputFile]:
        try:
            with suppress(FileNotFoundError, NotADirectoryError):
                yield from super().files_in(folder, only)
        except (OSError, CapsulelogError) as error:
            self._warn(f"{folder} is left for later: {error}")

    def segments_of(self, ledger: Place) -> list[str]:
        version = stamp_of(ledger / MANIFEST).version
        if self._manifests.get(str(ledger), [None])[0] != version:
            self._manifests[str(ledger)] = version, super().segments_of(ledger)
        return self._manifests[str(ledger)][1]


class InBucket:
    """A bucket tells of no change, so it is listed every so often."""

    def __init__(self, url: str, interval: float, warn: Warn) -> None:
        self._url, self._input, self._interval, self._warn = url, BucketInput(url), interval, warn
        self._reader, self._due = _LiveReader(warn), 0.0

    def changes(self, *, everything: bool) -> Iterable[InputFile]:
        """The files that may have changed since the last call."""
        if not everything and time.monotonic() < self._due:
            return ()
        place, self._due = self._input.look(), time.monotonic() + self._interval
        if not (place.is_dir() or place.is_file()):
            self._warn(f"there is nothing at {self._url} yet")
        return self._reader.files_in(place) if place.is_dir() else [InputFile(place)]

    def close(self) -> None:
        """There is nothing to give back."""


class OnDisk:
    """A folder, a file, or a name that is neither yet."""

    def __init__(self, path: Path, notes: Notes, warn: Warn) -> None:
        self._path, self._warn, self._reader = path, warn, _LiveReader(warn)
        self._file = _RotatingFile(path, notes)
        self._events: FolderEvents | None = None
        self._inode: int | None = None
        if not path.exists():
            warn(f"there is nothing at {path} yet")
        elif not (path.is_file() or path.is_dir()):
            raise CapsulelogError(f"{path} cannot be watched, since it is not a file or a folder")

    def changes(self, *, everything: bool) -> Iterable[InputFile]:
        """The files that may have changed since the last call."""
        inode = self._path.stat().st_ino if os.path.isdir(self._path) else None
        routes = self._events.take() if self._events else []
        if inode != self._inode or (self._events and self._events.ended):
            self.close()
            self._inode, self._events = inode, None if inode is None else FolderEvents(self._path)
            everything = True
        if self._events is None:
            return self._file.changes(everything=everything)
        if self._events.trouble:
            self._warn(f"{self._path} is searched every few seconds, since {self._events.trouble}")
        searches = (
            self._reader.files_in(self._path, only) for only in ([()] if everything else routes)
        )
        return chain.from_iterable(searches)

    def close(self) -> None:
        """Stop listening."""
        if self._events:
            self._events.close()


class _RotatingFile:
    """A file that was named, and those that took over its content when it was rotated."""

    def __init__(self, path: Path, notes: Notes) -> None:
        self._path, self._notes = path, notes
        self._rotated: list[Path] = []
        self._versions: dict[Path, str | None] = {}
        self._identity: tuple[int, bytes] | None = None

    def changes(self, *, everything: bool) -> list[InputFile]:
        changed = self._has_changed(self._path) or everything
        if changed and (identity := self._identify(self._path)[:2]) != self._identity:
            self._rotated, self._identity = self._find_rotated(identity[1]), identity
        older = [path for path in self._rotated if self._has_changed(path) or everything]
        return list(map(InputFile, [*older, self._path] if changed else older))

    def _has_changed(self, path: Path) -> bool:
        before = self._versions.get(path)
        try:
            self._versions[path] = stamp_of(path).version
        except OSError:
            self._versions[path] = None
        return self._versions[path] != before

    def _identify(self, path: Path) -> tuple[int, bytes, bool]:
        """Its inode, how it starts, and whether we have read some of it, under whatever name."""
        with suppress(OSError):
            if path.is_file():
                with path.open("rb", buffering=0) as raw:
                    bookmark = Tail(str(path), raw, self._notes).bookmark
                    return os.fstat(raw.fileno()).st_ino, bookmark.start, bookmark.offset > 0
        return -1, b"", False

    def _find_rotated(self, present_start: bytes) -> list[Path]:
        """A similar name is not enough: what the user did not name must not be published."""
        stem, found = self._path.name.partition(".")[0] or self._path.name, []
        with suppress(OSError):
            for path in sorted(self._path.parent.iterdir(), reverse=True):
                if path.name.startswith(stem) and path.name != self._path.name:
                    inode, start, known = self._identify(path)
                    renamed = self._identity and inode == self._identity[0] != -1
                    if start != present_start and (known or renamed):
                        found.append(path)
        self._versions = {self._path: self._versions[self._path]}
        return found
