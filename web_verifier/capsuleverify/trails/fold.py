"""Sorting capsules into trails as they arrive, in memory or in a store that the caller brings."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from ..capsule.chain import Chain
from ..capsule.links import Link
from ..capsule.outline import Outline
from .filter import Filter
from .rules import trail_of
from .trail import Member, Trail

ABSENT = -1
"""The entry of a capsule that is known only because another names it as its parent."""

EVERY_TRAIL = Filter()


class Filed(NamedTuple):
    """A member, under the id of its trail."""

    trail: str
    member: Member


class TrailStore(Protocol):
    """Members by capsule id and by trail. It needs to know none of the rules."""

    def find(self, capsule_ids: Collection[str]) -> dict[str, Filed]:
        """Those of the capsules that it holds."""

    def put(self, filed: Collection[Filed]) -> None:
        """Add or replace members. Their trails have then changed."""

    def merge(self, trail: str, into: str) -> None:
        """Move all the members of one trail to another, which has then changed."""

    def clear(self) -> None:
        """Forget every member."""

    def cut_short(self) -> list[str]:
        """The ids of the trails that are too long for it to give whole."""

    def trails(self, wanted: Filter, *, changed: bool) -> Iterator[Trail]:
        """At least those that match, without `ABSENT` members, in the order of their first entries.

        With `changed`, only those that have changed since the store was opened.
        """


class Fold:
    """Takes capsules in any order, and any number of times. Gives the trails that they form."""

    def __init__(self, store: TrailStore | None = None) -> None:
        self.store = MemoryStore() if store is None else store
        self._merges: dict[str, str] = {}

    def add(self, members: Sequence[Member]) -> dict[str, Filed]:
        """File a batch. Returns what is now known of these capsules and of their parents."""
        parents = (member.parent for member in members)
        held = self.store.find({*(member.capsule_id for member in members), *filter(None, parents)})
        changed: dict[str, Filed] = {}
        for member in members:
            before = held.get(member.capsule_id)
            member = _combined(before.member, member) if before else member
            if before and before.member == member:
                continue
            trail, parent = before.trail if before else member.capsule_id, member.parent
            if parent and not (before and before.member.parent):
                if parent not in held:
                    held[parent] = changed[parent] = Filed(parent, Member(parent, ABSENT, None))
                trail = held[parent].trail
                if before:  # It was taken for a root until now, and may have gathered children.
                    self._merges[member.capsule_id] = trail
            held[member.capsule_id] = changed[member.capsule_id] = Filed(trail, member)
        self.store.put(changed.values())
        return held

    def settle(self) -> None:
        """Complete the store. Merges wait for this, so that each member moves only once."""
        merges, self._merges = self._merges, {}
        for trail in merges:
            path = {trail: None}
            while (into := merges[next(reversed(path))]) in merges and into not in path:
                path[into] = None
            merges.update(dict.fromkeys(path, into))
            if trail != into:
                self.store.merge(trail, into)

    def trails(self, wanted: Filter = EVERY_TRAIL, *, changed: bool = False) -> Iterator[Trail]:
        """The trails that match, in the order of their first entries."""
        self.settle()
        return filter(wanted.matches, self.store.trails(wanted, changed=changed))


def trails_of(members: Iterable[Member]) -> list[Trail]:
    """The trails that some capsules form."""
    fold = Fold()
    fold.add(list(members))
    return list(fold.trails())


def _combined(before: Member, member: Member) -> Member:
    """A further entry adds signers, and a second try may bring a text that the first lacked."""
    entries = {before.entry, *before.further, member.entry, *member.further} - {ABSENT}
    entry, *further = sorted(entries)
    signers = tuple(dict.fromkeys(before.signers + member.signers))
    return Member(member.capsule_id, entry, before.outline or member.outline, signers, (*further,))


def member_from_json(value: list[Any]) -> Member:
    """The member that `json.dumps` wrote."""
    capsule_id, entry, outline, signers, further = value
    if outline:
        outline[4] = outline[4] and Chain(*outline[4])
        outline[11] = tuple(Link(*link) for link in outline[11])
    return Member(capsule_id, entry, outline and Outline(*outline), tuple(signers), (*further,))


class MemoryStore:
    """A `TrailStore` for as many capsules as fit in memory, at about a kilobyte each."""

    def __init__(self, filed: Iterable[Filed] = ()) -> None:
        self.filed: dict[str, Filed] = {}
        self._groups: dict[str, set[str]] = {}
        self._folded: dict[str, Trail] = {}
        self._changed: set[str] = set()
        self.put(list(filed))
        self._changed.clear()

    def find(self, capsule_ids: Collection[str]) -> dict[str, Filed]:
        return {one: self.filed[one] for one in capsule_ids if one in self.filed}

    def put(self, filed: Collection[Filed]) -> None:
        for one in filed:
            capsule_id = one.member.capsule_id
            if before := self.filed.get(capsule_id):
                self._groups[before.trail].discard(capsule_id)
            self.filed[capsule_id] = one
            self._groups.setdefault(one.trail, set()).add(capsule_id)
            self._folded.pop(one.trail, None)
            self._changed.add(one.trail)

    def merge(self, trail: str, into: str) -> None:
        self.put([Filed(into, self.filed[one].member) for one in self._groups.get(trail, ())])
        self._groups.pop(trail, None)
        self._folded.pop(trail, None)

    def clear(self) -> None:
        for table in (self.filed, self._groups, self._folded, self._changed):
            table.clear()

    def cut_short(self) -> list[str]:
        return []

    def trails(self, wanted: Filter, *, changed: bool) -> Iterator[Trail]:
        for trail in self._groups.keys() - self._folded.keys():
            members = (self.filed[one].member for one in self._groups[trail])
            if logged := sorted((m for m in members if m.entry != ABSENT), key=lambda m: m.entry):
                self._folded[trail] = trail_of(logged)
        found = (t for name, t in self._folded.items() if not changed or name in self._changed)
        return iter(sorted(found, key=lambda trail: trail.members[0].entry))
