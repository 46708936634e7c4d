"""Sorting capsules into trails as they arrive, in memory or in a store that the caller brings.

A store keeps *groups*: all the capsules that answering links join, in either direction. Groups only
ever merge, whatever the order of arrival, and the rules find the trails within each.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from ..capsule.chain import Chain
from ..capsule.links import Link
from ..capsule.outline import Outline
from .rules import log_order, trails_among
from .trail import ABSENT, EVERY_TRAIL, NAME_IN, NO_KEYS, Filter, KnownKeys, Member, Trail

_MERGES_HELD = 10_000
_LINK, _LINKS, _INPUTS = map(Outline._fields.index, ("link", "links", "input_digests"))


class Filed(NamedTuple):
    """A member, under the name of its group, which is the id of any one capsule in it."""

    group: str
    member: Member


Pack = Callable[[Sequence[Filed], KnownKeys], Sequence[Any]]
"""Turns whole groups into what a store keeps, a row for each member. It is pure."""


class Batch(NamedTuple):
    """Some capsules, sorted into groups as if the log held no others, and ready to be stored."""

    ids: Sequence[str]
    """Theirs, and those of the capsules that they answer."""
    groups: Sequence[str]
    rows: Sequence[Any]
    """For each id, its group and its row."""
    absent: Collection[str]
    """The ids that are only answered."""

    @classmethod
    def of(cls, filed: Sequence[Filed], pack: Pack, known: KnownKeys) -> "Batch":
        """From all the members of some groups."""
        ids, groups = [one.member.capsule_id for one in filed], [one.group for one in filed]
        absent = {one.member.capsule_id for one in filed if one.member.entry == ABSENT}
        return cls(ids, groups, pack(filed, known), absent)


class TrailStore(Protocol):
    """Members by capsule id and by group. It needs to know none of the rules."""

    @staticmethod
    def pack(filed: Sequence[Filed], known: KnownKeys) -> Sequence[Any]:
        """Its `Pack`, which any process can run."""

    def unpack(self, row: Any) -> Member:
        """The member that a row was made from."""

    def adopt(self, rows: Iterable[Any]) -> None:
        """Add rows, which were packed under the keys that it recognises."""

    def find(self, capsule_ids: Collection[str]) -> dict[str, Filed]:
        """Those of the capsules that it holds."""

    def put(self, filed: Collection[Filed]) -> None:
        """Add or replace members."""

    def merge(self, group: str, into: str) -> None:
        """Move all the members of one group to another."""

    def recognise(self, known: KnownKeys) -> None:
        """Read every trail under these keys from now on."""

    def pick(self, picks: Mapping[int, dict[str, Any]]) -> None:
        """Keep, for each of these entries, the small JSON that questions take from its capsule."""

    def picked(self, entry: int) -> dict[str, Any] | None:
        """What `pick` was given for an entry."""

    def unpick(self, entries: Collection[int]) -> None:
        """Forget what `pick` was given for these entries."""

    def clear(self) -> None:
        """Forget every member."""

    def cut_short(self) -> list[str]:
        """The ids of the trails that a limit keeps it from giving whole."""

    def names(self, term: str) -> Iterable[str]:
        """Each name that a member has for a term of `NAME_IN`, once, in log order."""

    def trails(self, wanted: Filter, *, changed: bool) -> Iterator[Trail]:
        """At least those that match, in the order of their first entries.

        With `changed`, only those that have changed since the store was opened.
        """


class Fold:
    """Takes capsules in any order, and any number of times. Gives the trails that they form."""

    def __init__(self, store: TrailStore | None = None) -> None:
        self.store = MemoryStore() if store is None else store
        self._merges: dict[str, str] = {}

    def add(self, members: Sequence[Member]) -> dict[str, Filed]:
        """File a batch. Returns what is now known of these capsules and of those they answer."""
        answered = (target for member in members for target in member.answered)
        held = self.store.find({*(member.capsule_id for member in members), *answered})
        changed: dict[str, Filed] = {}
        for member in members:
            before = held.get(member.capsule_id)
            member = before.member.combined(member) if before else member
            if before and before.member == member:
                continue
            targets = member.answered
            groups = [held[one].group for one in targets if one in held]
            groups += [before.group] if before else []
            group = self._unite(groups) if groups else member.capsule_id
            for target in targets:
                if target not in held:  # It may be logged later, and must then find its group.
                    held[target] = changed[target] = Filed(group, Member(target, ABSENT, None))
            held[member.capsule_id] = changed[member.capsule_id] = Filed(group, member)
        self.store.put(changed.values())
        self._settle_if_due()
        return held

    def take(self, batch: Batch) -> list[Member]:
        """Store a batch, but for each group that has a capsule which is known already.

        Returns the members of those, which are for `add`.
        """
        met = self.store.find(batch.ids)
        if not met:
            self.store.adopt(batch.rows)
            return []
        rows = list(zip(batch.ids, batch.groups, batch.rows, strict=True))
        again = {group for name, group, _ in rows if name in met and name not in batch.absent}
        self.store.adopt(row for name, group, row in rows if group not in again and name not in met)
        for name, group, _ in rows:
            if name in met and group not in again:  # The group answers this earlier capsule.
                self._unite([met[name].group, group])
        self._settle_if_due()
        members = (self.store.unpack(row) for _, group, row in rows if group in again)
        return sorted((one for one in members if one.entry != ABSENT), key=lambda one: one.entry)

    def drop_texts(self, capsule_ids: Collection[str]) -> list[int]:
        """Keep only the links and signers of these capsules. Returns the entries that had text."""
        self.settle()
        held = [one for one in self.store.find(capsule_ids).values() if one.member.outline]
        entries = [at for _, member in held for at in (member.entry, *member.further)]
        self.store.put([Filed(group, member._replace(outline=None)) for group, member in held])
        self.store.unpick(entries)
        return entries

    def _unite(self, groups: list[str]) -> str:
        into, *others = map(self._present_name, groups)
        self._merges.update((group, into) for group in others if group != into)
        return into

    def _present_name(self, group: str) -> str:
        former = []
        while group in self._merges:
            former.append(group)
            group = self._merges[group]
        self._merges.update(dict.fromkeys(former, group))
        return group

    def _settle_if_due(self) -> None:
        if len(self._merges) > _MERGES_HELD:
            self.settle()

    def settle(self) -> None:
        """Complete the store. Merges wait for this, so that a member seldom moves twice."""
        for group in list(self._merges):
            self.store.merge(group, self._present_name(group))
        self._merges.clear()

    def trails(self, wanted: Filter = EVERY_TRAIL, *, changed: bool = False) -> Iterator[Trail]:
        """The trails that match, in the order of their first entries."""
        self.settle()
        return filter(wanted.matches, self.store.trails(wanted, changed=changed))


def grouped(members: Sequence[Member]) -> dict[str, Filed]:
    """By id, these capsules and those that they answer, each in its group."""
    fold = Fold(store := MemoryStore())
    fold.add(members)
    fold.settle()
    return store.filed


def trails_of(members: Iterable[Member], known: KnownKeys = NO_KEYS) -> list[Trail]:
    """The trails that any capsules form."""
    fold = Fold()
    fold.store.recognise(known)
    fold.add(list(members))
    return list(fold.trails())


def member_to_json(member: Member) -> tuple[Any, ...]:
    """For `json.dumps`. Its links are written once."""
    if member.links and (outline := member.outline):
        return (*member[:2], (*outline[:_LINKS], (), *outline[_LINKS + 1 :]), *member[3:])
    return member


def member_from_json(value: list[Any]) -> Member:
    """What `member_to_json` was given."""
    capsule_id, entry, outline, links, first, later, further = value
    links = tuple(Link(*link) for link in links) if links else ()
    if outline:
        outline[_LINK] = outline[_LINK] and Chain(*outline[_LINK])
        outline[_LINKS] = links
        outline[_INPUTS] = tuple(outline[_INPUTS])
        outline = Outline(*outline)
    return Member(capsule_id, entry, outline, links, (*first,), (*later,), (*further,))


class MemoryStore:
    """A `TrailStore` for as many capsules as fit in memory, at about a kilobyte each."""

    def __init__(self, filed: Iterable[Filed] = ()) -> None:
        self.filed: dict[str, Filed] = {}
        self.picks: dict[int, dict[str, Any]] = {}
        self._groups: dict[str, set[str]] = {}
        self._folded: dict[str, list[Trail]] = {}
        self._known = NO_KEYS
        self.put(list(filed))
        self._opened_with = [
            one.member for one in self.filed.values() if one.member.entry != ABSENT
        ]

    @staticmethod
    def pack(filed: Sequence[Filed], known: KnownKeys) -> Sequence[Filed]:
        return filed

    def unpack(self, row: Filed) -> Member:
        return row.member

    def adopt(self, rows: Iterable[Filed]) -> None:
        self.put(list(rows))

    def find(self, capsule_ids: Collection[str]) -> dict[str, Filed]:
        return {one: self.filed[one] for one in capsule_ids if one in self.filed}

    def put(self, filed: Collection[Filed]) -> None:
        for one in filed:
            capsule_id = one.member.capsule_id
            if before := self.filed.get(capsule_id):
                self._groups[before.group].discard(capsule_id)
            self.filed[capsule_id] = one
            self._groups.setdefault(one.group, set()).add(capsule_id)
            self._folded.pop(one.group, None)

    def merge(self, group: str, into: str) -> None:
        self.put([Filed(into, self.filed[one].member) for one in self._groups.get(group, ())])
        self._groups.pop(group, None)
        self._folded.pop(group, None)

    def recognise(self, known: KnownKeys) -> None:
        if known.terms() != self._known.terms():
            self._folded.clear()
        self._known = known

    def pick(self, picks: Mapping[int, dict[str, Any]]) -> None:
        self.picks.update(picks)

    def picked(self, entry: int) -> dict[str, Any] | None:
        return self.picks.get(entry)

    def unpick(self, entries: Collection[int]) -> None:
        for entry in entries:
            self.picks.pop(entry, None)

    def clear(self) -> None:
        for table in (self.filed, self.picks, self._groups, self._folded, self._opened_with):
            table.clear()

    def cut_short(self) -> list[str]:
        return [trail.id for trail in self._trails() if not trail.whole]

    def names(self, term: str) -> Iterable[str]:
        members = sorted((one.member for one in self.filed.values()), key=lambda one: one.entry)
        return dict.fromkeys(NAME_IN[term](one.outline) for one in members if one.outline)

    def trails(self, wanted: Filter, *, changed: bool) -> Iterator[Trail]:
        old = set(trails_of(self._opened_with, self._known)) if changed else None
        found = (trail for trail in self._trails() if not old or trail not in old)
        return iter(sorted(found, key=log_order))

    def _trails(self) -> Iterator[Trail]:
        for group in self._groups.keys() - self._folded.keys():
            members = (self.filed[one].member for one in self._groups[group])
            logged = [member for member in members if member.entry != ABSENT]
            self._folded[group] = trails_among(logged, self._known)
        return (trail for trails in self._folded.values() for trail in trails)
