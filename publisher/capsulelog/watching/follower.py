"""What is new in a set of inputs, a batch at a time."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

from capsuleverify.inputs.pieces import Piece

from ..intake.folders import InputFile, may_hold_capsules, stamp_of
from .notes import Notes
from .sources import InBucket, OnDisk, Warn
from .tail import Tail

BATCH_BYTES = 8 * 1024 * 1024
"""A backlog is taken in batches of about this much, so that a request to stop is soon met."""
SETTLING = 5.0
"""Seconds without a change, after which half a file is taken to be all that there will be."""
_SWEEP = 600.0  # seconds between searches of everything, in case an event was lost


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
