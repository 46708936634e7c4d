"""Filing a scan's entries into trails, with the two checks that need more than one entry.

A `Sorter` does what one bundle's entries settle among themselves, which for most capsules is all.
The `Filer` goes back over only those that turn out to touch a capsule of another bundle.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from ..capsule.links import to_parent
from ..gather.live import attempt
from ..kernel.entry import Entry, Problems, check_parent, signer_problems
from ..kernel.trust import Trust
from ..kernel.view import View
from ..problems import Problem
from ..trails.fold import Batch, Filed, Fold, Pack, grouped
from ..trails.trail import ABSENT, KnownKeys, Member
from .judging import Scan, Sifted

_ID, _BATCH = 32, 1024


class Sorted(NamedTuple):
    """One bundle's capsules, as far as they can be judged without the rest of the log."""

    batch: Batch
    further: Mapping[int, str]
    """By position, the id in each entry whose capsule has an earlier one."""
    orphans: Sequence[tuple[int, str]]
    """The position and the parent of each capsule whose parent does not come before it."""
    doubtful: Sequence[str]
    """The capsules whose signers here are not enough."""


class Filing(NamedTuple):
    """What a `Filer` needs of a bundle."""

    capsules: Sorted | list[Member]
    """They are left unsorted if one of them is known by neither its text nor its entry's links."""
    with_record: Collection[str]
    """The capsules that have an entry here whose record was read."""
    all_read: bool
    """Whether every entry's record was."""


class Sorter(NamedTuple):
    """Makes a bundle's `Filing`, in any process."""

    pack: Pack

    def __call__(self, sifted: Sifted) -> Filing:
        entries = sifted.checked.entries
        members = [_member(entry, spoilt=entry.position in sifted.spoilt) for entry in entries]
        unplaced = any(entry.withheld and entry.links is None for entry in entries)
        capsules = members if unplaced else self.sort(members, sifted.view, sifted.trust)
        read = [entry.statement.capsule_id for entry in entries if entry.line]
        return Filing(capsules, set(read), all_read=len(read) == len(entries))

    def sort(self, members: Sequence[Member], view: View, trust: Trust) -> Sorted:
        """There is a member for each entry, in log order."""
        held = grouped(members)
        further = _further_among(members, held)
        orphans = [
            (member.entry, target)
            for member in members
            for target, kind in member.links[:1]
            if to_parent(kind)
            and not (target in held and ABSENT < held[target].member.entry < member.entry)
        ]
        capsules = (held[one.capsule_id].member for one in members if one.entry not in further)
        batch = Batch.of([*held.values()], self.pack, KnownKeys(trust.producers, view.producers))
        return Sorted(batch, further, orphans, _doubtful_among(capsules, view, trust))


def _member(entry: Entry, *, spoilt: bool) -> Member:
    """An entry tells a trail nothing unless it passed every check, or only lacks its text."""
    capsule_id, named = entry.statement.capsule_id, entry.statement.links or ()
    if spoilt:
        return Member(capsule_id, entry.position, None, named)
    member = Member.of(capsule_id, entry.position, entry.outline, entry.signers)
    return member if entry.outline else member._replace(links=named)


def _further_among(members: Iterable[Member], held: Mapping[str, Filed]) -> dict[int, str]:
    return {entry: name for name, entry, *_ in members if held[name].member.entry != entry}


def _doubts(member: Member, view: View, trust: Trust, *, whole: bool) -> Problems:
    signers = list(map(bytes.fromhex, member.signers))
    return signer_problems(signers, member.outline, view, trust, whole=whole)


def _doubtful_among(members: Iterable[Member], view: View, trust: Trust) -> list[str]:
    if not (trust.producers or view.producers):
        return []
    return [one.capsule_id for one in members if _doubts(one, view, trust, whole=False)]


class Filer:
    """Feed it what its `sorter` makes of entry bundles, in log order. Then call `finish`."""

    def __init__(self, scan: Scan, fold: Fold) -> None:
        fold.store.recognise(KnownKeys(scan.question.trust.producers, scan.view.producers))
        self._scan, self._fold = scan, fold
        self.sorter = Sorter(type(fold.store).pack)
        self._all_read = True
        self.further: dict[int, str] = {}
        """Of the entries that were last taken, those that are not their capsule's first, as ids."""
        self._doubtful = bytearray()  # Packed ids, since a wrong key puts every capsule here.

    async def take(self, filing: Filing) -> bool:
        """Whether these capsules' signers and parents are beyond doubt."""
        scan, capsules = self._scan, filing.capsules
        view, trust = scan.view, scan.question.trust
        if isinstance(capsules, list):
            capsules = self.sorter.sort(await self._placed(capsules), view, trust)
        self._all_read &= scan.whole and filing.all_read

        # What the sorter said of a capsule stands, unless its group meets one that is held already.
        joining = self._fold.take(capsules.batch)
        held = self._fold.add(joining) if joining else {}
        joined = {one.capsule_id: held[one.capsule_id].member for one in joining}
        self.further = {**capsules.further, **_further_among(joining, held)}
        doubtful = [name for name in capsules.doubtful if name not in joined]
        doubtful += _doubtful_among(joined.values(), view, trust)
        # A capsule whose record could not be read is already named for that.
        doubtful = [name for name in doubtful if name in filing.with_record]
        self._doubtful += bytes.fromhex("".join(doubtful))
        return self._check_parents(capsules.orphans) and not doubtful

    async def _placed(self, members: list[Member]) -> list[Member]:
        """An entry from before format 3 names no links. The host's word can only unsettle more."""
        self._scan.checks.warn(
            "A capsule that was logged before format 3 is withheld. Its trail is known only from "
            "the host's word, if at all, so another trail may lack it."
        )
        old = await attempt(self._scan.site.old_links())
        if isinstance(old, Problem):
            return members
        return [
            one if one.outline or one.links else one._replace(links=old.get(one.entry) or ())
            for one in members
        ]

    def _check_parents(self, orphans: Sequence[tuple[int, str]]) -> bool:
        parents = {position: parent for position, parent in orphans if position not in self.further}
        held, chained = self._fold.store.find(set(parents.values())), True
        for position, parent in parents.items():
            at = held[parent].member.entry if parent in held else ABSENT
            try:
                check_parent(position, None if at == ABSENT else at)
            except Problem as problem:
                where = f"entry {position:,}, a child of {parent[:12]}"
                self._scan.checks.problem("chain", problem, where)
                chained = False
        return chained

    def finish(self) -> None:
        """An accepted key may sign in any later entry, so only now can a capsule lack one."""
        checks, view, trust = self._scan.checks, self._scan.view, self._scan.question.trust
        for at in range(0, len(self._doubtful), _ID * _BATCH):
            ids = self._doubtful[at : at + _ID * _BATCH].hex(" ", -_ID).split()
            members = (filed.member for filed in self._fold.store.find(ids).values())
            for member in sorted(members, key=lambda one: one.entry):
                for check, problem in _doubts(member, view, trust, whole=self._all_read)[:1]:
                    checks.problem(check, problem, f"entry {member.entry:,}")
        if self._scan.whole:
            checks.ran("chain")
            if trust.producers:
                checks.ran("producer")
        self._fold.settle()
