"""Deriving from entries and records that are already in storage, and already checked."""

from collections.abc import Iterator
from typing import Any

from capsuleverify.log.index import Index
from capsuleverify.log.records import parse_record
from capsuleverify.log.roster import Roster
from capsuleverify.log.site import Site, record_at
from capsuleverify.log.statement import parse_statement
from capsuleverify.ports import Progress
from capsuleverify.tlog.tiles import WIDTH, bundles_between
from capsuleverify.tlog.tree import Tree

from ..loop import wait
from ..scratch import in_parts
from ..workers import Workers
from .deriver import Deriver
from .from_entries import Derived, Item, derive_bundle
from .theme import Theme


def derive_stored(deriver: Deriver, tree: Tree, workers: Workers, progress: Progress) -> None:
    """Give the deriver every entry from its base on. Only workers parse, a capsule at a time."""
    storage, base = deriver.storage, deriver.base
    seen, index = Roster(), Index(storage.fetch)

    async def items(number: int) -> list[Item]:
        found, repeats = [], deriver.repeats(number) if number * WIDTH < base else []
        for position, data in enumerate(await tree.bundle(number), number * WIDTH):
            if statement := parse_statement(data):
                capsule_id = statement.capsule_id
                first = position not in repeats
                if position >= base:
                    older = await index.lines(capsule_id, base) if base else []
                    first = seen.add(capsule_id, position) and all(o.relation for o in older)
                found.append(Item(position, capsule_id, statement.time, None, first))
        return found

    def jobs() -> Iterator[tuple[Any, ...]]:
        for number in bundles_between(base, tree.size):
            found = wait(items(number))
            lines = wait(Site(storage.fetch).read_records(number)) if found else []
            records = ((item, record_at(lines, item.position)) for item in found)
            # A bundle with no capsule in it still has a listing.
            for part in in_parts(records, lambda record: len(record[1])) if found else [[]]:
                yield deriver.theme, number, part, base
            del lines

    for derived in workers.map(_derive, jobs()):
        deriver.take(derived)
        done = min(tree.size, (derived.number + 1) * WIDTH) - base
        progress("Writing pages", done, tree.size - base)


def _derive(theme: Theme, number: int, records: list[tuple[Item, bytes]], base: int) -> Derived:
    items = (item._replace(capsule=parse_record(line).capsule) for item, line in records)
    return derive_bundle(theme, number, items, base)
