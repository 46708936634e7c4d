"""The half of an append before the commit point: sign the entries, and put them aside.

An entry names no position and no root, so one that is never committed binds the log to nothing.
Entries are staged in parts of about `PART_BYTES`, each within one bundle, and the other half of
the append works on the same parts. So it never holds more than this half did.
"""

import hmac
import time
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

import cbor2

from capsuleverify.log.signed_entry import Heads
from capsuleverify.log.statement import make_statement
from capsuleverify.ports import Progress
from capsuleverify.tlog.merkle import leaf_hash
from capsuleverify.tlog.tiles import WIDTH

from ..errors import Refused
from ..keys import SigningKey
from ..scratch import Spool, in_parts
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


def parts_of(rows: Iterable[Row], start: int) -> Iterator[list[Row]]:
    """The rows in parts, for an append whose first entry is at `start`."""

    def weigh(row: Row) -> int:
        return len(row.text or b"") + sum(map(len, row.envelopes))

    for _, bundle in groupby(enumerate(rows, start), lambda placed: placed[0] // WIDTH):
        yield from in_parts((row for _, row in bundle), weigh)


class Stage:
    """An append in the making. Nothing of it reaches the site before `write`."""

    def __init__(self, state: State, key: SigningKey) -> None:
        self._state, self._key, self._time = state, key, int(time.time())
        self._files: Spool[tuple[int, bytes]] = Spool()
        with undamaged(state.storage):
            self._frontier = Edge(state.tree).frontier()

    def close(self) -> None:
        """Drop what was signed."""
        self._files.close()

    def sign(self, parts: Iterable[list[Addition]], workers: Workers, progress: Progress) -> None:
        """Make the parts' entries. Those hold no capsule's text, so a worker is sent none."""
        state, frontier = self._state, self._frontier
        author = state.settings.url, self._time, self._key, state.notices.heads
        waiting: deque[list[Addition]] = deque()

        def jobs() -> Iterator[tuple[Any, ...]]:
            for part in parts:
                waiting.append(part)
                yield [(new.capsule_id, new.envelopes) for new in part], *author

        for statements in workers.map(_register, jobs()):
            rows = [(entry, *new) for entry, new in zip(statements, waiting.popleft(), strict=True)]
            self._files.append((frontier.size, cbor2.dumps(rows)))
            for entry in statements:
                frontier.append(leaf_hash(entry))
            progress("Signing entries", frontier.size - state.checkpoint.size, None)

    def write(self) -> Append | None:
        """Stage the entries. Returns the job that would log them, or None if there are none."""
        if not self._files:
            return None
        storage, before, after = self._state.storage, self._state.checkpoint, self._frontier
        name = stage_name(storage)
        for start, rows in self._files:
            path = _path(name, start)
            # The commit makes them durable.
            storage.replace({path: tag(self._key, path, rows) + rows}, pages=True)
        job = Append(
            name, before.size, before.root.hex(), after.size, after.root().hex(), self._time
        )
        return job.sealed(self._key)


def _path(folder: str, start: int) -> str:
    return f"{folder}/from-{start}"


def _register(
    capsules: list[tuple[str, list[bytes]]], url: str, now: int, key: SigningKey, heads: Heads
) -> list[bytes]:
    return [make_statement(*one, url, now, key.public, key.sign, heads) for one in capsules]


def staged_parts(storage: Storage, job: Append, key: SigningKey) -> Iterator[list[Staged]]:
    """The entries of a committed job, in order. Refuses a file that the key did not stage."""
    position = job.base
    while position < job.size:
        rows = _read(storage, job, position, key)
        yield from parts_of(rows, position)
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
