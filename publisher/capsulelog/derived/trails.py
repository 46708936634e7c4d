"""Which trails an append changes, found without reading the rest of the log."""

import pickle
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from tempfile import TemporaryFile

from capsuleverify.capsule.fold import Fold, trails_of
from capsuleverify.capsule.trail import JOINING, Member, Trail
from capsuleverify.capsule.trail_rules import trail_of
from capsuleverify.log.index import Index
from capsuleverify.log.records import parse_record, records_path, split_records
from capsuleverify.problems import Problem
from capsuleverify.tlog.tiles import WIDTH

from ..loop import wait
from ..pickling import pickled
from ..scratch import Shelves, SpillingShelf
from ..storage.base import Storage
from ..trail_store import SqliteStore
from .from_entries import member_of

LONGEST_TRAIL = 256
"""A longer one is left out of the site's counts, so that no append has more to read back."""


class TrailChanges:
    """Give it the capsules from entry `base` on."""

    def __init__(self, storage: Storage, shelves: Shelves, base: int) -> None:
        self._base, self._index, self._shelves = base, Index(storage.fetch), shelves
        self._store = SqliteStore(longest=LONGEST_TRAIL)
        self._fold = Fold(self._store)
        self._spool, self._parts = TemporaryFile(), 0  # noqa: SIM115 - `close` closes it
        self._parents: SpillingShelf[bool] = shelves()
        self._named: SpillingShelf[bool] = shelves()
        self._read_back: SpillingShelf[bool] = shelves()

        @lru_cache(maxsize=1)
        def records(bundle: int) -> list[bytes]:
            path = records_path(bundle)
            return split_records(storage.read(path) or b"", path)

        self._records = records

    def close(self) -> None:
        """Give back the disk."""
        self._store.close()
        self._spool.close()

    def take(self, members: list[Member]) -> None:
        """An older capsule may be the parent of a new one, or a child that came first."""
        self._spool.write(pickled(members))
        self._parts += 1
        for parent in filter(None, (member.parent for member in members)):
            self._parents[parent] = True
        for member in members if self._base else ():
            for capsule_id in filter(None, (member.capsule_id, member.parent)):
                self._named[capsule_id] = True

    def changes(self) -> Iterator[tuple[Trail, int]]:
        """Each touched trail as it was, with -1. Then each as it now is, with 1."""
        for name in self._starts():
            if not self._read_back.get(name):
                members = wait(self._walk(name))
                self._fold.add(members)
                if len(members) <= LONGEST_TRAIL:
                    yield from ((trail, -1) for trail in trails_of(members))
        self._spool.seek(0)
        for _ in range(self._parts):
            joined = []
            for member in pickle.load(self._spool):
                name = member.capsule_id
                if member.parent or self._parents.get(name) or self._read_back.get(name):
                    joined.append(member)
                else:  # Most capsules stand alone, and need never be filed.
                    yield trail_of([member]), 1
            self._fold.add(joined)
        yield from ((trail, 1) for trail in self._fold.trails() if trail.whole)

    def _starts(self) -> Iterator[str]:
        """Those of the capsules that older entries name, in log order, to share records files."""
        starts: SpillingShelf[bool] = self._shelves()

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
