"""What is new in a set of inputs, a batch at a time.

A source says which of its files may have changed, a `Tail` reads the new part of one, and the
`Follower` makes batches of that.
"""

import io
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from itertools import chain
from pathlib import Path
from typing import IO, cast

import watchfiles

from capsuleverify.capsule.envelope import EnvelopeError, parse_envelope
from capsuleverify.inputs.layouts import Broken, EnvelopeRow, interpret
from capsuleverify.inputs.pieces import (
    MAX_PIECE_BYTES,
    Piece,
    is_ledger_name,
    spans_lines,
    split,
    trimmed,
)

from ..errors import CapsulelogError
from ..intake.folders import (
    MANIFEST,
    BucketInput,
    FolderReader,
    InputFile,
    Place,
    may_hold_capsules,
    stamp_of,
)
from .notes import Bookmark, Notes

_STEP_MS = 50
_WITHOUT_EVENTS = 2.0  # seconds between looks
_FINGERPRINT_BYTES = 4096
_READ_AHEAD = 1024 * 1024
BATCH_BYTES = 8 * 1024 * 1024
"""A backlog is taken in batches of about this much, so that a request to stop is soon met."""
SETTLING = 5.0
"""Seconds without a change, after which half a file is taken to be all that there will be."""
_SWEEP = 600.0  # seconds between searches of everything, in case an event was lost

Route = tuple[str, ...]
"""A path below the folder, a name at a time. The empty one stands for all of it."""


class FolderEvents:
    """Gathers a folder's changes in a thread of its own."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._stop, self._lock = folder.resolve(), threading.Event(), threading.Lock()
        self._changed: set[Route] = {()}
        self.trouble = ""
        """Why no events are to be had, if none are."""
        self.ended = False
        """The folder itself was removed or moved, so its name may now be another's."""
        self._thread = threading.Thread(target=self._listen, daemon=True)
        self._thread.start()

    def take(self) -> list[Route]:
        """What has changed since the last call, in the order of its names."""
        with self._lock:
            changed, self._changed = self._changed, set()
        return [()] if () in changed else sorted(changed)

    def close(self) -> None:
        """End the thread."""
        self._stop.set()
        self._thread.join()

    def _note(self, *routes: Route) -> None:
        with self._lock:
            self._changed.update(routes)

    def _listen(self) -> None:
        events = watchfiles.watch(
            self._folder,
            watch_filter=None,
            debounce=_STEP_MS,
            step=_STEP_MS,
            stop_event=self._stop,
            rust_timeout=1000,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        )
        try:
            for turn, changes in enumerate(events):
                if turn == 0:  # Only now is it certain that nothing goes unheard.
                    self._note(())
                self.ended |= (watchfiles.Change.deleted, str(self._folder)) in changes
                self._note(*(Path(path).relative_to(self._folder).parts for _, path in changes))
        except (OSError, RuntimeError, ValueError) as error:  # Such as the limit on inotify.
            self.trouble = str(error)
            while not self._stop.wait(_WITHOUT_EVENTS):
                self._note(())


class Tail:
    """What follows the bookmark that fits a file. Without one, that is the whole file."""

    def __init__(self, name: str, raw: IO[bytes], notes: Notes) -> None:
        """`raw` has no buffer, so that finding the place reads next to nothing."""
        self._name, self._raw, self._notes = name, raw, notes
        self._first = trimmed(raw.read(_FINGERPRINT_BYTES)).partition(b"\n")[0].strip()
        start = sha256(self._first).digest()
        fitting = (b for b in notes.bookmarks(name, start) if self._end(raw, b.offset) == b.end)
        self.bookmark = next(fitting, Bookmark(start))
        self.half_written: int | None = None
        """Once read: the line at which the file ends in something incomplete, which was left."""

    @staticmethod
    def _end(stream: IO[bytes], offset: int) -> bytes:
        return sha256(
            stream.read(offset - stream.seek(max(0, offset - _FINGERPRINT_BYTES)))
        ).digest()

    def read(self, room: int, *, settled: bool) -> Iterator[Piece]:
        """Whole pieces, until they have filled `room` bytes. Then the bookmark is moved.

        A file is `settled` if it has not changed for so long that it will not be completed.
        """
        self._raw.seek(self.bookmark.offset)
        stream = io.BufferedReader(cast(io.RawIOBase, self._raw), _READ_AHEAD)
        if not self.bookmark.offset and self._is_one_document(stream):
            yield from self._document(stream, settled)
        else:
            yield from self._lines(stream, room)

    def _is_one_document(self, stream: IO[bytes]) -> bool:
        if is_ledger_name(self._name):  # One torn first line must not hold up all the others.
            return self._first == b"{" or self._first.startswith(b"[") or self._first[-1:] == b"["
        lines = iter(lambda: stream.readline(MAX_PIECE_BYTES + 1), b"")
        first = next(filter(None, map(trimmed, lines)), b"")
        stream.seek(0)
        return bool(first) and spans_lines(first)

    def _document(self, stream: IO[bytes], settled: bool) -> Iterator[Piece]:
        """It has no bookmark, and is read again whenever it changes."""
        if not settled:
            start = stream.read(_READ_AHEAD)
            if stream.read(1) or not _is_whole(Piece(self._name, 1, start)):
                self.half_written = 1
                return
            stream = io.BytesIO(start)
        yield from split(self._name, stream, live=False)

    def _lines(self, stream: IO[bytes], room: int) -> Iterator[Piece]:
        start, offset, lines, _ = self.bookmark
        limit = offset + room
        while offset < limit and (data := stream.readline(MAX_PIECE_BYTES + 1)):
            piece = Piece(self._name, lines + 1, trimmed(data))
            if piece.data and not (data.endswith(b"\n") or _is_whole(piece)):
                self.half_written = piece.line
                break
            if piece.data:
                yield piece
            offset, lines = offset + len(data), lines + data.endswith(b"\n")
        if offset > self.bookmark.offset:
            self.bookmark = Bookmark(start, offset, lines, self._end(stream, offset))
        if offset:
            self._notes.place(self._name, self.bookmark)


