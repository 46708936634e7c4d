"""Verifying one capsule. A live log, an evidence file and an export go through this checklist."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ..capsule.class1 import PARENT_NOT_CHECKED, check_capsule
from ..capsule.findings import Finding, block
from ..capsule.links import answers, to_parent
from ..log.enclosure import Enclosure
from ..log.index import MAX_DEPTH
from ..log.notice import AMENDMENT, Takedown, parse_notice
from ..log.producers import Producer
from ..log.records import without_text
from ..problems import Contradiction, Problem, Unproven
from ..strictjson import JsonObject
from ..text import b64, counted, quoted
from ..tlog import merkle
from ..tlog.history import needs_bridge
from ..tlog.policy import Policy
from .entry import CHECKS, NO_TEXT, check_parent
from .evidence import Evidence, IndexProof, Proved, need
from .links import Capsules, Joined, LoggedCapsule, check_capsules
from .lookup import ProvedIndex
from .question import Question
from .report import Checklist, Report, Told, Verdict
from .supplied import check_disclosures, check_values
from .view import View, amendments_to, open_view, proved, relate
from .vouchers import Vouched, check_vouchers

NEAREST = 32
"""How many ancestors a verdict covers, unless the reader asks for them all."""


class Sought(NamedTuple):
    """The capsule that the reader asked about, as far as it is known."""

    capsule_id: str


class Found(NamedTuple):
    """Where that capsule is."""

    entry: int


class Signer(NamedTuple):
    """A key that signed the capsule, and whether the reader listed it."""

    key: bytes
    accepted: bool


class Assurance(NamedTuple):
    """What a capsule claims, beside what the checks support."""

    claimed: JsonObject
    derived: dict[str, str]


class Step(NamedTuple):
    """A subtree on the way from the entry to the root."""

    start: int
    end: int
    hash: str


@dataclass(frozen=True)
class Relative:
    """A capsule that is linked to the one in question, with a verdict of its own."""

    capsule_id: str
    entry: int
    verdict: Verdict
    reason: str
    relation: str | None
    logged: LoggedCapsule = field(repr=False)


@dataclass(frozen=True)
class CapsuleFacts(Told):
    """What can be said of a capsule that is in the log and has not failed."""

    capsule: JsonObject | None
    relation: str | None
    logged_at: int
    entries: list[int]
    signers: list[Signer]
    findings: list[Finding]
    assurance: Assurance | None
    path: list[Step]
    ancestors: list[Relative]
    ancestors_checked: int
    chain_continues: bool
    children: list[Relative]
    """Those whose parent it is, and which confirm or supersede it."""
    superseded_by: str | None
    logged: LoggedCapsule = field(repr=False)
    members: list[Relative] = field(repr=False)
    """All that answering links join to it, and the capsule itself."""
    gaps: list[Problem] = field(repr=False)
    """Why there may be more of those."""
    complete: bool = field(repr=False)
    """It is proved that there are no more."""
    related: list[Relative] = field(repr=False)
    """Some that it names, or that name it, by other links."""
    view: View = field(repr=False)
    evidence: Evidence = field(repr=False)
    """As much as it takes to repeat this verification."""


class Removal(NamedTuple):
    """A takedown notice. Its time and reason are the operator's word."""

    entry: int
    time: int
    reason: str


@dataclass(frozen=True)
class TakenDown(Told):
    """Why the capsule that the reader asked about is withheld."""

    takedown: Removal


@dataclass(frozen=True)
class Named(Told):
    """Those of the capsule's signers that the log has registered. Names are the operator's word."""

    producers: list[Producer]


class Ancestry(NamedTuple):
    """How far a walk towards the root of a chain has got."""

    top: LoggedCapsule
    """The furthest capsule that was checked."""
    nearest: tuple[LoggedCapsule, ...] = ()
    checked: int = 0
    latest: int = 0
    """The latest entry that was relied on."""
    broken: bool = False
    unseen: int = 0
    """How many of those that were checked came without their text."""

    @property
    def goes_on(self) -> str | None:
        """The id of the next ancestor, which is still to be checked."""
        return None if self.broken else self.top.parent

    def climb(self, parent: LoggedCapsule | Problem, checks: Checklist) -> "Ancestry":
        """One step up. Positions fall at every step, so a walk always ends."""
        where = (self.goes_on or "")[:12]
        try:
            parent = need(parent, "the parent")
            check_parent(self.top.position, parent.position)
        except Problem as problem:
            checks.problem("chain", problem, f"parent {where}")
            return self._replace(broken=True)
        for _, fault in parent.problems:
            checks.problem("chain", fault, f"ancestor {where}")
        warn_if_hands_changed(self.top, parent, checks)
        nearest = (*self.nearest, parent) if self.checked < NEAREST else self.nearest
        latest = max(self.latest, parent.entries[-1].position)
        unseen = self.unseen + parent.left_out
        return Ancestry(parent, nearest, self.checked + 1, latest, unseen=unseen)


