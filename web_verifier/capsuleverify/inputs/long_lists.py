"""Finding the items of a long JSON text, so that each can be parsed alone.

Parsed JSON can take 25 times the room of its text. Nothing is judged here: every item still goes
through the strict parser, and so does the whole text if it cannot be cut.
"""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

_SPACE = rb"[ \t\r\n]*"
_START = re.compile(rb"(?:\xef\xbb\xbf)?" + _SPACE)
_GAP = re.compile(_SPACE)
_COMMA = re.compile(rb" , ".replace(b" ", _SPACE))
_LISTS = [
    (re.compile(opening.replace(b" ", _SPACE)), re.compile(closing.replace(b" ", _SPACE)))
    for opening, closing in ((rb"\[ ", rb" \]"), (rb'\{ "ledger" : \[ ', rb" \] \}"))
]
_WINDOWS = (4096, 64 * 1024, 512 * 1024, 4 * 1024 * 1024)
_DECODER = json.JSONDecoder()


class Span(NamedTuple):
    """Where a value lies in the text."""

    start: int
    end: int
    line: int
    """How many lines precede the document that it is, or that it is in."""
    item: int
    """Its number in that document's list, from 1, or 0 if it is the document."""


def cut(data: bytes) -> list[Span]:
    """The items of each array or `{"ledger": […]}`, and each other document. Empty on failure."""
    try:
        return list(_spans(data))
    except (ValueError, RecursionError):
        return []


def _spans(data: bytes) -> Iterator[Span]:
    at, line, counted = _past(_START, data, 0), 0, 0
    while at < len(data):
        line, counted = line + data.count(b"\n", counted, at), at
        for opening, closing in _LISTS:
            if found := opening.match(data, at):
                at, item = found.end(), 0
                while not closing.match(data, at):
                    start = _past(_COMMA, data, at) if item else at
                    at, item = _end_of_value(data, start), item + 1
                    yield Span(start, at, line, item)
                at = _past(closing, data, at)
                break
        else:
            start, at = at, _end_of_value(data, at)
            yield Span(start, at, line, 0)
        at = _past(_GAP, data, at)


def _past(pattern: re.Pattern[bytes], data: bytes, at: int) -> int:
    if not (found := pattern.match(data, at)):
        raise ValueError
    return found.end()


def _end_of_value(data: bytes, start: int) -> int:
    """Only of an object, since any other value might be taken for whole when it is not."""
    for size in _WINDOWS if data.startswith(b"{", start) else ():
        try:
            # In Latin-1 a character is a byte, so the parser's position is one in `data`.
            return start + _DECODER.raw_decode(data[start : start + size].decode("latin-1"))[1]
        except json.JSONDecodeError:
            continue
    raise ValueError
