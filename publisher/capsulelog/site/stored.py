"""Deriving from entries and records that are already in storage, and already checked."""

from collections.abc import Iterator
from itertools import starmap
from typing import Any

from capsuleverify.concurrency import Memo
from capsuleverify.log.index import Index
from capsuleverify.log.notice import PRODUCERS, parse_notice
from capsuleverify.log.producers import Producers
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
from .from_entries import Derived, Item, derive_bundle, name_of
from .theme import Theme


def derive_stored(deriver: Deriver, tree: Tree, workers: Workers, progress: Progress) -> None:
    """Give the deriver every entry from its base on. Only workers parse, a capsule at a time."""
    storage, base = deriver.storage, deriver.base
    seen, index = Roster(), Index(storage.fetch)

    async def producers_at(position: int | None) -> Producers:
        if position is None:
            return Producers()
        notice = parse_notice((await tree.bundle(position // WIDTH))[position % WIDTH])
        return notice.body if notice and isinstance(notice.body, Producers) else Producers()

    in_force = Memo(producers_at, 1)

    async def items(number: int) -> list[tuple[Item, Producers]]:
        found, repeats = [], deriver.repeats(number) if number * WIDTH < base else []
        for position, data in enumerate(await tree.bundle(number), number * WIDTH):
            if statement := parse_statement(data):
                capsule_id = statement.capsule_id
                first = position not in repeats
                if position >= base:
                    older = await index.lines(capsule_id, base) if base else []
                    first = seen.add(capsule_id, position) and all(o.relation for o in older)
                item = Item(position, capsule_id, statement.time, None, first)
                found.append((item, await in_force(statement.heads.get(PRODUCERS))))
            elif position >= base and (notice := parse_notice(data)):
                deriver.take_notice(notice)
        return found

    def jobs() -> Iterator[tuple[Any, ...]]:
        for number in bundles_between(base, tree.size):
            found = wait(items(number))
            lines = wait(Site(storage.fetch).read_records(number)) if found else []
            records = (
                (item, record_at(lines, item.position), producers) for item, producers in found
            )
            # A bundle with no capsule in it still has a listing.
            for part in in_parts(records, lambda record: len(record[1])) if found else [[]]:
                yield deriver.theme, number, part, base
            del lines

    for derived in workers.map(_derive, jobs()):
        deriver.take(derived)
        done = min(tree.size, (derived.number + 1) * WIDTH) - base
        progress("Writing pages", done, tree.size - base)


def _derive(
    theme: Theme, number: int, records: list[tuple[Item, bytes, Producers]], base: int
) -> Derived:
    def filled(item: Item, line: bytes, producers: Producers) -> Item:
        record = parse_record(line)
        return item._replace(capsule=record.capsule, producer=name_of(producers, record.envelopes))

    return derive_bundle(theme, number, starmap(filled, records), base)
