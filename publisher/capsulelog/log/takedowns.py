"""Taking capsules' text off a site, and keeping it off.

Two things say that a text is withheld: a notice in the log or, for a takedown without a reason,
`held_back` in `log.json`. The records and the index only follow them, so no restored or lost file
brings a text back.
"""

from collections.abc import Collection, Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import replace

from capsuleverify.gather.site import Index
from capsuleverify.log.entry import parse_statement
from capsuleverify.log.index import MAX_DEPTH
from capsuleverify.log.notice import WITHHELD, Takedown
from capsuleverify.log.records import parse_record
from capsuleverify.problems import Problem
from capsuleverify.tlog.tiles import WIDTH, bundles_between

from ..site.settings import Settings
from ..system.loop import wait
from .state import State, undamaged

_last_read: dict[bytes, frozenset[str]] = {}
"""A notice, with the capsules that it and those before it took down. It names its whole history."""


def noticed(state: State) -> frozenset[str]:
    """The capsules that have a takedown notice. A long run of appends reads each notice once."""

    async def read() -> frozenset[str]:
        newest, newer, older = b"", set(), frozenset[str]()
        async for notice in state.scanner.all_of(WITHHELD):
            newest = newest or notice.data
            if older := _last_read.get(notice.data, older):
                break
            if isinstance(notice.body, Takedown):
                newer.add(notice.body.capsule_id)
        found = older | newer if newer else older
        _last_read.clear()
        _last_read[newest] = found
        return found

    with undamaged(state.storage):
        return wait(read())


def withheld_ids(state: State, settings: Settings | None = None) -> frozenset[str]:
    """The capsules whose text the site must not hold. A mirror's keeper chooses for a mirror."""
    settings = settings or state.settings
    by_notice = frozenset[str]() if settings.mirror else noticed(state)
    return by_notice.union(settings.held_back) if settings.held_back else by_notice


def still_holding_back(settings: Settings, state: State) -> Settings:
    """A job's settings, with every takedown that no notice covers, however old the job is."""
    held = {*(settings.held_back or ()), *(state.settings.held_back or ())}
    if held and not settings.mirror:
        held -= noticed(state)
    return replace(settings, held_back=sorted(held) or None)


def search_entries(state: State, ids: Set[str]) -> dict[str, list[int]]:
    """The entries of those capsules that are in the log, found by reading all of it."""
    found: dict[str, list[int]] = {}
    with undamaged(state.storage):
        for number in bundles_between(0, state.tree.size) if ids else ():
            for position, data in enumerate(wait(state.tree.bundle.get(number)), number * WIDTH):
                if (statement := parse_statement(data)) and statement.capsule_id in ids:
                    found.setdefault(statement.capsule_id, []).append(position)
    return found


def indexed_entries(state: State, ids: Collection[str]) -> tuple[dict[str, list[int]], bool]:
    """The same by the index, and whether that led to every capsule through shards that exist."""
    index, found = Index(state.storage.fetch), {}

    async def look_up() -> bool:
        whole = True
        for capsule_id in sorted(ids):
            lines = await index.lines(capsule_id, state.tree.size)
            if entries := [line.entry for line in lines if not line.relation]:
                found[capsule_id] = entries
            for depth in range(1, MAX_DEPTH + 1):
                if not (shard := await index.shard(capsule_id[:depth])).full:
                    break
            whole &= shard.present and bool(entries)
        return whole

    with suppress(Problem):
        whole = wait(look_up())
        return found, whole and all(ids_at(state, found[one]) == {one} for one in found)
    return found, False


def ids_at(state: State, positions: Sequence[int]) -> set[str]:
    """The capsules that these entries register."""
    with undamaged(state.storage):
        entries = (wait(state.tree.bundle.get(at // WIDTH))[at % WIDTH] for at in positions)
        return {one.capsule_id for one in map(parse_statement, entries) if one}


def with_text(state: State, entries: dict[str, list[int]]) -> Iterator[tuple[str, int]]:
    """Those of the capsules' entries whose record holds the text, in log order."""
    for position, capsule_id in sorted((at, one) for one, its in entries.items() for at in its):
        with undamaged(state.storage):
            record = parse_record(wait(state.site.record(position)))
        if record.capsule is not None:
            yield capsule_id, position
