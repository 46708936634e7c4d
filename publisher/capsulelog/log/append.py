"""The half of an append after the commit point: sign the receipts and the checkpoint.

Ed25519 is deterministic and the time is part of the job, so doing it twice gives the same bytes.
"""

import json
from collections.abc import Iterator
from typing import Any

from capsuleverify.log.producers import Producers
from capsuleverify.log.records import record_line
from capsuleverify.ports import Progress
from capsuleverify.scitt.receipt import Inclusion, make_receipt
from capsuleverify.tlog.checkpoint import make_checkpoint
from capsuleverify.tlog.merkle import Frontier, leaf_hash
from capsuleverify.tlog.tiles import WIDTH

from ..errors import Refused
from ..keys import SigningKey
from ..site import summary
from ..site.deriver import Deriver
from ..site.from_entries import Derived, Item, derive_bundle, name_of
from ..site.pages import Theme
from ..storage.base import Fence
from ..workers import Workers
from .edge import Edge, remove_superseded
from .jobs import Append
from .records_file import RecordsFile
from .staging import Staged, staged_parts
from .state import State, record_lines, sound_bundle, undamaged


class Finisher:
    """Carries out a committed append, a staged part at a time."""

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
        records = self._reopen_last_bundle(base, deriver)
        for lines, derived in self._workers.map(_issue, self._parts(job, edge, deriver)):
            if derived.number != records.number:
                records.save(storage, self._fence)
                records = RecordsFile(derived.number)
            records.add(lines)
            deriver.take(derived)
            progress("Writing", derived.rows[-1].position + 1 - base, head.size - base)
        records.save(storage, self._fence)
        storage.create(edge.partial())

        if (edge.size, edge.frontier().root()) != head:
            raise Refused(f"the entries staged in {storage} are not the ones that were committed")
        checkpoint = make_checkpoint(head.size, head.root, self._key.vkey, self._key.sign)
        checkpoint = self._state.notices.succession.signed(checkpoint, self._key.sign)
        deriver.finish(checkpoint)
        if deriver.base not in (base, head.size):
            # Derived files were lost after the commit. Without a summary, they are all rebuilt.
            storage.delete([summary.PATH])
        # Readers start from the checkpoint, so it moves only when all else is durable.
        storage.flush()
        storage.replace({"checkpoint": str(checkpoint).encode()}, self._fence)
        storage.flush()

    def _reopen_last_bundle(self, size: int, deriver: Deriver) -> RecordsFile:
        """Its records and its listing start with the entries that are already published."""
        records = RecordsFile(number := size // WIDTH)
        if size % WIDTH:
            bundle, repeats = sound_bundle(self._state, number), deriver.repeats(number)
            records.add(record_lines(bundle))
            items = (Item.of(e, first=e.position not in repeats) for e in bundle.entries)
            deriver.take(derive_bundle(deriver.theme, number, items, size))
        return records

    def _parts(self, job: Append, edge: Edge, deriver: Deriver) -> Iterator[tuple[Any, ...]]:
        """Write the tiles that each part fills, and hand on what its receipts need."""
        for rows in staged_parts(self._storage, job, self._key):
            frontier = edge.frontier()
            self._storage.create(edge.extend([row.statement for row in rows]))
            yield (
                rows,
                frontier,
                job.time,
                self._key,
                self._state.notices.producers,
                deriver.theme,
                deriver.base,
            )


def _issue(
    rows: list[Staged],
    frontier: Frontier,
    now: int,
    key: SigningKey,
    producers: Producers,
    theme: Theme,
    derived_base: int,
) -> tuple[list[bytes], Derived]:
    """Each receipt is for the tree that ends with its entry, so its proof is the frontier."""
    start, issuer, lines = frontier.size, theme.settings.url, []
    for position, row in enumerate(rows, start):
        inclusion = Inclusion(position + 1, position, frontier.append(leaf_hash(row.statement)))
        receipt = make_receipt(
            row.capsule_id, inclusion, frontier.root(), issuer, now, key.public, key.sign
        )
        lines.append(record_line(row.text, row.envelopes, receipt))
    items = (
        Item(
            position,
            row.capsule_id,
            now,
            row.text and json.loads(row.text.decode()),
            row.first,
            name_of(producers, row.envelopes),
        )
        for position, row in enumerate(rows, start)
    )
    return lines, derive_bundle(theme, start // WIDTH, items, derived_base)
