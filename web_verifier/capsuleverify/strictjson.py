"""JSON that every reader understands in the same way (RFC 8259, narrowed as in RFC 7493).

A member named twice is an error, because parsers disagree on which one wins. So are NaN and
Infinity. Nesting is measured before parsing, so no input can exhaust the stack.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from typing import Any, NoReturn, TypeVar

from .problems import Malformed
from .text import quoted

JsonObject = dict[str, Any]
"""Raw JSON, whose members may be anything. Our own results are dataclasses."""

MAX_DEPTH = 128
# A capsule may sit this far inside a file: {"entries": [{"record": {"capsule": ...}}]}.
WRAPPED_DEPTH = MAX_DEPTH + 4
HANDFUL_BYTES = 128 * 1024
"""How much JSON may be held parsed at once. It can then take twenty times the room."""

_T = TypeVar("_T")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_STEP = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}
_SPACE = re.compile(r"[ \t\r\n]*")


class JsonError(Malformed):
    """`code` is `not_json`, `duplicate_member` or `nesting_too_deep`. Lines count from 1."""

    def __init__(self, message: str, code: str, line: int = 1) -> None:
        super().__init__(message, code)
        self.line = line


def _object(pairs: list[tuple[str, Any]]) -> JsonObject:
    members = dict(pairs)
    if len(members) != len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise JsonError(f"an object has two {quoted(name)} members", "duplicate_member")
    return members


def _constant(name: str) -> NoReturn:
    raise JsonError(f"{name} is not JSON", "not_json")


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_constant=_constant)


def _check_depth(data: bytes, limit: int) -> None:
    if data.count(b"[") + data.count(b"{") <= limit:
        return
    marks = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    brackets = b"".join(marks.split(b'"')[::2])
    if max(accumulate(map(_STEP.__getitem__, brackets)), default=0) > limit:
        raise JsonError(f"JSON is nested more than {MAX_DEPTH} levels deep", "nesting_too_deep")


def _translated(error: ValueError) -> JsonError:
    if isinstance(error, json.JSONDecodeError):
        message = f"not JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
        return JsonError(message, "not_json", error.lineno)
    if isinstance(error, UnicodeDecodeError):
        line = error.object.count(b"\n", 0, error.start) + 1
        return JsonError("not UTF-8 text; save the file as UTF-8", "not_json", line)
    return JsonError("a number has too many digits", "not_json")


def loads(data: bytes, depth: int = MAX_DEPTH) -> Any:
    """One JSON value in UTF-8. Raises `JsonError` for anything else."""
    _check_depth(data, depth)
    try:
        return _DECODER.decode(data.decode("utf-8-sig"))
    except ValueError as error:
        raise _translated(error) from None


def documents(data: bytes, depth: int = MAX_DEPTH) -> Iterator[tuple[int, Any]]:
    """Each value of a run of JSON texts, as `jq` prints them, with the line on which it starts."""
    _check_depth(data, depth)
    try:
        text = data.decode("utf-8-sig")
        line, counted_to, position = 1, 0, 0
        while (space := _SPACE.match(text, position)) and (start := space.end()) < len(text):
            line, counted_to = line + text.count("\n", counted_to, start), start
            try:
                value, position = _DECODER.raw_decode(text, start)
            except JsonError as error:
                error.line = line
                raise
            yield line, value
    except ValueError as error:
        raise _translated(error) from None


def handfuls(items: Iterable[_T], size_of: Callable[[_T], int]) -> Iterator[list[_T]]:
    """Runs of items whose JSON may be held parsed at once. A larger item comes by itself."""
    run, room = list[_T](), HANDFUL_BYTES
    for item in items:
        size = size_of(item)
        if run and size > room:
            yield run
            run, room = [], HANDFUL_BYTES
        run.append(item)
        room -= size
    if run:
        yield run


def as_line(value: Any) -> bytes:
    """Parsed JSON as one line again."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace")
