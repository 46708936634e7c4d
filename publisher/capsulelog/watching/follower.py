"""What is new in a set of inputs, a batch at a time.

Two rules see to it that nothing is missed, whatever the system says of changes:

- Every input is swept regularly, and each file is opened unless its present version is finished.
- A version is finished only once every byte of it has been read, or compared with what was read,
  after it had stood still for longer than any file system's clock takes to tick.

Until then a file is taken to have only grown, and just its end is read.
"""

import time
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from capsuleverify.inputs.pieces import Piece
from capsuleverify.text import visible

from ..intake.folders import BucketPath, InputFile, may_hold_capsules, stamp_of
from .notes import Notes
from .sources import InBucket, LiveReader, OnDisk, Warn
from .tail import Tail

BATCH_BYTES = 8 * 1024 * 1024
"""A backlog is taken in batches of about this much, so that a request to stop is soon met."""
SETTLING = 5.0
"""Seconds without a change, after which half a file is taken to be all that there will be."""
_COMPARED_PER_SECOND = 1_000_000
"""A file that keeps changing is compared in full once in a second for each so many bytes."""


class _Unfinished(NamedTuple):
    file: InputFile
    version: str
    since: float
    """When this version was first seen."""
    due: float
    """When the file is next compared in full."""


class Follower:
    """Moves the bookmarks in `notes` as it reads. Whoever commits the notes has dealt with that."""

    def __init__(self, inputs: Sequence[str], notes: Notes, listing: float, warn: Warn) -> None:
        """`listing` is the number of seconds between two listings of a bucket."""
        self._notes, self._warn = notes, warn
        self._sources = [
            InBucket(given, listing, warn) if "://" in given else OnDisk(Path(given), notes, warn)
            for given in inputs
        ]
        self._next_sweep = dict.fromkeys(self._sources, 0.0)
        self._unfinished: dict[str, _Unfinished] = {}
        self._round: Generator[tuple[Tail, Piece]] | None = None

    @property
    def behind(self) -> bool:
        """Whether the last batch was full."""
        return self._round is not None

    def start_over(self) -> None:
        """Call when the notes have been rolled back."""
        if self._round:
            self._round.close()
        self._round = None
        self._unfinished.clear()
        self._next_sweep = dict.fromkeys(self._sources, 0.0)

    def close(self) -> None:
        """Stop listening."""
        self.start_over()
        for source in self._sources:
            source.close()

    def read(self) -> Iterator[Piece]:
        """The next batch, which is empty if there is nothing new."""
        self._round, room = self._round or self._all_that_is_new(), BATCH_BYTES
        for tail, piece in self._round:
            yield piece
            if (room := room - len(piece.data)) <= 0:
                tail.save()
                return
        self._round = None

    def _all_that_is_new(self) -> Generator[tuple[Tail, Piece]]:
        for file in self._files():
            name = str(file.place)
            try:
                yield from self._new_in(file, name)
            except FileNotFoundError:  # It has gone, or a manifest is ahead of its segment.
                self._unfinished.pop(name, None)
            except OSError as error:
                self._warn(f"{visible(name)} is left for later: {error.strerror or error}")
                self._unfinished.pop(name, None)

    def _files(self) -> Iterator[InputFile]:
        for source in self._sources:
            if time.monotonic() >= self._next_sweep[source]:
                count = 0
                for file in source.sweep():
                    count += 1
                    yield file
                self._next_sweep[source] = time.monotonic() + source.pause(count)
            yield from source.hints()
        now = time.monotonic()
        yield from [one.file for one in self._unfinished.values() if one.due <= now]

    def _new_in(self, file: InputFile, name: str) -> Iterator[tuple[Tail, Piece]]:
        version, now = stamp_of(file.place).version, time.monotonic()
        if self._notes.is_finished(name, version):
            self._unfinished.pop(name, None)
            return
        last = self._unfinished.get(name)
        thorough = last is not None and last.due <= now
        if last and last.version == version and not thorough:
            return
        since = last.since if last and last.version == version else now
        # An object is written at once, and its version is exact.
        settled = isinstance(file.place, BucketPath) or now - since >= SETTLING
        finished, length = settled, 0
        with file.place.open("rb", buffering=0) as raw:
            if may_hold_capsules(file, raw):
                tail = Tail(name, raw, self._notes, thorough=thorough)
                for piece in tail.read(settled=settled):
                    yield tail, piece
                tail.save()
                finished, length = settled and tail.certain, tail.bookmark.offset
                if settled and (line := tail.half_written):
                    self._warn(f"{visible(name)}:{line}: the last line is only half written")
            else:
                LiveReader(self._warn).leave(file.place)
        if finished:
            self._notes.finish(name, version)
            self._unfinished.pop(name, None)
        else:
            wait = max(SETTLING, length / _COMPARED_PER_SECOND)
            due = last.due if last and not thorough else now + wait
            self._unfinished[name] = _Unfinished(file, version, since, due)
