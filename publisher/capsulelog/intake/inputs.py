"""Which files the INPUT arguments mean, and checking what is in them."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

from capsuleverify.inputs.batch import Batch
from capsuleverify.inputs.checking import Checked, check_pieces
from capsuleverify.inputs.layouts import Remark
from capsuleverify.inputs.pieces import Piece, is_ledger_name, split
from capsuleverify.ports import Progress
from capsuleverify.text import counted, visible

from ..errors import CapsulelogError, about
from ..keys.signatures import verify_here
from ..system.files import StrPath
from ..system.loop import wait
from ..system.scratch import in_parts
from ..system.workers import Workers
from .folders import (
    BucketInput,
    FolderReader,
    InputFile,
    Place,
    may_hide_capsules,
    may_hold_capsules,
)

Input = StrPath | Mapping[str, Any] | bytes
"""A place to read, a capsule as `seal` returns it, or a file's content such as an envelope."""
Inputs = Input | Iterable[Input]

_PIECE_BYTES = 200  # What a piece and its result cost, however short its line.


def as_list(inputs: Inputs) -> list[Input]:
    """One input, or several, as a list."""
    return list(each_input(inputs))


def each_input(inputs: Inputs) -> Iterable[Input]:
    """One input, or several. A generator of capsules is left for `load` to draw on."""
    several = isinstance(inputs, Iterable) and not isinstance(inputs, str | bytes | Mapping)
    return inputs if several else [inputs]  # type: ignore[return-value, list-item]


def load(batch: Batch, inputs: Iterable[Input], workers: Workers, progress: Progress) -> list[str]:
    """Fill and close the batch. Returns what the user should be told about the input."""
    for checked in check_in_parts(pieces_of(inputs, batch.remark), workers):
        batch.add(checked)
        progress("Checking", len(batch.candidates), None)
    return batch.close()


def pieces_of(inputs: Iterable[Input], remark: Callable[[Remark], None]) -> Iterator[Piece]:
    """All that the inputs hold. `remark` is told of the files that are not read."""
    return (p for number, given in enumerate(inputs, 1) for p in _pieces(number, given, remark))


def parts_of(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    """As many at a time as make one job for a worker."""
    return in_parts(pieces, lambda piece: len(piece.data) + _PIECE_BYTES)


def check_in_parts(pieces: Iterable[Piece], workers: Workers) -> Iterator[list[Checked]]:
    """What the pieces hold, in order, with only a few MB of them in memory."""
    return workers.map(_check, ((part,) for part in parts_of(pieces)))


def is_alone(batch: Batch, inputs: Sequence[Input]) -> bool:
    """One capsule in a file of its own. A folder or ledger is a store, however little it holds."""
    places = (given for given in inputs if not isinstance(given, Mapping | bytes))
    stores = (locate(place).is_dir() or is_ledger_name(str(place)) for place in places)
    return batch.is_single() and not any(stores)


def locate(given: StrPath) -> Place:
    """The file, folder or part of a bucket that an argument names."""
    return BucketInput(str(given)).look() if "://" in str(given) else Path(given)


def _check(pieces: list[Piece]) -> list[Checked]:
    return wait(check_pieces(pieces, verify_here))


def _pieces(number: int, given: Input, remark: Callable[[Remark], None]) -> Iterator[Piece]:
    if isinstance(given, bytes):
        yield from split(f"input {number}", BytesIO(given), live=False)
    elif isinstance(given, Mapping):
        try:
            yield Piece("input", number, json.dumps(dict(given), separators=(",", ":")).encode())
        except (TypeError, ValueError, RecursionError) as error:
            raise CapsulelogError(f"input {number} is not JSON: {error}") from None
    else:
        yield from _place(given, remark)


def _place(given: StrPath, remark: Callable[[Remark], None]) -> Iterator[Piece]:
    if str(given) == "-":
        yield from split("standard input", sys.stdin.buffer)
        return
    place = locate(given)
    left: list[Place] = []
    reader = FolderReader(left.append)
    with about(place):
        for file in reader.files_in(place) if place.is_dir() else [InputFile(place)]:
            with about(file.place), file.place.open("rb") as stream:
                if may_hold_capsules(file, stream):
                    yield from split(str(file.place), stream, live=file.live)
                else:
                    reader.leave(file.place)
    private = []
    for one in left:
        if may_hide_capsules(one):
            remark(Remark(passed_over(one), unread=True))
        else:
            private.append(one)
    if private:
        names = ", ".join(visible(os.path.relpath(str(file), str(place))) for file in private[:8])
        more = f" and {len(private) - 8:,} more" if len(private) > 8 else ""
        files = counted(len(private), "file is", "files are")
        text = f"in {visible(str(place))}, {files} not read, and so not logged: {names}{more}"
        remark(Remark(text, beside=True))


def passed_over(place: Place) -> str:
    """What to say of something that `may_hide_capsules`."""
    return (
        f"{visible(str(place))} may hold capsules, and is not read, and so not logged. "
        "To have it read, give it as an input, plain or gzipped"
    )
