"""Which files the INPUT arguments mean, and checking what is in them."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

from capsuleverify import strictjson
from capsuleverify.inputs.batch import Batch
from capsuleverify.inputs.checking import Checked, check_pieces
from capsuleverify.inputs.layouts import Notice, Piece, is_ledger_name, split, worth_reading
from capsuleverify.ports import Progress
from capsuleverify.text import counted, visible

from ..errors import CapsulelogError, about
from ..files import StrPath, read_bytes
from ..loop import wait
from ..scratch import in_parts
from ..signatures import verify_here
from ..workers import Workers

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
    pieces = (p for number, given in enumerate(inputs, 1) for p in _pieces(number, given, batch))
    for checked in check_in_parts(pieces, workers):
        batch.add(checked)
        progress("Checking", len(batch.candidates), None)
    return batch.close()


def check_in_parts(pieces: Iterable[Piece], workers: Workers) -> Iterator[list[Checked]]:
    """What the pieces hold, in order, with only a few MB of them in memory."""
    parts = in_parts(pieces, lambda piece: len(piece.data) + _PIECE_BYTES)
    return workers.map(_check, ((part,) for part in parts))


def is_alone(batch: Batch, inputs: Sequence[Input]) -> bool:
    """One capsule in a file of its own. A folder or ledger is a store, however little it holds."""
    places = (given for given in inputs if not isinstance(given, Mapping | bytes))
    stores = (Path(place).is_dir() or is_ledger_name(str(place)) for place in places)
    return batch.is_single() and not any(stores)


def _check(pieces: list[Piece]) -> list[Checked]:
    return wait(check_pieces(pieces, verify_here))


def _pieces(number: int, given: Input, batch: Batch) -> Iterator[Piece]:
    if isinstance(given, bytes):
        yield from split(f"input {number}", BytesIO(given), live=False)
    elif isinstance(given, Mapping):
        try:
            yield Piece("input", number, json.dumps(dict(given), separators=(",", ":")).encode())
        except (TypeError, ValueError, RecursionError) as error:
            raise CapsulelogError(f"input {number} is not JSON: {error}") from None
    else:
        yield from _place(given, batch)


def _place(given: StrPath, batch: Batch) -> Iterator[Piece]:
    path = Path(given)
    if str(given) == "-":
        yield from split("standard input", sys.stdin.buffer)
    elif path.is_dir():
        private: list[Path] = []
        with about(path):
            yield from _folder(path, private)
        if private:
            names = ", ".join(visible(str(file.relative_to(path))) for file in private[:8])
            more = f" and {len(private) - 8:,} more" if len(private) > 8 else ""
            files = counted(len(private), "file is", "files are")
            batch.notice(
                Notice(
                    f"in {visible(str(path))}, {files} not read and never published: {names}{more}"
                )
            )
    else:
        yield from _file(path)


def _file(path: Path, *, live: bool = True) -> Iterator[Piece]:
    with about(path), path.open("rb") as stream:
        yield from split(str(path), stream, live=live)


def _folder(folder: Path, private: list[Path]) -> Iterator[Piece]:
    if (folder / "manifest.json").is_file() and (folder / "segments").is_dir():
        yield from _ledger(folder, private)
        return
    for path in sorted(folder.iterdir()):
        if path.name in (".git", ".gitkeep"):
            continue
        if path.is_dir() and not path.is_symlink() and not path.name.startswith("."):
            yield from _folder(path, private)
        elif path.is_file() and not path.name.startswith(".") and _may_hold_capsules(path):
            yield from _file(path)
        else:
            private.append(path)


def _may_hold_capsules(path: Path) -> bool:
    with path.open("rb") as file:
        return worth_reading(path.name, file.read(64 * 1024))


def _ledger(folder: Path, private: list[Path]) -> Iterator[Piece]:
    """A capsule-emit store: only the segments that its manifest lists, in that order."""
    manifest = folder / "manifest.json"
    with about(manifest):
        listing = strictjson.loads(read_bytes(manifest, 64 * 1024 * 1024))
    match listing:
        case {"segments": [*listed]} if all(isinstance(item, dict) for item in listed):
            mounted = [str(item.get("name")) for item in listed if item.get("mounted") is not False]
        case _:
            raise CapsulelogError(f"{manifest}: not the manifest of a capsule-emit ledger")
    yield from _file(manifest)
    segments = [folder / "segments" / Path(name).name for name in mounted]
    for segment in segments:
        yield from _file(segment, live=segment == segments[-1])
    read = {manifest, *segments}
    private += sorted(path for path in folder.rglob("*") if path.is_file() and path not in read)
