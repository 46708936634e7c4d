"""Verifying one capsule. A live log and an evidence file go through the same checklist."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from ..capsule.class1 import PARENT_NOT_CHECKED, check_capsule
from ..capsule.findings import Finding, block
from ..log.entry import CHECKS
from ..problems import Problem, Unproven
from ..strictjson import JsonObject
from ..text import b64, counted, is_digest
from ..tlog import merkle
from .disclosures import check_disclosures
from .evidence import Kept
from .logged import Logged, conclude, find
from .notices import Proved
from .question import Question
from .quorum import check_quorum
from .relatives import NEAREST, Ancestry, Relative, check_ancestors, find_children, judge_relative
from .report import NOBODY_SIGNED, Report
from .shown_trail import find_trail
from .source import Source
from .standing import tell_standing
from .view import View, open_view, owed_checks

NO_STORE = "a proof of one capsule is no store; give the capsules themselves"


@dataclass(frozen=True)
class Sought:
    """The capsule that the reader asked about, as far as it is known."""

    capsule_id: str


@dataclass(frozen=True)
class Found:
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
class CapsuleFacts:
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
    superseded_by: str | None
    evidence: Kept = field(repr=False)


async def verify_capsule(
    source: Source,
    target: str | int,
    question: Question,
    check_rest: Callable[[View], Awaitable[None]] | None = None,
) -> Report:
    """`target` is a capsule id or an entry number. `check_rest` sees to what else was given."""
    report = Report(*owed_checks(question.trust, "inclusion", *CHECKS, "chain"))
    if question.disclosures:
        report.owe("disclosure")
    if question.complete:
        report.problem("complete", Unproven(NO_STORE))
    if is_digest(target):
        report.learn(Sought(target))

    view = await open_view(source, question.trust, question.verify, report)
    if view is None:
        return report
    try:
        subject = await find(view, target)
    except Problem as problem:
        report.problem("inclusion", problem)
        await check_quorum(view, view.checkpoint.size)  # A witness may know why it is not there.
        return report
    report.learn(Sought(subject.capsule_id))
    report.learn(Found(subject.position))
    await conclude(view, [subject])
    _record_checks(view, subject)

    limit = None if question.full_chain else NEAREST
    ancestry = await check_ancestors(view, subject, limit, question.progress)
    if capsule := subject.capsule:
        report.ran("chain", _chain_note(ancestry))
        check_disclosures(capsule, question.disclosures, report)
    await check_quorum(
        view, max(subject.entries[-1].position, ancestry.last_position) + 1, subject.entries
    )
    if check_rest:
        await check_rest(view)

    children = await find_children(view, subject)
    if report.verdict != "failed":
        kept = [entry for logged in (subject, *ancestry.nearest) for entry in logged.entries]
        with report.checking("inclusion"):
            notices = await view.notices.evidence(kept)
            report.learn(_facts(view, subject, capsule, ancestry, children, notices))
        tell_standing(view, subject.entries)
        report.learn(await find_trail(view, subject, ancestry.nearest))
    return report


def _record_checks(view: View, logged: Logged) -> None:
    report, signers = view.report, logged.signers
    notes = {
        "id": f"it hashes to {logged.capsule_id}",
        "envelopes": f"signed by {counted(len(signers), 'key')}" if signers else "",
    }
    report.ran("inclusion", f"entry {logged.position:,}, counting from 0")
    for entry in logged.entries:
        for name in entry.checks_run:
            report.ran(name, notes.get(name, ""))
    if not any(entry.statement.envelope_digests for entry in logged.entries):
        report.owe("envelopes").heading = NOBODY_SIGNED
    if view.trust.producers:
        report.ran("producer")
    if view.notices.producers:
        report.ran("registered")
    for name, problem in logged.problems:
        report.problem(name, problem)


def _chain_note(ancestry: Ancestry) -> str:
    if ancestry.continues:
        return f"the nearest {ancestry.count} ancestors; the chain goes on"
    return (
        f"{counted(ancestry.count, 'ancestor')}, to the root" if ancestry.count else "it has none"
    )


def _facts(
    view: View,
    subject: Logged,
    capsule: JsonObject | None,
    ancestry: Ancestry,
    children: list[Logged],
    notices: list[Proved],
) -> CapsuleFacts:
    first, verdict, checked = subject.entries[0], view.report.verdict, check_capsule(capsule)
    if verdict == "verified":
        checked.derived["attestation_mode"] = "anchored"
        if checked.derived["ledger_mode"] == "chained":
            checked.derived["ledger_mode"] = "anchored"
    superseding = (
        child.capsule_id
        for child in children
        if child.link and child.link.relation == "supersedes" and not child.problems
    )
    spans = merkle.inclusion_spans(first.position, view.checkpoint.size)
    path = zip(spans, subject.inclusion_proofs[first.position], strict=True)
    return CapsuleFacts(
        capsule=capsule,
        relation=subject.link.relation if subject.link else None,
        logged_at=first.statement.time,
        entries=[entry.position for entry in subject.entries],
        signers=[Signer(key, key in view.trust.producers) for key in subject.signers],
        findings=[f for f in checked.findings if capsule and f is not PARENT_NOT_CHECKED],
        assurance=Assurance(block(capsule, "assurance"), checked.derived) if capsule else None,
        path=[Step(*span, b64(node)) for span, node in path],
        ancestors=[judge_relative(view, one, verdict) for one in ancestry.nearest],
        ancestors_checked=ancestry.count,
        chain_continues=ancestry.continues,
        children=[judge_relative(view, one, verdict) for one in children],
        superseded_by=next(superseding, None),
        evidence=Kept(
            view.key,
            view.checkpoint,
            [subject, *ancestry.nearest],
            view.bridges,
            view.registrations,
            notices=notices,
        ),
    )