class Examined(NamedTuple):
    """A capsule whose own entries, and whose nearest ancestors, have been checked."""

    view: View
    capsules: Capsules
    subject: LoggedCapsule
    ancestry: Ancestry


async def verify(evidence: Evidence, question: Question) -> Report:
    """The verdict on the capsule that the evidence is about."""
    checks = checklist(question)
    if examined := await examine(evidence, question, checks):
        await conclude(examined, evidence, question, checks)
    return checks.close()


def checklist(question: Question) -> Checklist:
    """What a question about one capsule owes."""
    # A spoilt link comes first, since it is the cause of whatever else is lacking.
    link = ["link"] if question.enclosure else []
    texts = ["texts"] if question.texts is not None else []
    names = *link, "key", "checkpoint", "inclusion", *texts, *CHECKS, "chain"
    return Checklist(*names, question=question)


async def examine(evidence: Evidence, question: Question, checks: Checklist) -> Examined | None:
    """The first half of `verify`. None if the capsule is not shown to be in the log."""
    if isinstance(evidence.subject, str):
        checks.learn(Sought(evidence.subject))
    if isinstance(question.enclosure, Problem):
        checks.problem("link", question.enclosure)
    view = await open_view(evidence, question, checks)
    if view is None:
        return None

    capsules = await check_capsules(view, evidence, question, checks)
    try:
        subject = capsules.find(need(evidence.subject, "its capsule"))
    except Problem as problem:
        checks.problem("inclusion", problem)
        # A witness may know why it is not there.
        await check_vouchers(view, evidence, question, checks, view.checkpoint.size)
        return None
    checks.learn(Found(subject.position))
    _record_checks(subject, view, question, checks)

    ancestry = Ancestry(subject, latest=subject.entries[-1].position)
    while ancestry.checked < NEAREST and (parent_id := ancestry.goes_on):
        parent: LoggedCapsule | Problem
        try:
            parent = capsules.find(parent_id)
        except Problem as problem:
            parent = problem
        ancestry = ancestry.climb(parent, checks)
    return Examined(view, capsules, subject, ancestry)


async def conclude(
    examined: Examined, evidence: Evidence, question: Question, checks: Checklist
) -> None:
    """The second half. A caller who has the log may first climb on, to the chain's root."""
    view, capsules, subject, ancestry = examined
    if question.full_chain and ancestry.goes_on:
        short = f"only the nearest {NEAREST} ancestors are at hand; give the log's address"
        checks.problem("chain", Unproven(short, "evidence_lacks"))
    if subject.links is not None:
        checks.ran("chain", _chain_note(ancestry), "chain_of_entries" if ancestry.unseen else "")
    if capsule := subject.capsule:
        check_disclosures(capsule, question.disclosures, checks)
    needed = ancestry.latest + 1
    vouched = await check_vouchers(view, evidence, question, checks, needed, subject.entries)
    joined = capsules.joined_to(subject)
    _check_trail(joined, examined, checks)
    _check_texts(joined, examined, question, checks)
    evidence = replace(evidence, values=_check_values(joined, evidence, question, checks))
    if not evidence.live:
        await _check_rest(examined, joined, evidence, question, checks)
    if not checks.failed:
        _tell(examined, joined, vouched, evidence, question, checks)


def _record_checks(
    logged: LoggedCapsule, view: View, question: Question, checks: Checklist
) -> None:
    checks.ran("inclusion", f"entry {logged.position:,}, counting from 0")
    ran = {name for entry in logged.entries for name in entry.checks_run}
    for name in ran:
        checks.ran(name, f"it hashes to {logged.capsule_id}" if name == "id" else "")
    if "envelopes" in ran and logged.signers:
        checks.ran("envelopes", f"signed by {counted(len(logged.signers), 'key')}")
    elif "envelopes" in ran and not any(e.statement.envelope_digests for e in logged.entries):
        checks.ran("envelopes", variant="unsigned")
    if question.trust.producers:
        checks.ran("producer")
    if view.producers:
        checks.ran("registered")
    for name, problem in logged.problems:
        checks.problem(name, problem)
    if logged.left_out:
        checks.problem("record", _no_text(logged, "its text"))


