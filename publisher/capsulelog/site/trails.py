"""Which trails an append changes, found without reading the rest of the log.

An append reads back the group of each older capsule that it touches: all that answering links join
to it. So that this stays cheap, a group is frozen at the entry that would make it too large. Its
trails are then counted as `unknown`, with the findings that they had, and are never counted again.
"""

import json
from collections.abc import Callable, Container, Iterable, Iterator, Set
from contextlib import closing, suppress
from functools import cached_property, lru_cache
from itertools import groupby

from capsuleverify.capsule.links import Link, answers
from capsuleverify.gather.site import Index
from capsuleverify.log.entry import parse_statement
from capsuleverify.log.index import OldLinks
from capsuleverify.log.records import parse_record, records_path, split_records
from capsuleverify.problems import Problem
from capsuleverify.scitt.receipt import parse_receipt
from capsuleverify.text import is_digest
from capsuleverify.tlog.tiles import WIDTH, parse_bundle, spell, tile_path, tile_width
from capsuleverify.trails.rules import trails_among
from capsuleverify.trails.trail import NO_KEYS, KnownKeys, Member, Trail

from ..storage.base import Fence, Storage
from ..system.loop import wait
from ..system.scratch import Scratch, SpillingMap, Spool
from .from_entries import member_of, signers_of
from .old_links import load_old_links

LARGEST_GROUP = 256
"""In entries."""
SIGNERS = "list/signers"
"""By key, the entries in groups with several signers. A change of producers affects only those."""

_SPAN = 4096
_FROZEN = "frozen"


