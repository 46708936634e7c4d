"""Cutting a file into pieces without reading it all. `layouts` says what is in each."""

import re
from collections.abc import Iterator
from typing import IO, NamedTuple

MAX_PIECE_BYTES = 64 * 1024 * 1024
_LONG = 1024 * 1024

_BOM = b"\xef\xbb\xbf"
KEY_FILE = "log-key.pem"
_DOCUMENT_NAMES = (".json", ".cose", ".tlog-proof", KEY_FILE)
PROOF_START = b"c2sp.org/tlog-proof@"
COSE_START = b"\xd2\x84"
ENVELOPE_TEXT = re.compile(rb"([dD]284[0-9a-fA-F]+)|0o[Q-T][A-Za-z0-9+/_-]+=*")


class Piece(NamedTuple):
    """A part of a file that can be interpreted by itself."""

    name: str
    line: int
    data: bytes
    unfinished: bool = False
    """A ledger's last line with no line end: its producer may still be writing it."""
    item: int = 0
    """Its number, if it was cut from a list that starts on that line."""


def is_ledger_name(name: str) -> bool:
    """Whether a file of this name is a store, however few capsules it holds."""
    return name.lower().endswith((".jsonl", ".ndjson"))


def worth_reading(name: str, start: bytes) -> bool:
    """Whether a file that was only found in a folder may hold capsules or envelopes."""
    start = start.removeprefix(_BOM).lstrip()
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


def spans_lines(first: bytes) -> bool:
    """Whether a file whose first trimmed line is this must be read whole."""
    return first.endswith((b"{", b"[", b",", b":")) or not first.startswith(
        (b"{", b"d2", b"D2", b"0o")
    )


def split(name: str, stream: IO[bytes], *, live: bool = True) -> Iterator[Piece]:
    """One piece a line, or one for the whole file if it is binary or JSON that spans lines.

    A long list gives a piece for each of its items.
    """
    for piece in _lines_or_whole(name, stream, live):
        if _LONG < len(piece.data) <= MAX_PIECE_BYTES:
            from .long_lists import cut

            if spans := cut(piece.data):
                for start, end, line, item in spans:
                    yield Piece(name, piece.line + line, piece.data[start:end], item=item)
                continue
        yield piece


def _lines_or_whole(name: str, stream: IO[bytes], live: bool) -> Iterator[Piece]:
    number, first = 0, True
    while data := stream.readline(MAX_PIECE_BYTES + 1):
        number += 1
        line = trimmed(data)
        if not line:
            continue
        unfinished = live and (not first or is_ledger_name(name)) and not data.endswith(b"\n")
        if first and spans_lines(line):
            data += stream.read(MAX_PIECE_BYTES + 1 - len(data))
            unfinished, line = unfinished and line.startswith(b"{"), b""
            yield Piece(name, number, data, unfinished)
            return
        if len(data) > MAX_PIECE_BYTES:
            yield Piece(name, number, data)
            return
        yield Piece(name, number, line, unfinished)
        first = False
    if first and name.lower().endswith(_DOCUMENT_NAMES):
        yield Piece(name, 1, b"")
