"""Which trails an append changes, found without reading the rest of the log."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from capsuleverify.log.index import Index
from capsuleverify.log.records import parse_record, records_path, split_records
from capsuleverify.problems import Problem
from capsuleverify.tlog.tiles import WIDTH
from capsuleverify.trails.fold import Fold, trails_of
from capsuleverify.trails.rules import trail_of
from capsuleverify.trails.trail import JOINING, Member, Trail

from ..storage.base import Storage
from ..system.loop import wait
from ..system.scratch import Scratch, SpillingMap, Spool
from ..trail_store import SqliteStore
from .from_entries import member_of

LONGEST_TRAIL = 256
"""A longer one is left out of the site's counts, so that no append has more to read back."""


class TrailChanges:
    """Give it the capsules from entry `base` on."""

    def __init__(self, storage: Storage, scratch: Scratch, base: int) -> None:
        self._base, self._index, self._scratch = base, Index(storage.fetch), scratch
        self._store = SqliteStore(longest=LONGEST_TRAIL)
        self._fold = Fold(self._store)
        self._new: Spool[list[Member]] = scratch.spool()
        self._parents: SpillingMap[bool] = scratch()
        self._named: SpillingMap[bool] = scratch()
        self._read_back: SpillingMap[bool] = scratch()

        @lru_cache(maxsize=1)
        def records(bundle: int) -> list[bytes]:
            path = records_path(bundle)
            return split_records(storage.read(path) or b"", path)

        self._records = records

    def close(self) -> None:
        """Give back the disk."""
        self._store.close()

    def take(self, members: list[Member]) -> list[Trail]:
        """The trails of those that name no parent. Most stay alone, and need never be filed."""
        self._new.append(members)
        alone = []
        for member in members:
            if parent := member.parent:
                self._parents[parent] = True
            else:
                alone.append(trail_of([member]))
            # An older capsule may be the parent of a new one, or a child that came first.
            for capsule_id in filter(None, (member.capsule_id, parent)) if self._base else ():
                self._named[capsule_id] = True
        return alone

    def changes(self) -> Iterator[tuple[Trail, int]]:
        """Each joined trail as it was last counted, with -1. Then each as it now is, with 1."""
        for name in self._starts():
            if not self._read_back.get(name):
                members = wait(self._walk(name))
                self._fold.add(members)
                if len(members) <= LONGEST_TRAIL:
                    yield from ((trail, -1) for trail in trails_of(members))
        for members in self._new if self._parents or self._read_back else ():
            joined = list(filter(self._is_joined, members))
            yield from ((trail_of([member]), -1) for member in joined if not member.parent)
            self._fold.add(joined)
        yield from ((trail, 1) for trail in self._fold.trails() if trail.whole)

    def _is_joined(self, member: Member) -> bool:
        name = member.capsule_id
        return bool(member.parent or self._parents.get(name) or self._read_back.get(name))

    def _starts(self) -> Iterator[str]:
        """Those of the capsules that older entries name, in log order, to share records files."""
        starts: SpillingMap[bool] = self._scratch()

        async def look_up() -> None:
            for name in self._named.sorted_keys():  # In this order they share index shards.
                if lines := await self._index.lines(name, self._base):
                    starts[f"{lines[0].entry:020} {name}"] = True

        wait(look_up())
        return (key.split()[1] for key in starts.sorted_keys())

    async def _walk(self, start: str) -> list[Member]:
        """The older members of a trail. It stops as soon as there are too many."""
        found: dict[int, Member] = {}
        names = [start]
        for name in names:
            lines = await self._index.lines(name, self._base)
            own = [line.entry for line in lines if not line.relation][:1]
            children = [line.entry for line in lines if line.relation in JOINING]
            for position in own + children:
                if position not in found and len(found) <= LONGEST_TRAIL:
                    found[position] = member = self._member(position, name)
                    names += {member.capsule_id, member.parent or name}.difference(names)
        for name in names:
            self._read_back[name] = True
        return list(found.values())

    def _member(self, position: int, name: str) -> Member:
        """A damaged record counts as withheld, since an append that is committed must finish."""
        with suppress(Problem, LookupError, TypeError):
            capsule = parse_record(self._records(position // WIDTH)[position % WIDTH]).capsule
            return member_of(capsule["capsule_id"], position, capsule)
        return Member(name, position, None)