class StoredMembers:
    """The first `size` entries, as the index and the records files give them."""

    def __init__(
        self, storage: Storage, size: int, withheld: Container[str], *, bundles: int = 1
    ) -> None:
        """It keeps that many `bundles` at hand. With texts, one can have megabytes."""
        self._storage, self._size, self._withheld = storage, size, withheld
        self.index = Index(storage.fetch)

        @lru_cache(maxsize=bundles)
        def records(bundle: int) -> list[bytes]:
            path = records_path(bundle)
            return split_records(storage.read(path) or b"", path)

        @lru_cache(maxsize=bundles)
        def entries(bundle: int) -> list[bytes]:
            if full := storage.read(tile_path("entries", bundle)):
                return parse_bundle(full, WIDTH)
            width = tile_width(0, bundle, size)
            return parse_bundle(storage.read(tile_path("entries", bundle, width)) or b"", width)

        self._records, self._entries = records, entries

    @cached_property
    def _old_links(self) -> OldLinks:
        return load_old_links(self._storage)

    def _links_without_text(self, position: int) -> tuple[Link, ...]:
        statement = parse_statement(self._entries(position // WIDTH)[position % WIDTH])
        if statement and statement.links is not None:
            return statement.links
        return self._old_links.get(position) or ()

    def member(self, position: int, name: str) -> Member:
        """A damaged record counts as withheld, since an append that is committed must finish."""
        with suppress(Problem, LookupError, TypeError):
            record = parse_record(self._records(position // WIDTH)[position % WIDTH])
            if record.capsule:
                name = record.capsule["capsule_id"]
            elif is_digest(subject := parse_receipt(record.receipt, bytes(32)).subject):
                name = subject
            capsule = None if name in self._withheld else record.capsule
            member = member_of(name, position, capsule, signers_of(record.envelopes))
            return member if capsule else member._replace(links=self._links_without_text(position))
        return Member(name, position, None)

    async def walk(
        self, names: list[str], too_far: Callable[[str, int], bool]
    ) -> dict[int, Member] | None:
        """The entries of these capsules' groups. `names` gains the id of each capsule on the way.

        None once `too_far` says so of a capsule, and of how many entries there are with it.
        """
        found: dict[int, Member] = {}
        seen = set(names)
        for name in names:
            lines = await self.index.lines(name, self._size)
            entries = {one.entry for one in lines if not one.relation or answers(one.relation)}
            new = sorted(entry for entry in entries if entry not in found)
            if too_far(name, len(found) + len(new)):
                return None
            for position in new:
                found[position] = member = self.member(position, name)
                names += sorted({member.capsule_id, *member.answered} - seen)
                seen.update([member.capsule_id, *member.answered])
        return found

    def groups(self, ids: Iterable[str]) -> list[Member]:
        """Every entry of these capsules' groups, however large, in log order."""
        found = wait(self.walk(sorted(ids), lambda *_: False)) or {}
        return [found[position] for position in sorted(found)]


def repeats_in(members: list[Member]) -> list[int]:
    """Those of some whole groups' entries that only add signatures."""
    firsts = {member.capsule_id: member.entry for member in reversed(members)}
    return [member.entry for member in members if member.entry != firsts[member.capsule_id]]


def counts_of(storage: Storage, members: list[Member], known: KnownKeys) -> list[tuple[Trail, int]]:
    """All that a rebuild counts in and out for some whole groups, in its order."""
    with closing(Scratch()) as scratch:
        changes = TrailChanges(storage, scratch, 0)
        alone = changes.take(members, repeats_in(members))
        return [*((trail, 1) for trail in alone), *changes.changes(known, known)]


def trail_mates(members: list[Member], ids: Set[str], known: KnownKeys) -> set[str]:
    """These capsules, and those that share a trail with one, among their groups' `members`."""
    trails = trails_among(_combined(members), known) if members else []
    each = ({member.capsule_id for member in trail.members} for trail in trails)
    return set(ids).union(*(mates for mates in each if not mates.isdisjoint(ids)))


def _combined(entries: list[Member]) -> list[Member]:
    capsules: dict[str, Member] = {}
    for member in entries:
        first = capsules.get(member.capsule_id)
        capsules[member.capsule_id] = first.combined(member) if first else member
    return list(capsules.values())


class TrailChanges:
    """Give it a member for each entry from `base` on."""

    def __init__(
        self, storage: Storage, scratch: Scratch, base: int, withheld: Container[str] = ()
    ) -> None:
        self._storage, self._scratch, self._base = storage, scratch, base
        self._stored = StoredMembers(storage, base, withheld)
        self._new: Spool[list[tuple[Member, bool]]] = scratch.spool()
        self._joined: SpillingMap[bool] = scratch()
        self._maybe_older: SpillingMap[bool] = scratch()
        self._members: SpillingMap[Member] = scratch()
        self._groups: SpillingMap[list[int] | str] = scratch()
        """By capsule id: a group's entries, or another id in the same group, or `_FROZEN`."""
        self._signers: SpillingMap[bool] = scratch()

    def take(self, members: list[Member], repeats: list[int]) -> list[Trail]:
        """The trails of the new capsules that answer none. Most stay alone, and are done with."""
        alone, noted = [], []
        for member in members:
            repeated, answered = member.entry in repeats, member.answered
            for name in [*answered, member.capsule_id] if repeated else answered:
                self._joined[name] = True
            # An older capsule may be one that this answers, or an answer that was logged first.
            for name in [*answered, member.capsule_id] if self._base else ():
                self._maybe_older[name] = True
            if counted := not (repeated or answered):
                alone += trails_among([member])
            noted.append((member, counted))
        self._new.append(noted)
        return alone

    def changes(self, before: KnownKeys, now: KnownKeys) -> Iterator[tuple[Trail, int]]:
        """Each joined trail as it was last counted, with -1. Then each as it now is, with 1."""
        self._note_signed_by({key for key, _ in before.terms().items() ^ now.terms().items()})
        for name in self._starts():
            if self._groups.get(name) is None:
                older = wait(self._read_back(name))
                yield from ((trail, -1) for trail in self._trails(older, before))
        for noted in self._new if self._joined or self._groups else ():
            for member, counted in noted:
                name = member.capsule_id
                if member.answered or self._joined.get(name) or self._groups.get(name):
                    yield from self._join(member, counted=counted)
        for entries in self._groups.values():
            if isinstance(entries, list):
                yield from ((trail, 1) for trail in self._trails(entries, now))

    def _join(self, member: Member, *, counted: bool) -> Iterator[tuple[Trail, int]]:
        """Add an entry to its group. It may have been `counted` as a capsule that stands alone."""
        groups = dict(map(self._group_of, [*member.answered, member.capsule_id]))
        entries = [entry for group in groups.values() for entry in group]
        self._members[str(member.entry)] = member
        if counted:
            yield trails_among([member])[0], -1
        if _FROZEN in groups or len(entries) >= LARGEST_GROUP:
            # With no keys, so that no later list of producers could have changed what is counted.
            frozen = self._trails(entries + [member.entry] * counted, NO_KEYS, whole=False)
            yield from ((trail, 1) for trail in frozen)
            into = _FROZEN
        else:
            into = next(iter(groups))
            self._groups[into] = [*entries, member.entry]
        for name in groups:
            if name not in (into, _FROZEN):
                self._groups[name] = into

    def _group_of(self, name: str) -> tuple[str, list[int]]:
        while isinstance(group := self._groups.get(name), str):
            name = group
        return name, group or []

    def _trails(self, entries: list[int], known: KnownKeys, *, whole: bool = True) -> list[Trail]:
        each = [member for entry in sorted(entries) if (member := self._members.get(str(entry)))]
        if len({member.signers for member in each}) > 1:
            for member in each:
                for key in member.signers:
                    self._signers[f"{member.entry:020} {key}"] = True
        return trails_among(_combined(each), known, whole=whole) if each else []

    # Reading back what earlier appends counted.

    def _starts(self) -> Iterator[str]:
        """Those of the capsules that older entries name, in log order, to share records files."""
        starts: SpillingMap[bool] = self._scratch()

        async def look_up() -> None:
            for name in self._maybe_older.sorted_keys():  # In this order they share index shards.
                if lines := await self._stored.index.lines(name, self._base):
                    starts[f"{lines[0].entry:020} {name}"] = True

        wait(look_up())
        return (key.split()[1] for key in starts.sorted_keys())

    async def _read_back(self, start: str) -> list[int]:
        """Note the older entries of a capsule's group, and give them unless it is frozen."""

        def frozen(name: str, entries: int) -> bool:
            return self._groups.get(name) == _FROZEN or entries > LARGEST_GROUP

        names = [start]
        found = await self._stored.walk(names, frozen)
        for name in names:
            self._groups[name] = _FROZEN if found is None else start
        if found is None:
            return []
        for position, member in found.items():
            self._members[str(position)] = member
        self._groups[start] = list(found)
        return list(found)

    def _note_signed_by(self, keys: set[str]) -> None:
        for page in range(self._base // _SPAN + 1) if keys and self._base else ():
            listed = self._stored_signers(page)
            for position in sorted(entry for key in keys for entry in listed.get(key, ())):
                if name := self._stored.member(position, "").capsule_id:
                    self._maybe_older[name] = True

    def _stored_signers(self, page: int) -> dict[str, set[int]]:
        with suppress(ValueError, TypeError, AttributeError):
            stored = json.loads(self._storage.read(_signers_path(page)) or "")
            return {key: set(map(int, entries)) for key, entries in stored.items()}
        return {}

    def write_signers(self, fence: Fence) -> Iterator[str]:
        """Add to `SIGNERS`, and yield the paths that were written."""
        pairs = map(str.split, self._signers.sorted_keys())
        for page, its_pairs in groupby(pairs, lambda pair: int(pair[0]) // _SPAN):
            listed = self._stored_signers(page) if self._base else {}
            for entry, key in its_pairs:
                listed.setdefault(key, set()).add(int(entry))
            text = json.dumps({key: sorted(listed[key]) for key in sorted(listed)})
            self._storage.replace({_signers_path(page): text.encode()}, fence)
            yield _signers_path(page)


def _signers_path(page: int) -> str:
    return f"{SIGNERS}/{spell(page)}.json"
