"""The capsules in the evidence, each checked, and the links that lead from one to another."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from ..capsule.links import Link, answers, to_parent
from ..capsule.outline import Outline
from ..log.entry import Heads, parse_statement
from ..log.index import Line
from ..log.notice import WITHHELD, Notice, Takedown, parse_notice
from ..log.producers import Producers
from ..ports import Verify
from ..problems import Contradiction, Problem, Unproven
from ..strictjson import JsonObject
from ..tlog import merkle
from .entry import (
    Entry,
    Problems,
    Unchecked,
    check_entries,
    problems_for,
    receipt_size,
    signer_problems,
)
from .evidence import Evidence, Proved, need
from .lookup import ProvedIndex
from .question import Question
from .report import Checklist
from .trust import Trust
from .view import View, notice_at, producers_at, proved

MAX_MEMBERS = 256
"""How many entries are read for one trail. Past that, its state is unknown."""

NOT_LISTED = (
    "the capsule is not in the host's index yet. If it is new, it may still be on its way, so try "
    "again in a few minutes; only an audit can prove that it is absent"
)
ABSENT = (
    "the capsule is not in the log, as the log's own index proves. If it is new, it may still be "
    "on its way, so try again in a few minutes"
)


class LoggedCapsule(NamedTuple):
    """A capsule in the log. It has one more entry for each time that it gained signatures."""

    entries: Sequence[Entry]
    faults: Problems
    """What is wrong with its entries and records."""
    doubts: Problems
    """What the reader holds against its signers."""
    takedown: Notice | None = None

    @classmethod
    def of(
        cls,
        entries: Sequence[Entry],
        takedown: Notice | None,
        view: View,
        trust: Trust,
        checks: Checklist,
        *,
        whole: bool,
    ) -> "LoggedCapsule":
        """Its entries, as this reader judges them. `whole` says that it has no others."""
        faults = [one for e in entries for one in problems_for(e, takedown, view, trust, checks)]
        signers = {key for entry in entries for key in entry.signers}
        outline = next((entry.outline for entry in entries if entry.outline), None)
        whole = whole and all(entry.line for entry in entries)
        doubts = signer_problems(signers, outline, view, trust, whole=whole)
        return cls(entries, faults, doubts, takedown)

    @property
    def capsule_id(self) -> str:
        """The id that its entries register."""
        return self.entries[0].statement.capsule_id

    @property
    def position(self) -> int:
        """Its first entry."""
        return self.entries[0].position

    @property
    def capsule(self) -> JsonObject | None:
        """Its text, parsed anew at each use."""
        return next((entry.capsule for entry in self.entries if entry.outline), None)

    @property
    def outline(self) -> Outline | None:
        """None if no text that matches its id was read."""
        return next((entry.outline for entry in self.entries if entry.outline), None)

    @property
    def left_out(self) -> bool:
        """Whether it lacks its text, although nobody took that down."""
        return self.outline is None and any(entry.left_out for entry in self.entries)

    @property
    def links(self) -> tuple[Link, ...] | None:
        """The capsules that it names. None if that is not known."""
        return next((entry.links for entry in self.entries if entry.links is not None), None)

    @property
    def parent(self) -> str | None:
        """The id of the capsule before it in its chain."""
        return next((target for target, kind in self.links or () if to_parent(kind)), None)

    @property
    def signers(self) -> list[bytes]:
        """The keys whose envelopes hold, in any of its entries."""
        return list(dict.fromkeys(key for entry in self.entries for key in entry.signers))

    @property
    def problems(self) -> Problems:
        """All that keeps it from `verified`."""
        return [*self.faults, *self.doubts]


class Joined(NamedTuple):
    """The capsules that answering links join to one, in either direction and at any distance."""

    members: list[LoggedCapsule]
    """In log order."""
    gaps: list[Problem]
    """Why there may be more."""
    ids: list[str]
    """All that were looked up, logged or not."""


def joining(lines: Iterable[Line]) -> set[int]:
    """Of the entries that a look-up lists, those of the capsule and of those that answer it."""
    return {line.entry for line in lines if not line.relation or answers(line.relation)}


class Lookups:
    """Where the entries about an id are: by proof in a log of format 3, else by the host's word."""

    def __init__(self, view: View, evidence: Evidence, entries: Sequence[Entry]) -> None:
        self._evidence = evidence
        self.index: ProvedIndex | Problem | None = None
        """None for a log that has not committed to its index."""
        named = any(entry.statement.links is not None for entry in entries)
        if named or evidence.index or (view.last and view.last.index_root):
            try:
                self.index = ProvedIndex(view, evidence)
            except Problem as problem:
                self.index = problem

    def proved(self, capsule_id: str) -> Sequence[Line] | Problem | None:
        """Every line about the id, or why they cannot be proved. None if the log cannot say."""
        try:
            return (
                self.index.lines(capsule_id) if isinstance(self.index, ProvedIndex) else self.index
            )
        except Problem as problem:
            return problem

    def offered(self, capsule_id: str) -> Sequence[Line] | Problem:
        """What the host lists."""
        return self._evidence.lines.get(capsule_id, ())

    def are_all(self, entries: Sequence[Entry]) -> bool:
        """Whether a capsule is proved to have no entries but these."""
        lines = self.proved(entries[0].statement.capsule_id)
        if lines is None or isinstance(lines, Problem):
            return False
        return {line.entry for line in lines if not line.relation} == {e.position for e in entries}


