"""Which files an input stands for, now.

`sweep` lists them all, and is what the watcher relies on. `hints` names some that have probably
changed, so that they are read sooner. A hint may be wrong, or never come.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import watchfiles

from capsuleverify.text import visible

from ..errors import CapsulelogError
from ..intake.folders import (
    BucketInput,
    FolderReader,
    InputFile,
    Place,
    is_rotation,
    may_hide_capsules,
    namesakes,
    own_names,
    stamp_of,
)
from ..intake.inputs import passed_over
from .notes import Notes
from .tail import Tail

Warn = Callable[[str], None]
SWEEP = 1.0
"""The least number of seconds between two sweeps of a disk."""
_SWEEP_PER_FILE, _LONGEST_SWEEP = 0.01, 600.0
_STEP_MS = 100


class LiveReader(FolderReader):
    """Folders come and go while they are read, and one bad folder must not stop the others."""

    def __init__(self, warn: Warn) -> None:
        super().__init__(lambda left: warn(passed_over(left)) if may_hide_capsules(left) else None)
        self._warn = warn

    def files_in(self, folder: Place, only: Sequence[str] = ()) -> Iterator[InputFile]:
        """As many as can be found."""
        try:
            with suppress(FileNotFoundError, NotADirectoryError):
                yield from super().files_in(folder, only)
        except (OSError, CapsulelogError) as error:
            self._warn(f"{folder} is left for later: {error}")


class InBucket:
    """An object, or all under a prefix."""

    def __init__(self, url: str, interval: float, warn: Warn) -> None:
        self._url, self._input, self._interval, self._warn = url, BucketInput(url), interval, warn

    def sweep(self) -> Iterable[InputFile]:
        """One listing."""
        place = self._input.look()
        if not (place.is_dir() or place.is_file()):
            self._warn(f"there is nothing at {self._url} yet")
        return LiveReader(self._warn).files_in(place) if place.is_dir() else [InputFile(place)]

    def pause(self, files: int) -> float:
        """Seconds until the next sweep."""
        return self._interval

    def hints(self) -> Iterable[InputFile]:
        """A bucket tells of no change."""
        return ()

    def close(self) -> None:
        """There is nothing to give back."""


class OnDisk:
    """A folder, a file, or a name that is neither yet."""

    def __init__(self, path: Path, notes: Notes, warn: Warn) -> None:
        self._path, self._reader = path, LiveReader(warn)
        self._file = _NamedFile(path, notes, warn)
        self._events: _Events | None = None
        self._inode: int | None = None
        if not path.exists():
            warn(f"there is nothing at {path} yet")
        elif not (path.is_file() or path.is_dir()):
            raise CapsulelogError(f"{path} cannot be watched, since it is not a file or a folder")

    def sweep(self) -> Iterable[InputFile]:
        """All that it stands for."""
        inode = self._path.stat().st_ino if os.path.isdir(self._path) else None
        if inode != self._inode or (self._events and not self._events.is_alive()):
            self.close()
            self._inode, self._events = inode, None if inode is None else _Events(self._path)
        return self._reader.files_in(self._path) if self._events else self._file.parts()

    def pause(self, files: int) -> float:
        """Seconds until the next sweep, so that sweeping takes a small share of the time."""
        return min(max(SWEEP, files * _SWEEP_PER_FILE), _LONGEST_SWEEP)

    def hints(self) -> Iterator[InputFile]:
        """Those of which the system has told. A single file is just looked at."""
        if self._events:
            for route in self._events.take():
                yield from self._reader.files_in(self._path, route)
        elif self._file.has_changed():
            yield from self.sweep()

    def close(self) -> None:
        """Stop listening."""
        if self._events:
            self._events.close()


class _Events(threading.Thread):
    """Gathers the system's word of changes in a folder. It ends if the folder is removed."""

    def __init__(self, folder: Path) -> None:
        super().__init__(daemon=True)
        self._folder, self._closed = folder.resolve(), threading.Event()
        self._changed: set[str] = set()
        self.start()

    def take(self) -> list[tuple[str, ...]]:
        """What has changed since the last call: each path below the folder, a name at a time."""
        paths = [Path(self._changed.pop()) for _ in range(len(self._changed))]
        return sorted(path.relative_to(self._folder).parts for path in paths)

    def close(self) -> None:
        self._closed.set()
        self.join()

    def run(self) -> None:
        try:
            for changes in watchfiles.watch(
                self._folder,
                watch_filter=None,
                debounce=_STEP_MS // 2,
                step=_STEP_MS,
                stop_event=self._closed,
                ignore_permission_denied=True,
            ):
                if (watchfiles.Change.deleted, str(self._folder)) in changes:
                    return
                self._changed.update(p for _, p in changes if Path(p).is_relative_to(self._folder))
        except (OSError, RuntimeError, ValueError):  # Such as the limit on inotify.
            self._closed.wait(_LONGEST_SWEEP)


