"""Deriving from entries and records that are already in storage, and already checked."""

import json
from collections.abc import Iterator
from typing import Any

from capsuleverify.log.index import Index
from capsuleverify.log.records import records_path
from capsuleverify.log.roster import Roster
from capsuleverify.log.statement import parse_statement
from capsuleverify.ports import Progress
from capsuleverify.tlog.tiles import WIDTH, bundles_between
from capsuleverify.tlog.tree import Tree

from ..loop import wait
from ..workers import Workers
from .deriver import Deriver
from .from_entries import Derived, Item, derive_bundle
from .theme import Theme


def derive_stored(deriver: Deriver, tree: Tree, workers: Workers, progress: Progress) -> None:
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
            yield (
                deriver.theme,
                number,
                wait(items(number)),
                storage.read(records_path(number)),
                base,
            )

    for derived in workers.map(_derive, jobs()):
        deriver.take(derived)
        progress(
            "Writing pages", min(tree.size, (derived.number + 1) * WIDTH) - base, tree.size - base
        )


def _derive(
    theme: Theme, number: int, items: list[Item], records: bytes | None, base: int
) -> Derived:
    values = json.loads(records or b"[]")
    filled = [item._replace(capsule=values[item.position % WIDTH]["capsule"]) for item in items]
    return derive_bundle(theme, number, filled, base)