class Capsules:
    """Those in one piece of evidence."""

    def __init__(
        self, evidence: Evidence, lookups: Lookups, by_id: Mapping[str, LoggedCapsule]
    ) -> None:
        self._evidence, self.lookups, self.by_id = evidence, lookups, by_id
        self._at = {entry.position: one for one in by_id.values() for entry in one.entries}
        self._naming: dict[str, list[tuple[LoggedCapsule, str]]] = defaultdict(list)
        for logged in sorted(by_id.values(), key=lambda one: one.position):
            for target, kind in logged.links or ():
                self._naming[target].append((logged, kind))

    def find(self, capsule_id: str) -> LoggedCapsule:
        """Raises the reason if the capsule, or an entry that is listed for it, is not at hand."""
        lines, logged = self.lookups.offered(capsule_id), self.by_id.get(capsule_id)
        # One that was asked for by its entry's number needs no index.
        for line in () if logged and isinstance(lines, Problem) else need(lines, "a look-up"):
            if not line.relation:
                need(self._evidence.entries.get(line.entry), f"entry {line.entry:,}")
        if logged:
            return logged
        if not self._evidence.live:
            raise Unproven("the capsule is not in the evidence file", "evidence_lacks")
        if (proved := self.lookups.proved(capsule_id)) is None:
            raise Unproven(NOT_LISTED, "not_listed")
        if any(not line.relation for line in need(proved, "a look-up")):
            raise Contradiction("the log's index lists it at an entry of another", "false_root")
        raise Unproven(ABSENT, "absent")

    def naming(self, capsule_id: str) -> Sequence[tuple[LoggedCapsule, str]]:
        """Those at hand that link to this capsule, in log order, each with its kind of link."""
        return self._naming.get(capsule_id, ())

    def joined_to(self, subject: LoggedCapsule) -> Joined:
        """All that may be in a capsule's trail."""
        ids, seen = [subject.capsule_id], {subject.capsule_id}
        wanted: set[int] = set()
        gaps: list[Problem] = []
        for capsule_id in ids:
            logged = self.by_id.get(capsule_id)
            links = (logged.links or ()) if logged else ()
            joined = {target for target, kind in links if answers(kind)}
            joined |= {one.capsule_id for one, kind in self.naming(capsule_id) if answers(kind)}
            ids += sorted(joined - seen)
            seen |= joined
            try:
                wanted |= joining(self._lines(capsule_id))
            except Problem as problem:
                gaps.append(problem)
            if max(len(wanted), len(ids)) > MAX_MEMBERS:
                many = f"more than {MAX_MEMBERS} entries are joined to it; ask with a query"
                # What was not fetched for so long a trail is no fault, but a signed lie is one.
                gaps = [gap for gap in gaps if isinstance(gap, Contradiction)]
                gaps.append(Unproven(many, "too_many_members"))
                break
        else:
            gaps += self._unread(wanted)
        members = [self.by_id[one] for one in ids if one in self.by_id]
        return Joined(sorted(members, key=lambda one: one.position), gaps, ids)

    def _lines(self, capsule_id: str) -> Sequence[Line]:
        if (lines := self.lookups.proved(capsule_id)) is None:
            return need(self.lookups.offered(capsule_id), "a look-up")
        # An index that leaves out an entry which is at hand is the log's own signed lie.
        listed, logged = set(need(lines, "a look-up")), self.by_id.get(capsule_id)
        due = [Line(capsule_id, entry.position) for entry in (logged.entries if logged else ())]
        due += [
            Line(capsule_id, entry.position, kind)
            for one, kind in self.naming(capsule_id)
            for entry in one.entries
            if entry.statement.links is not None
        ]
        if hidden := set(due) - listed:
            lie = f"the index that the log committed to leaves out entry {min(hidden).entry:,}"
            raise Contradiction(lie, "false_root")
        return sorted(listed)

    def _unread(self, positions: set[int]) -> Iterator[Problem]:
        for position in sorted(positions):
            entry, logged = self._evidence.entries.get(position), self._at.get(position)
            if isinstance(entry, Problem):
                yield entry
            elif logged is None and (entry is None or self.lookups.index):
                yield Unproven(f"the evidence lacks entry {position:,}", "evidence_lacks")
            elif logged and logged.links is None:
                yield Unproven(f"entry {position:,} is withheld or damaged", "withheld")


