"""The append, in two halves on either side of the commit point.

`stage` signs the entries and puts them aside. An entry names no position and no root, so one that
is never committed binds the log to nothing. `Finisher` signs receipts and the checkpoint. Ed25519
is deterministic and the time is part of the job, so doing it twice gives the same bytes.
"""

import hmac
import json
import time
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import cbor2

from capsuleverify.log.records import record_line, records_path, serialize_records
from capsuleverify.log.statement import make_statement
from capsuleverify.ports import Progress
from capsuleverify.scitt.receipt import Inclusion, make_receipt
from capsuleverify.tlog.checkpoint import make_checkpoint
from capsuleverify.tlog.merkle import Frontier, leaf_hash
from capsuleverify.tlog.tiles import WIDTH, bundles_between

from ..derived import summary
from ..derived.deriver import Deriver
from ..derived.from_entries import Derived, Item, derive_bundle
from ..derived.theme import Theme
from ..errors import Refused
from ..keys import SigningKey
from ..scratch import batched
from ..storage.base import Fence
from ..workers import Workers
from .edge import Edge, remove_superseded
from .jobs import Append, tag
from .journal import stage_name
from .state import State, record_lines, sound_bundle, undamaged


class Addition(NamedTuple):
    capsule_id: str
    text: bytes | None
    """None if the capsule is already logged and withheld."""
    envelopes: list[bytes]
    first: bool


def stage(
    additions: Iterator[Addition],
    state: State,
    key: SigningKey,
    workers: Workers,
    progress: Progress,
) -> Append | None:
    base, name, now = state.checkpoint.size, stage_name(state.storage), int(time.time())
    first = list(islice(additions, WIDTH - base % WIDTH))
    if not first:
        return None
    chunks = enumerate(chain([first], batched(additions, WIDTH)), base // WIDTH)
    jobs = ((chunk, f"{name}/{number}", state.settings.url, now, key) for number, chunk in chunks)
    with undamaged(state.storage):
        frontier = Edge(state.tree).frontier()
    for path, staged, leaves in workers.map(_register, jobs):
        state.storage.replace({path: staged}, pages=True)  # The commit makes them durable.
        for leaf in leaves:
            frontier.append(leaf)
        progress("Signing entries", frontier.size - base, None)
    roots = state.checkpoint.root.hex(), frontier.root().hex()
    return Append(name, base, roots[0], frontier.size, roots[1], now).sealed(key)


def _register(
    additions: list[Addition], path: str, url: str, now: int, key: SigningKey
) -> tuple[str, bytes, list[bytes]]:
    rows: list[list[Any]] = [
        [make_statement(new.capsule_id, new.envelopes, url, now, key.public, key.sign), *new]
        for new in additions
    ]
    data = cbor2.dumps(rows)
    return path, tag(key, path, data) + data, [leaf_hash(row[0]) for row in rows]


class Finisher:
    def __init__(self, state: State, key: SigningKey, fence: Fence, workers: Workers) -> None:
        self._state, self._storage = state, state.storage
        self._key, self._fence, self._workers = key, fence, workers

    def carry_out(self, job: Append, progress: Progress) -> None:
        """Sign and write what is left of a job that the guard has permitted."""
        if self._state.head != job.after:
            with undamaged(self._storage):
                self._write(job, progress)
        remove_superseded(self._storage, job.base, job.size)

    def _write(self, job: Append, progress: Progress) -> None:
        storage, base, head = self._storage, job.base, job.after
        edge = Edge(self._state.tree)
        deriver = Deriver(storage, self._state.settings, self._fence)
        for number, records, derived in self._workers.map(
            _issue, self._bundles(job, edge, deriver)
        ):
            storage.replace({records_path(number): records}, self._fence)
            deriver.take(derived)
            progress("Writing", min(head.size, (number + 1) * WIDTH) - base, head.size - base)
        storage.create(edge.partial())

        if (edge.size, edge.frontier().root()) != head:
            raise Refused(f"the entries staged in {storage} are not the ones that were committed")
        checkpoint = make_checkpoint(head.size, head.root, self._key.vkey, self._key.sign)
        deriver.finish(checkpoint)
        if deriver.base not in (base, head.size):
            # Derived files were lost after the commit. Without a summary, they are all rebuilt.
            storage.delete([summary.PATH])
        # Readers start from the checkpoint, so it moves only when all else is durable.
        storage.flush()
        storage.replace({"checkpoint": str(checkpoint).encode()}, self._fence)
        storage.flush()

    def _bundles(self, job: Append, edge: Edge, deriver: Deriver) -> Iterator[tuple[Any, ...]]:
        """Write each bundle's full tiles, and hand on what its receipts need."""
        for number in bundles_between(job.base, job.size):
            path = f"{job.stage}/{number}"
            staged = self._storage.read(path) or b""
            if not hmac.compare_digest(staged[:32], tag(self._key, path, staged[32:])):
                raise Refused(
                    f"{self._storage}/{path} belongs to a committed append, and is missing or "
                    "damaged. Restore it from a copy of the site"
                )
            rows, frontier = cbor2.loads(staged[32:]), edge.frontier()
            earlier = self._earlier(number, deriver) if edge.size % WIDTH else ([], [])
            self._storage.create(edge.extend([row[0] for row in rows]))
            yield rows, frontier, *earlier, job.time, self._key, deriver.theme, deriver.base

    def _earlier(self, number: int, deriver: Deriver) -> tuple[list[bytes], list[Item]]:
        """The part of the last bundle that is already published."""
        bundle, repeats = sound_bundle(self._state, number), deriver.repeats(number)
        items = [Item.of(entry, first=entry.position not in repeats) for entry in bundle.entries]
        return record_lines(bundle), items


def _issue(
    rows: list[Any],
    frontier: Frontier,
    lines: list[bytes],
    items: list[Item],
    now: int,
    key: SigningKey,
    theme: Theme,
    derived_base: int,
) -> tuple[int, bytes, Derived]:
    """Each receipt is for the tree that ends with its entry, so its proof is the frontier."""
    number = frontier.size // WIDTH
    for statement, capsule_id, text, envelopes, first in rows:
        position, path = frontier.size, frontier.append(leaf_hash(statement))
        inclusion = Inclusion(position + 1, position, path)
        receipt = make_receipt(
            capsule_id, inclusion, frontier.root(), theme.settings.url, now, key.public, key.sign
        )
        lines.append(record_line(text, envelopes, receipt))
        items.append(Item(position, capsule_id, now, text and json.loads(text), first))
    return number, serialize_records(lines), derive_bundle(theme, number, items, derived_base)