def _no_text(logged: LoggedCapsule, what: str) -> Unproven:
    """For a capsule that the story cannot do without."""
    if logged.entries[0].statement.private:
        why = f"the log is private, and {what} is not at hand; ask the sender for a new link"
    else:
        why = f"the file leaves out {what}; give the log's address"
    return Unproven(why, NO_TEXT)


def _no_step(member: LoggedCapsule) -> Unproven:
    return _no_text(member, "the text of a capsule that may be a step of this action")


def _chain_note(ancestry: Ancestry) -> str:
    unseen = f"; the text of {ancestry.unseen:,} was not seen" if ancestry.unseen else ""
    if ancestry.goes_on:
        return f"the nearest {ancestry.checked} ancestors; the chain goes on{unseen}"
    if ancestry.checked:
        return f"{counted(ancestry.checked, 'ancestor')}, to the root{unseen}"
    return "it has none"


def warn_if_hands_changed(child: LoggedCapsule, parent: LoggedCapsule, checks: Checklist) -> None:
    """Anyone may name any capsule as a parent, so a change of hands deserves a look."""
    if child.outline is None or parent.outline is None:
        return
    pair = f"Entry {child.position:,} and its parent, entry {parent.position:,},"
    if (child.signers or parent.signers) and set(child.signers).isdisjoint(parent.signers):
        checks.warn(f"{pair} do not have the same signer.")
    ours, theirs = child.outline.operator, parent.outline.operator
    if ours and theirs and ours != theirs:  # capsule-emit names no operator in an approval.
        checks.warn(f"{pair} name different operators: {quoted(ours)} and {quoted(theirs)}.")


def _check_trail(joined: Joined, examined: Examined, checks: Checklist) -> None:
    """In a log that commits to its index, the whole trail is proved and every member is sound.

    Anyone may log a member, so neither their number nor their signers bear on the verdict.
    """
    proved = examined.capsules.lookups.index is not None
    for gap in joined.gaps:
        if proved and gap.code != "too_many_members":
            checks.problem("trail", gap)
        else:
            checks.warn(f"Some capsules of its trail could not be read: {gap}.")
    if not proved:
        return
    judged = {one.capsule_id for one in (examined.subject, *examined.ancestry.nearest)}
    for member in joined.members:
        for _, problem in () if member.capsule_id in judged else member.faults:
            checks.problem("trail", problem, f"entry {member.position:,}")
        if member.left_out and member is not examined.subject:
            checks.problem("trail", _no_step(member), f"entry {member.position:,}")
    if joined.gaps:
        checks.ran(
            "trail", "it is too long to read here, so how it ended is not told", "long_trail"
        )
    else:
        checks.ran("trail", counted(len(joined.members), "capsule"))


def _check_texts(joined: Joined, examined: Examined, question: Question, checks: Checklist) -> None:
    """A ledger is there to take texts from. A link has no text that the verdict does not cover."""
    at_hand = examined.capsules.by_id
    if (texts := question.texts) is not None:
        for logged in at_hand.values():
            for name, problem in logged.faults:
                if name == "texts":
                    checks.problem(name, problem)
        for part in texts.unread:
            checks.warn(f"A part of your texts was not read: {part}.")
        checks.ran("texts", f"{len(texts.find(at_hand)):,} of {len(texts):,} bear on this capsule")
    if isinstance(enclosure := question.enclosure, Enclosure):
        covered = {one.capsule_id for one in (*joined.members, *examined.ancestry.nearest)}
        for text in enclosure.texts:
            if text.capsule_id not in covered:
                stray = (
                    f"the link carries a capsule, {text.capsule_id[:12]}, that the log does not "
                    "have in this trail. If it is new, try again in a few minutes; otherwise the "
                    "link was changed, so ask the sender for a new link"
                )
                checks.problem("link", Unproven(stray, "unused"))
        checks.ran("link", counted(len(enclosure.texts), "capsule") if enclosure.texts else "")


def _check_values(
    joined: Joined, evidence: Evidence, question: Question, checks: Checklist
) -> Mapping[str, Any]:
    """Those in a file and in a link, against the digests of every member. Returns the true ones."""
    enclosed = question.enclosure.values if isinstance(question.enclosure, Enclosure) else {}
    if not (offered := [*evidence.values.items(), *enclosed.items()]):
        return {}
    capsules = {one.position: capsule for one in joined.members if (capsule := one.capsule)}
    return check_values(offered, capsules, checks)


