"""Cutting a file into pieces without reading it all. `layouts` says what is in each."""

import io
import re
from collections.abc import Iterator
from typing import IO, NamedTuple

from ..capsule.findings import Finding
from .compressed import CUT_SHORT, GZIP_START, Inflated, is_gzip

MAX_PIECE_BYTES = 64 * 1024 * 1024
MAX_HOLE_BYTES = 4 * 1024**3
"""So many NUL bytes may come before a line."""
START_BYTES = 64 * 1024
"""How much of a file `worth_reading` looks at."""
_LONG = 1024 * 1024

_BOM = b"\xef\xbb\xbf"
KEY_FILE = "log-key.pem"
_DOCUMENT_NAMES = (".json", ".cose", ".tlog-proof", KEY_FILE)
PROOF_START = b"c2sp.org/tlog-proof@"
ZIP_START = b"PK\x03\x04"
COSE_START = b"\xd2\x84"
ENVELOPE_TEXT = re.compile(rb"([dD]284[0-9a-fA-F]+)|0o[Q-T][A-Za-z0-9+/_-]+=*")
ROTATION = r"[._-][0-9][0-9._:TZ-]*"
"""What rotation adds to a file's name: a number, a date or a time."""
_LEDGER_NAME = re.compile(rf"\.(jsonl|ndjson)({ROTATION})?(\.gz)?\Z", re.IGNORECASE)
_DOCUMENT_IN_LEDGER = re.compile(rb'\{\Z|\[|\{\s*"ledger"|\xff\xfe|\xfe\xff')


class Piece(NamedTuple):
    """A part of a file that can be interpreted by itself."""

    name: str
    line: int
    data: bytes
    unfinished: bool = False
    """A ledger's last line with no line end: its producer may still be writing it."""
    item: int = 0
    """Its number, if it was cut from a list that starts on that line."""
    fault: Finding | None = None
    """Why the rest of the file cannot be had. Such a piece has no data."""


def is_ledger_name(name: str) -> bool:
    """Whether a file of this name is a store, however few capsules it holds."""
    return _LEDGER_NAME.search(name) is not None


def worth_reading(name: str, start: bytes) -> bool:
    """Whether a file that was only found in a folder may hold capsules or envelopes."""
    if start.startswith(GZIP_START):
        name = name.removesuffix(".gz")
        start = Inflated(io.BytesIO(start)).buffered().read(START_BYTES)
    start = start.lstrip(b"\0").removeprefix(_BOM).lstrip()
    return (
        is_ledger_name(name)
        or name.lower().endswith(_DOCUMENT_NAMES)
        or start.startswith(PROOF_START)
        or start.startswith(COSE_START)
        or (start.startswith((b"{", b"[")) and b'"capsule_id"' in start)
        or ENVELOPE_TEXT.fullmatch(start.split(b"\n")[0].strip()) is not None
    )


def trimmed(line: bytes) -> bytes:
    """Without a byte-order mark, a line end or other space around it."""
    return line.removeprefix(_BOM).strip()


def read_line(stream: IO[bytes]) -> bytes:
    """The next line, without any NUL bytes before it. One that is too long is cut past the limit.

    A writer that goes on at its old position, in a file that was truncated, leaves such bytes.
    """
    line, skipped = stream.readline(MAX_PIECE_BYTES + 1), 0
    while line.startswith(b"\0") and skipped < MAX_HOLE_BYTES:
        rest = line.lstrip(b"\0")
        skipped += len(line) - len(rest)
        ended = rest.endswith(b"\n")
        line = rest if ended else rest + stream.readline(MAX_PIECE_BYTES + 1 - len(rest))
    return line


def spans_lines(name: str, first: bytes) -> bool:
    """Whether a file whose first trimmed line is this must be read whole."""
    if is_ledger_name(name):  # A torn first line must not cost the others.
        return _DOCUMENT_IN_LEDGER.match(first) is not None
    return first.endswith((b"{", b"[", b",", b":")) or not first.startswith(
        (b"{", b"d2", b"D2", b"0o")
    )


def split(name: str, stream: IO[bytes], *, live: bool = True) -> Iterator[Piece]:
    """One piece a line, or one for the whole file if it is binary or JSON that spans lines.

    A long list gives a piece for each of its items. A gzipped file gives those of what it holds.
    """
    inflated, line = Inflated(stream) if is_gzip(stream) else None, 0
    for piece in _lines_or_whole(name, inflated.buffered() if inflated else stream, live):
        if inflated and inflated.fault:  # It was met within this piece.
            break
        yield from items_of(piece)
        line = piece.line
    if inflated and (fault := inflated.fault):
        yield Piece(name, line + 1, b"", unfinished=live and fault == CUT_SHORT, fault=fault)


def items_of(piece: Piece) -> Iterator[Piece]:
    """The piece itself or, if it is a long list, its items."""
    if _LONG < len(piece.data) <= MAX_PIECE_BYTES:
        from .long_lists import cut

        if spans := cut(piece.data):
            for start, end, line, item in spans:
                yield Piece(piece.name, piece.line + line, piece.data[start:end], item=item)
            return
    yield piece


def _lines_or_whole(name: str, stream: IO[bytes], live: bool) -> Iterator[Piece]:
    number, first = 0, True
    while data := read_line(stream):
        number += 1
        line = trimmed(data)
        if not line:
            continue
        unfinished = live and (not first or is_ledger_name(name)) and not data.endswith(b"\n")
        if first and spans_lines(name, line):
            data += stream.read(MAX_PIECE_BYTES + 1 - len(data))
            unfinished, line = unfinished and line.startswith(b"{"), b""
            yield Piece(name, number, data, unfinished)
            return
        if len(data) > MAX_PIECE_BYTES:
            yield Piece(name, number, data)
            return
        yield Piece(name, number, line, unfinished)
        first = False
    if first and name.lower().removesuffix(".gz").endswith(_DOCUMENT_NAMES):
        yield Piece(name, 1, b"")
