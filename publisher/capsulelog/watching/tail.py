"""Reading the part of a file that has not been read, while its producer may still be writing."""

import io
from collections.abc import Iterator
from hashlib import sha256
from typing import IO, cast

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

from .notes import Bookmark, Notes

_FINGERPRINT_BYTES = 4096
_READ_AHEAD = 1024 * 1024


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