def _is_complete(
    joined: Joined, capsules: Capsules, vouched: Vouched, policy: Policy | None, checks: Checklist
) -> bool:
    """Whether no later capsule can be joined to these."""
    index = capsules.lookups.index
    if not isinstance(index, ProvedIndex) or joined.gaps:
        return False
    if joined.members[0].position < index.named.unlinked:
        checks.warn("A later capsule was taken down in format 2, and may be of this trail.")
        return False
    # A reader who names witnesses does not take the log's own word for a root.
    if index.named.size and not vouched.cover(index.vouched_by, policy):
        checks.warn("Your witnesses have not yet seen the proof that the trail has no other step.")
        return False
    return True


async def _check_rest(
    examined: Examined, joined: Joined, evidence: Evidence, question: Question, checks: Checklist
) -> None:
    """What a file holds besides the proof of its capsule: each part is checked, or is named."""
    view, capsules, subject, ancestry = examined

    def unread(text: str) -> None:
        checks.problem("evidence", Unproven(text, "unread"))

    for name in evidence.unread:
        unread(f"the member {quoted(name)} is not part of an evidence file, and was not checked")
    if str(evidence.vkey) not in map(str, view.succession.keys):
        unread("the key that the file names is not this log's")
    for position in evidence.entries.keys() - evidence.records.keys():
        with checks.checking("evidence", f"entry {position:,}"):
            proved(view, evidence.entries, position)
    judged = {one.capsule_id for one in (subject, *ancestry.nearest)}
    for other in capsules.by_id.values():
        for _, problem in () if other.capsule_id in judged else other.faults:
            checks.problem("evidence", problem, f"entry {other.position:,}")
    for size in sorted(evidence.consistency.keys() - _receipt_sizes(list(capsules.by_id.values()))):
        unread(f"the proof from size {size:,} belongs to no receipt, and was not checked")
    if isinstance(index := capsules.lookups.index, ProvedIndex) and not joined.gaps:
        for prefix in sorted(index.unread()):
            unread(
                f"its part of the index for {quoted(prefix)} was not needed, and was not checked"
            )
    if evidence.amendments.keys() - _amendments_named(evidence):
        unread("it has an amendment that no later one names, and that was not checked")
    for theirs in evidence.cosigned:
        with checks.checking("evidence", "a witness's checkpoint"):
            await relate(view, theirs, evidence.bridges, question.verify)
            if theirs[1:3] in evidence.bridges and not needs_bridge(view.checkpoint, theirs):
                raise Unproven("its bridge joins nothing, and was not checked", "unread")
    checks.ran("evidence")


def _amendments_named(evidence: Evidence) -> set[bytes]:
    """The leaf hashes of those that an amendment among the proved entries leads to."""
    named = set()
    for entry in evidence.entries.values():
        with suppress(Problem):
            if isinstance(entry, Proved) and (notice := parse_notice(entry.data)):
                chain = amendments_to(notice, evidence) if notice.kind == AMENDMENT else []
                named |= {merkle.leaf_hash(one.data) for one in chain[1:]}
    return named


def _prefixes_of(ids: Iterable[str]) -> set[str]:
    return {one[:depth] for one in ids for depth in range(MAX_DEPTH + 1)}


def _receipt_sizes(capsules: Sequence[LoggedCapsule]) -> set[int]:
    entries = (entry for logged in capsules for entry in logged.entries)
    return {entry.receipt.inclusion.size for entry in entries if entry.receipt}