class _NamedFile:
    """A file that was named, and those that took over its content when it was rotated.

    Publishing cannot be undone, so another file is read only if we have read its start under the
    ledger's name, or if it came since we began, with the ledger's whole name and an ending that
    rotation gives. Any other that may be a part of it is named.
    """

    def __init__(self, path: Path, notes: Notes, warn: Warn) -> None:
        self._path, self._notes, self._warn = path, notes, warn
        self._version: str | None = None
        self._taken: dict[Path, tuple[tuple[str, bytes], bool]] = {}
        """For each other file: its version with the ledger's start, and whether it is read."""

    def has_changed(self) -> bool:
        before, self._version = self._version, None
        with suppress(OSError):
            self._version = stamp_of(self._path).version
        return self._version != before

    def parts(self) -> list[InputFile]:
        """The oldest first."""
        key, names = self._path.absolute(), own_names(self._path.absolute())
        earlier, start = self._notes.targets(key), b""
        others = {target: target for target in earlier if target not in names}
        for name in names:
            others |= {other: name for other in namesakes(name) if other not in names}
            if name not in earlier:
                self._notes.add_target(key, name)
        with suppress(OSError):
            if others and self._path.is_file():
                with self._path.open("rb", buffering=0) as raw:
                    start = Tail(str(self._path), raw, self._notes).bookmark.start
        before, self._taken = self._taken, {}
        for other, ledger in others.items():
            with suppress(FileNotFoundError, PermissionError):
                state = stamp_of(other).version, start
                if ledger in earlier and other in before and before[other][0] == state:
                    self._taken[other] = before[other]
                else:
                    taken = self._is_part(other, ledger, start, first_look=ledger not in earlier)
                    self._taken[other] = state, taken
        parts = [other for other, (_, taken) in self._taken.items() if taken]
        return [InputFile(path) for path in (*parts, self._path) if os.path.isfile(path)]

    def _is_part(self, other: Path, ledger: Path, start: bytes, *, first_look: bool) -> bool:
        rotated, whole_name = is_rotation(other.name, ledger), other.name.startswith(ledger.name)
        try:
            with other.open("rb", buffering=0) as raw:
                tail = Tail(str(other), raw, self._notes)
                if tail.bookmark.offset and tail.bookmark.start != start:
                    return True
                first_line = tail.first_line() if rotated or whole_name else b""
        except PermissionError as error:
            if rotated:
                self._warn(f"{visible(str(other))} is left for later: {error.strerror}")
            return False
        if not (first_line if rotated else b'"capsule_id"' in first_line):
            return False
        digest = sha256(first_line).digest()
        if first_look:
            self._notes.exclude(digest)
        if rotated and whole_name and not self._notes.is_excluded(digest):
            return True
        self._warn(
            f"{visible(str(other))} looks like an earlier part of {ledger.name}, and is not read. "
            "To publish it, give it as an input, or watch its folder"
        )
        return False
