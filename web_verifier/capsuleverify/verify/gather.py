"""Gathering a scan's entries into trails, with the two checks that need more than one entry."""

from ..log.entry import Entry, Withheld
from ..problems import Contradiction, Unproven
from ..text import is_digest
from ..trails.fold import Filed, Fold
from ..trails.trail import ABSENT, KnownKeys, Member
from .logged import NOT_ACCEPTED
from .scan import CheckedEntries
from .standing import doubt_of
from .trust import accepts
from .view import View

_ID, _BATCH = 32, 1024


def _member_of(entry: Entry) -> Member:
    """An entry tells a trail nothing unless it passed every check, or is merely withheld."""
    if entry.problems and not all(isinstance(problem, Withheld) for _, problem in entry.problems):
        return Member(entry.statement.capsule_id, entry.position, None)
    return Member.of(entry.statement.capsule_id, entry.position, entry.outline, entry.signers)


class Gatherer:
    """Feed it entry bundles in log order, then call `finish`."""

    def __init__(self, view: View, fold: Fold) -> None:
        fold.store.recognise(KnownKeys(view.trust.producers, view.notices.producers))
        self._view, self._report, self._fold = view, view.report, fold
        self._whole = self._all_read = True
        self._unaccepted = bytearray()  # Packed ids, since a wrong key puts every capsule here.

    def take(self, checked: CheckedEntries) -> bool:
        """Whether these entries are beyond doubt, and need never be read again."""
        members = [_member_of(entry) for entry in checked.entries]
        held = self._fold.add(members)
        self._whole &= not checked.unread
        self._all_read &= not checked.unread and all(entry.line for entry in checked.entries)
        anyone_named = self._view.trust.producers or self._view.notices.producers
        unaccepted = [
            entry.statement.capsule_id
            for entry in (checked.entries if anyone_named else ())
            if entry.line and not self._accepted(held[entry.statement.capsule_id].member)
        ]
        self._unaccepted += bytes.fromhex("".join(unaccepted))
        chained = self._check_parents(members, held)
        return chained and not (unaccepted or checked.not_understood or any(checked.faults()))

    def _accepted(self, member: Member) -> bool:
        signers = list(map(bytes.fromhex, member.signers))
        accepted = accepts(self._view.trust.producers, signers)
        return accepted and not doubt_of(self._view, signers, member.outline)

    def _check_parents(self, members: list[Member], held: dict[str, Filed]) -> bool:
        parents = {
            member.entry: link.parent
            for member in members
            if member.outline and (link := member.outline.link) and is_digest(link.parent)
            if held[member.capsule_id].member.entry == member.entry
        }
        held = held | self._fold.store.find(set(parents.values()) - held.keys())
        orphans = [
            (position, parent)
            for position, parent in parents.items()
            if parent not in held or not ABSENT < held[parent].member.entry < position
        ]
        for position, parent in orphans:
            absent = Unproven(f"its parent {parent[:12]} is not in the log before it")
            self._report.problem("chain", absent, f"entry {position:,}")
        return not orphans

    def finish(self) -> None:
        """An accepted key may sign in any later entry, so only now can a capsule lack one."""
        kind = Contradiction if self._all_read else Unproven
        for at in range(0, len(self._unaccepted), _ID * _BATCH):
            ids = self._unaccepted[at : at + _ID * _BATCH].hex(" ", -_ID).split()
            for _, member in sorted(self._fold.store.find(ids).values(), key=_first_entry):
                where, signers = f"entry {member.entry:,}", list(map(bytes.fromhex, member.signers))
                if not accepts(self._view.trust.producers, signers):
                    self._report.problem("producer", kind(NOT_ACCEPTED), where)
                elif doubt := doubt_of(self._view, signers, member.outline):
                    self._report.problem("registered", doubt, where)
        if self._whole:
            self._report.ran("chain")
        if self._whole and self._view.trust.producers:
            self._report.ran("producer")
        self._fold.settle()


def _first_entry(filed: Filed) -> int:
    return filed.member.entry
