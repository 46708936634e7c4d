"""The half of an append before the commit point: sign the entries, and put them aside.

An entry names no position and no root, so one that is never committed binds the log to nothing.
Entries are staged in parts of about `PART_BYTES`, each within one bundle, and the other half of
the append works on the same parts. So it never holds more than this half did.
"""

import hmac
import time
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple, TypeVar

import cbor2

from capsuleverify.log.signed_entry import Heads
from capsuleverify.log.statement import make_statement
from capsuleverify.ports import Progress
from capsuleverify.tlog.merkle import leaf_hash
from capsuleverify.tlog.tiles import WIDTH

from ..errors import Refused
from ..keys import SigningKey
from ..scratch import in_parts
from ..storage.base import Storage
from ..workers import Workers
from .edge import Edge
from .jobs import Append, tag
from .journal import stage_name
from .state import State, undamaged


class Addition(NamedTuple):
    """What is to be logged about one capsule."""

    capsule_id: str
    text: bytes | None
    """None if the capsule is already logged and withheld."""
    envelopes: list[bytes]
    first: bool


class Staged(NamedTuple):
    """An addition with its signed entry. A staged file is a MAC, then a CBOR array of these."""

    statement: bytes
    capsule_id: str
    text: bytes | None
    envelopes: list[bytes]
    first: bool


Row = TypeVar("Row", Addition, Staged)


def _parts(rows: Iterable[Row], start: int) -> Iterator[tuple[int, list[Row]]]:
    """Each part, with the position of its first entry."""

    def weigh(row: Row) -> int:
        return len(row.text or b"") + sum(map(len, row.envelopes))

    for _, bundle in groupby(enumerate(rows, start), lambda placed: placed[0] // WIDTH):
        for part in in_parts((row for _, row in bundle), weigh):
            yield start, part
            start += len(part)


class Packed(NamedTuple):
    """A part's additions as CBOR, so that only bytes are held and handed to a worker."""

    start: int
    additions: bytes


def packed(additions: Iterable[Addition], start: int) -> Iterator[Packed]:
    """The parts of an append whose first entry will be at `start`."""
    return (
        Packed(at, cbor2.dumps(list(map(tuple, rows)))) for at, rows in _parts(additions, start)
    )


def stage(
    parts: Iterable[Packed],
    state: State,
    key: SigningKey,
    workers: Workers,
    progress: Progress,
) -> Append | None:
    """The job that would log the additions, or None if there are none."""
    base, name, now = state.checkpoint.size, stage_name(state.storage), int(time.time())
    jobs = (
        (part, _path(name, start), state.settings.url, now, key, state.notices.heads)
        for start, part in parts
    )
    with undamaged(state.storage):
        frontier = Edge(state.tree).frontier()
    for path, staged, leaves in workers.map(_register, jobs):
        state.storage.replace({path: staged}, pages=True)  # The commit makes them durable.
        for leaf in leaves:
            frontier.append(leaf)
        progress("Signing entries", frontier.size - base, None)
    if frontier.size == base:
        return None
    roots = state.checkpoint.root.hex(), frontier.root().hex()
    return Append(name, base, roots[0], frontier.size, roots[1], now).sealed(key)


def _path(folder: str, start: int) -> str:
    return f"{folder}/from-{start}"


def _register(
    part: bytes, path: str, url: str, now: int, key: SigningKey, heads: Heads
) -> tuple[str, bytes, list[bytes]]:
    rows = [
        (make_statement(new.capsule_id, new.envelopes, url, now, key.public, key.sign, heads), *new)
        for new in map(Addition._make, cbor2.loads(part))
    ]
    data = cbor2.dumps(rows)
    return path, tag(key, path, data) + data, [leaf_hash(statement) for statement, *_ in rows]


def staged_parts(storage: Storage, job: Append, key: SigningKey) -> Iterator[list[Staged]]:
    """The entries of a committed job, in order. Refuses a file that the key did not stage."""
    position = job.base
    while position < job.size:
        rows = _read(storage, job, position, key)
        yield from (part for _, part in _parts(rows, position))
        position += len(rows)


def _read(storage: Storage, job: Append, position: int, key: SigningKey) -> list[Staged]:
    # Release 0.1.0 staged whole bundles, under their numbers. It would take a part of that name
    # for a bundle, and sign receipts for the wrong positions, so parts have names that it misses.
    paths = _path(job.stage, position), f"{job.stage}/{position // WIDTH}"
    for path in paths:
        staged = storage.read(path) or b""
        mac, staged = staged[:32], staged[32:]
        if hmac.compare_digest(mac, tag(key, path, staged)):
            return [Staged(*row) for row in cbor2.loads(staged)]
    raise Refused(
        f"{storage}/{paths[0]} belongs to a committed append, and is missing or damaged. Restore "
        f"the folder {job.stage} from a copy of the site"
    )
