"""Reading the part of one file that has not been read."""

import io
import zlib
from collections.abc import Iterator
from hashlib import sha256
from typing import IO, cast

from capsuleverify.capsule.envelope import EnvelopeError, parse_envelope
from capsuleverify.inputs.compressed import Inflated, is_gzip
from capsuleverify.inputs.layouts import Broken, EnvelopeRow, interpret
from capsuleverify.inputs.pieces import (
    MAX_PIECE_BYTES,
    Piece,
    items_of,
    read_line,
    spans_lines,
    trimmed,
)

from .notes import Bookmark, Notes

_START_BYTES = 4096
_BLOCK = 1024 * 1024


class Tail:
    """What follows the bookmark that fits a file. Without one, that is the whole file."""

    def __init__(self, name: str, raw: IO[bytes], notes: Notes, *, thorough: bool = False) -> None:
        """`raw` has no buffer, so that finding the place reads next to nothing.

        A bookmark is tested on its first and last lines or, if `thorough`, on every byte.
        """
        self._name, self._notes = name, notes
        self._inflated = Inflated(_buffered(raw)) if is_gzip(raw) else None
        self._file = self._inflated.buffered() if self._inflated else raw
        start = sha256(trimmed(self._file.read(_START_BYTES)).partition(b"\n")[0].strip()).digest()
        fitting = (mark for mark in notes.bookmarks(name, start) if self._fits(mark, thorough))
        self.bookmark = next(fitting, Bookmark(start))
        self._file.seek(self.bookmark.offset)
        self._lines = _buffered(self._file)
        self.certain = thorough or not self.bookmark.offset
        """Whether all that precedes the bookmark is known to be as it was read."""
        self.half_written: int | None = None
        """Once read: the line at which the file ends in something incomplete, which was left."""

    def _fits(self, mark: Bookmark, thorough: bool) -> bool:
        last = self._checksum_of(mark.offset - mark.last_length, mark.offset)
        return last == mark.last_checksum and (
            not thorough or self._checksum_of(0, mark.offset) == mark.checksum
        )

    def _checksum_of(self, start: int, end: int) -> int | None:
        self._file.seek(start)
        checksum = 0
        while start < end:
            if not (block := self._file.read(min(_BLOCK, end - start))):
                return None
            checksum, start = _checksum(block, checksum), start + len(block)
        return checksum

    def first_line(self) -> bytes:
        """The first that is not blank, trimmed."""
        self._lines.seek(0)
        return next(filter(None, map(trimmed, iter(lambda: read_line(self._lines), b""))), b"")

    def read(self, *, settled: bool) -> Iterator[Piece]:
        """Whole pieces. A file is `settled` if it is not going to be completed."""
        if not self.bookmark.offset and spans_lines(self._name, self.first_line() or b"{}"):
            yield from self._document(settled)
        else:
            yield from self._new_lines()
        if self._inflated and self._inflated.fault and settled:
            self.half_written = None
            yield Piece(self._name, self.bookmark.lines + 1, b"", fault=self._inflated.fault)

    def save(self) -> None:
        """Note that the pieces which `read` has given so far are dealt with."""
        if self.bookmark.offset:
            self._notes.place(self._name, self.bookmark)

    def _document(self, settled: bool) -> Iterator[Piece]:
        """It is read whole whenever it differs. A long one is not parsed while it may grow."""
        self._lines.seek(0)
        data = read_line(self._lines)
        data += self._lines.read(max(0, (MAX_PIECE_BYTES if settled else _BLOCK) + 1 - len(data)))
        piece, whole = Piece(self._name, 1, data), Bookmark(sha256(data + b"whole").digest())
        if (self._inflated and self._inflated.fault) or not (
            settled or (len(data) <= _BLOCK and _is_whole(piece))
        ):
            self.half_written = 1
        elif not self._notes.bookmarks(self._name, whole.start):
            yield from items_of(piece)
            self._notes.place(self._name, whole)

    def _new_lines(self) -> Iterator[Piece]:
        self._lines.seek(self.bookmark.offset)
        while data := read_line(self._lines):
            mark = self.bookmark
            piece, ended = Piece(self._name, mark.lines + 1, trimmed(data)), data.endswith(b"\n")
            if piece.data and not (ended or _is_whole(piece)):
                self.half_written = piece.line
                return
            self.bookmark = Bookmark(
                mark.start,
                offset=self._lines.tell(),
                lines=mark.lines + ended,
                checksum=_checksum(data, mark.checksum),
                last_length=len(data),
                last_checksum=_checksum(data),
            )
            if piece.data:
                yield piece


def _buffered(raw: IO[bytes]) -> IO[bytes]:
    return io.BufferedReader(cast(io.RawIOBase, raw), _BLOCK)


def _checksum(data: bytes, so_far: int = 0) -> int:
    """A CRC, since it can be continued in a later run. It need only show an honest edit.

    NUL bytes are left out, as `read_line` passes over them.
    """
    return zlib.crc32(data.translate(None, b"\0") if 0 in data else data, so_far)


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