def _tell(
    examined: Examined,
    joined: Joined,
    vouched: Vouched,
    evidence: Evidence,
    question: Question,
    checks: Checklist,
) -> None:
    """Add what was learnt, now that the verdict is settled."""
    view, capsules, subject, ancestry = examined
    verdict, policy = checks.close().verdict, question.trust.policy

    def judged(logged: LoggedCapsule) -> Relative:
        """It stands on the same key and checkpoint as the subject, and so can fare no better."""
        problems = [problem for _, problem in logged.problems]
        if logged.left_out and logged.capsule_id in joined.ids:
            problems.append(_no_step(logged))
        if parent := capsules.by_id.get(logged.parent or ""):
            try:
                check_parent(logged.position, parent.position)
            except Problem as problem:
                problems.append(problem)
        if not vouched.cover(logged.entries[-1].position, policy):
            problems.append(Unproven("not yet witnessed", "not_witnessed"))
        where = logged.capsule_id, logged.position
        if wrong := [problem for problem in problems if isinstance(problem, Contradiction)]:
            return Relative(*where, "failed", str(wrong[0]), None, logged)
        if problems:
            return Relative(*where, "incomplete", str(problems[0]), _relation(logged), logged)
        return Relative(*where, verdict, "", _relation(logged), logged)

    members, gaps, _ = joined
    naming = capsules.naming(subject.capsule_id)
    children = [(one, kind) for one, kind in naming if answers(kind) and to_parent(kind)]
    for child, _ in children:
        warn_if_hands_changed(child, subject, checks)
    named = [(capsules.by_id.get(target), kind) for target, kind in subject.links or ()]
    related = [one for one, kind in (*named, *naming) if one and not answers(kind)]
    superseding = (
        one
        for one, kind in children
        if kind == "supersedes" and not one.problems and one.position > subject.position
    )

    capsule, first = subject.capsule, subject.entries[0]
    checked = check_capsule(capsule)
    derived = dict(checked.derived)
    if verdict == "verified":
        derived["attestation_mode"] = "anchored"
        if derived["ledger_mode"] == "chained":
            derived["ledger_mode"] = "anchored"
    spans = merkle.inclusion_spans(first.position, view.checkpoint.size)
    path = zip(spans, proved(view, evidence.entries, first.position).path, strict=True)
    facts = CapsuleFacts(
        capsule=capsule,
        relation=_relation(subject),
        logged_at=first.statement.time,
        entries=[entry.position for entry in subject.entries],
        signers=[Signer(key, key in question.trust.producers) for key in subject.signers],
        findings=[f for f in checked.findings if capsule and f is not PARENT_NOT_CHECKED],
        assurance=Assurance(block(capsule, "assurance"), derived) if capsule else None,
        path=[Step(*span, b64(node)) for span, node in path],
        ancestors=list(map(judged, ancestry.nearest)),
        ancestors_checked=ancestry.checked,
        chain_continues=ancestry.goes_on is not None,
        children=[judged(one) for one, _ in children],
        superseded_by=next((one.capsule_id for one in superseding), None),
        logged=subject,
        members=list(map(judged, members)),
        gaps=gaps,
        complete=verdict == "verified" and _is_complete(joined, capsules, vouched, policy, checks),
        related=list(map(judged, related)),
        view=view,
        evidence=_relied_on(
            evidence, view, [subject, *ancestry.nearest, *members], joined.ids, vouched
        ),
    )
    checks.learn(facts)

    if (notice := subject.takedown) and isinstance(notice.body, Takedown) and not capsule:
        checks.learn(TakenDown(Removal(notice.position, notice.time, notice.body.reason)))
    # A key keeps the name that it had when it signed. Its standing is the latest.
    then = {one.key: one for entry in subject.entries for one in entry.producers}
    if now := view.producers.among(subject.signers):
        checks.learn(Named([one._replace(name=then.get(one.key, one).name) for one in now]))


def _relation(logged: LoggedCapsule) -> str | None:
    return logged.outline.link.relation if logged.outline and logged.outline.link else None


def _relied_on(
    evidence: Evidence,
    view: View,
    capsules: Sequence[LoggedCapsule],
    looked_up: list[str],
    vouched: Vouched,
) -> Evidence:
    """The evidence without what failed to arrive, and without records that were only shown.

    It has no text of the reader's but those that the story needs.
    """
    records: dict[int, bytes | Problem] = {}
    for logged in capsules:
        for entry in logged.entries:
            line = entry.line
            if line and entry.supplied and logged.capsule_id not in looked_up:
                line = without_text(line)
            records[entry.position] = line or evidence.records[entry.position]
    needless = evidence.records.keys() - records.keys() - {view.checkpoint.size - 1}
    sizes, index = _receipt_sizes(capsules), evidence.index
    if isinstance(index, IndexProof):
        prefixes = _prefixes_of(looked_up)
        shards = {prefix: one for prefix, one in index.shards.items() if prefix in prefixes}
        children = {prefix: one for prefix, one in index.children.items() if prefix in prefixes}
        index = IndexProof(index.tail, shards, children)
    return replace(
        evidence,
        vkey=str(view.key),
        entries={
            position: entry
            for position, entry in evidence.entries.items()
            if isinstance(entry, Proved) and position not in needless
        },
        records=records,
        index=index,
        consistency={size: proof for size, proof in evidence.consistency.items() if size in sizes},
        cosigned=vouched.cosigned,
        receipts=[receipt.kept for receipt in vouched.receipts],
    )