async def check_capsules(
    view: View, evidence: Evidence, question: Question, checks: Checklist
) -> Capsules:
    """Prove each entry that has a record into the checkpoint, and check the two together."""
    batch, lists = [], dict[tuple[tuple[str, int], ...], Producers | Problem]()
    for position, line in sorted(evidence.records.items()):
        try:
            data = proved(view, evidence.entries, position).data
            if (statement := parse_statement(data)) is None:
                raise Unproven("it does not register a capsule", "not_a_capsule")
        except Problem as problem:
            checks.problem("inclusion", problem, f"entry {position:,}")
            continue
        if (named := tuple(statement.heads.items())) not in lists:
            lists[named] = await _list_at(view, evidence, statement.heads, question.verify)
        batch.append(Unchecked(position, data, statement, line, lists[named]))

    checked = await check_entries(batch, view, question.verify, question.texts_of)
    withheld = any(entry.withheld for entry in checked)
    takedowns = await _takedowns(view, evidence, question.verify) if withheld else {}
    # A file may leave a text out if the entry gives the capsule's place without it.
    may_leave_out = not (evidence.live or question.full_chain)
    grouped = defaultdict(list)
    for entry in checked:
        name, placed = entry.statement.capsule_id, _placing_receipt(entry, view, evidence)
        if may_leave_out and entry.withheld and entry.links is not None and name not in takedowns:
            placed = placed._replace(withheld=False, left_out=True)
        grouped[name].append(placed)
    lookups, trust, by_id = Lookups(view, evidence, checked), question.trust, {}
    for name, entries in grouped.items():
        whole = bool(trust.producers) and lookups.are_all(entries)
        by_id[name] = LoggedCapsule.of(
            entries, takedowns.get(name), view, trust, checks, whole=whole
        )
    return Capsules(evidence, lookups, by_id)


async def _list_at(
    view: View, evidence: Evidence, heads: Heads, verify: Verify
) -> Producers | Problem:
    try:
        return await producers_at(view, evidence, heads, verify)
    except Problem as problem:
        return problem


def _placing_receipt(entry: Entry, view: View, evidence: Evidence) -> Entry:
    """The root that its receipt signs must be one that the log has had."""
    if entry.receipt is None:
        return entry
    try:
        then = receipt_size(entry.receipt, view)
        proof = need(evidence.consistency.get(then), "the proof")
        _, size, root, _ = view.checkpoint
        merkle.check_consistency(then, size, entry.receipt.root, root, proof)
    except Problem as problem:
        placed = f"the receipt's root cannot be placed in the log's history: {problem}"
        kind = Unproven if isinstance(problem, Unproven) else Contradiction
        return entry.having_met("receipt", kind(placed, problem.code))
    return entry


async def _takedowns(view: View, evidence: Evidence, verify: Verify) -> dict[str, Notice]:
    """The takedown notices at hand that hold. If one is lost, so is only its reason."""
    found, latest = {}, view.heads.get(WITHHELD, -1)
    for position, entry in evidence.entries.items():
        with suppress(Problem):
            notice = position <= latest and isinstance(entry, Proved) and parse_notice(entry.data)
            if notice and isinstance(notice.body, Takedown):
                checked = await notice_at(view, evidence.entries, position, WITHHELD, verify)
                found[notice.body.capsule_id] = checked
    return found
