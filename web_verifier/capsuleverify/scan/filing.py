"""Filing a scan's entries into trails, with the two checks that need more than one entry."""

from ..capsule.links import to_parent
from ..gather.live import attempt
from ..kernel.entry import NO_TEXT, Entry, Problems, check_parent, signer_problems
from ..problems import Problem
from ..trails.fold import Filed, Fold
from ..trails.trail import ABSENT, KnownKeys, Member
from .scanner import Judged, Scan

_ID, _BATCH = 32, 1024


class Filer:
    """Feed it entry bundles in log order, then call `finish`."""

    def __init__(self, scan: Scan, fold: Fold) -> None:
        fold.store.recognise(KnownKeys(scan.question.trust.producers, scan.view.producers))
        self._scan, self._fold = scan, fold
        self._all_read = True
        self.firsts: set[int] = set()
        """The first entries of the capsules that were last taken."""
        self._doubtful = bytearray()  # Packed ids, since a wrong key puts every capsule here.

    async def take(self, judged: Judged) -> bool:
        """Whether these entries are beyond doubt, and need never be read again."""
        entries, scan = judged.checked.entries, self._scan
        members = [
            self._member(entry, judged.problems.get(entry.position, ())) for entry in entries
        ]
        if any(entry.withheld and entry.links is None for entry in entries):
            members = await self._placed(members)
        held = self._fold.add(members)
        self.firsts = {held[one.capsule_id].member.entry for one in members}
        self._all_read &= scan.whole and all(entry.line for entry in entries)
        doubtful = [
            entry.statement.capsule_id
            for entry in (entries if scan.question.trust.producers or scan.view.producers else ())
            if entry.line and self._doubts(held[entry.statement.capsule_id].member)
        ]
        self._doubtful += bytes.fromhex("".join(doubtful))
        return self._check_parents(members, held) and judged.is_sound and not doubtful

    def _member(self, entry: Entry, problems: Problems) -> Member:
        """An entry tells a trail nothing unless it passed every check, or only lacks its text."""
        capsule_id, named = entry.statement.capsule_id, entry.statement.links or ()
        if any(problem.code not in ("withheld", NO_TEXT) for _, problem in problems):
            return Member(capsule_id, entry.position, None, named)
        member = Member.of(capsule_id, entry.position, entry.outline, entry.signers)
        return member if entry.outline else member._replace(links=named)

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

    def _doubts(self, member: Member) -> Problems:
        signers, scan = list(map(bytes.fromhex, member.signers)), self._scan
        trust = scan.question.trust
        return signer_problems(signers, member.outline, scan.view, trust, whole=self._all_read)

    def _check_parents(self, members: list[Member], held: dict[str, Filed]) -> bool:
        parents = {
            member.entry: target
            for member in members
            if held[member.capsule_id].member.entry == member.entry
            for target, kind in member.links[:1]
            if to_parent(kind)
        }
        held = held | self._fold.store.find(set(parents.values()) - held.keys())
        chained = True
        for position, parent in parents.items():
            at = held[parent].member.entry if parent in held else ABSENT
            where = f"entry {position:,}, a child of {parent[:12]}"
            try:
                check_parent(position, None if at == ABSENT else at)
            except Problem as problem:
                self._scan.checks.problem("chain", problem, where)
                chained = False
        return chained

    def finish(self) -> None:
        """An accepted key may sign in any later entry, so only now can a capsule lack one."""
        checks = self._scan.checks
        for at in range(0, len(self._doubtful), _ID * _BATCH):
            ids = self._doubtful[at : at + _ID * _BATCH].hex(" ", -_ID).split()
            members = (filed.member for filed in self._fold.store.find(ids).values())
            for member in sorted(members, key=lambda one: one.entry):
                for check, problem in self._doubts(member)[:1]:
                    checks.problem(check, problem, f"entry {member.entry:,}")
        if self._scan.whole:
            checks.ran("chain")
            if self._scan.question.trust.producers:
                checks.ran("producer")
        self._fold.settle()