def _is_whole(piece: Piece) -> bool:
    """Whether more bytes could not mend it."""
    for row in interpret(piece):
        if isinstance(row, Broken) and row.finding.code == "not_json":
            return False
        if isinstance(row, EnvelopeRow) and not piece.data.startswith((b"{", b"[")):
            try:
                parse_envelope(row.data)
            except EnvelopeError:
                return False
    return True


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


class Follower:
    """Moves the bookmarks in `notes` as it reads. Whoever commits the notes has dealt with that."""

    def __init__(self, inputs: Sequence[str], notes: Notes, listing: float, warn: Warn) -> None:
        """`listing` is the number of seconds between two listings of a bucket."""
        self._notes, self._warn = notes, warn
        self._sources = [
            InBucket(given, listing, warn) if "://" in given else OnDisk(Path(given), notes, warn)
            for given in inputs
        ]
        self._searches: deque[Iterator[InputFile]] = deque()
        self._unsettled: dict[str, tuple[InputFile, str, float]] = {}
        self._next_sweep, self._room = 0.0, 0

    @property
    def behind(self) -> bool:
        """Whether the last batch was full."""
        return bool(self._searches)

    def start_over(self) -> None:
        """Call when the notes have been rolled back."""
        self._searches.clear()
        self._next_sweep = 0.0

    def close(self) -> None:
        """Stop listening."""
        for source in self._sources:
            source.close()

    def read(self) -> Iterator[Piece]:
        """The next batch, which is empty if there is nothing new."""
        self._room, now = BATCH_BYTES, time.monotonic()
        if not self._searches:
            if everything := now >= self._next_sweep:
                self._next_sweep = now + _SWEEP
            self._searches += (iter(s.changes(everything=everything)) for s in self._sources)
            self._searches.append(self._settled(now))
        while self._searches and self._room > 0:
            if (file := next(self._searches[0], None)) is None:
                self._searches.popleft()
                continue
            try:
                yield from self._read(file)
            except FileNotFoundError:  # It has gone, or a manifest is ahead of its segment.
                pass
            except OSError as error:
                self._warn(f"{file.place} is left for later: {error.strerror or error}")
                self._unsettled[str(file.place)] = file, "", now + SETTLING

    def _settled(self, now: float) -> Iterator[InputFile]:
        yield from [file for file, _, due in self._unsettled.values() if due <= now]

    def _read(self, file: InputFile) -> Iterator[Piece]:
        name, now = str(file.place), time.monotonic()
        _, earlier, due = self._unsettled.pop(name, (file, "", 0.0))
        version = stamp_of(file.place).version
        if self._notes.is_finished(name, version):
            return
        due = due if version == earlier else now + SETTLING
        with file.place.open("rb", buffering=0) as raw:
            if not may_hold_capsules(file, raw):
                self._notes.finish(name, version)
                return
            tail = Tail(name, raw, self._notes)
            start, room = tail.bookmark.offset, self._room
            for piece in tail.read(room, settled=due <= now):
                self._room -= len(piece.data)
                yield piece
        if tail.bookmark.offset - start >= room:
            self._room = 0
            self._searches.appendleft(iter([file]))
        elif tail.half_written and now < due:
            self._unsettled[name] = file, version, due
        else:
            if tail.half_written:
                self._warn(f"{name}:{tail.half_written}: the last line is only half written")
            self._notes.finish(name, version)
