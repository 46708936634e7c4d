"""Verifying one capsule. A live log and an evidence file go through the same checklist."""

from collections.abc import Sequence
from typing import Any

from ..capsule.class1 import derive_assurance
from ..capsule.disclosure import Disclosure, check_disclosures
from ..capsule.findings import block
from ..log.entry import CHECKS
from ..ports import Progress, Verify, quiet
from ..problems import Problem
from ..text import b64, counted
from ..tlog import merkle
from . import relatives
from .evidence import write_evidence
from .logged import Logged, conclude, find
from .quorum import check_quorum, is_witnessed
from .report import Report
from .source import Source
from .trust import Trust
from .view import View, open_view, owed_checks


async def verify_capsule(
    source: Source,
    target: str | int,
    trust: Trust,
    verify: Verify,
    *,
    full_chain: bool = False,
    disclosures: Sequence[Disclosure] = (),
    progress: Progress = quiet,
) -> Report:
    """`target` is a capsule id or an entry number."""
    report = Report(*owed_checks(trust, "inclusion", *CHECKS, "chain"))
    if disclosures:
        report.owe("disclosure")
    if isinstance(target, str):
        report.facts["capsule_id"] = target

    view = await open_view(source, trust, verify, report)
    if view is None:
        return report
    try:
        subject = await find(view, target)
    except Problem as problem:
        report.problem("inclusion", problem)
        await check_quorum(view, view.checkpoint.size)  # A witness may know why it is not there.
        return report
    await conclude(view, [subject])
    record_checks(view, subject)

    if subject.link and subject.entries[0].capsule:
        await source.anticipate(subject.position, relatives.NEAREST)
    ancestry = await relatives.check_ancestors(
        view, subject, None if full_chain else relatives.NEAREST, progress
    )
    if subject.capsule:
        report.ran("chain", _chain_note(ancestry))
        check_disclosures(subject.capsule, disclosures, report)
    await check_quorum(view, max(subject.entries[-1].position, ancestry.last_position) + 1)

    children = await relatives.find_children(view, subject)
    _state_facts(view, subject, ancestry, children)
    return report


def record_checks(view: View, logged: Logged, where: str = "") -> None:
    """Carry the outcome for a concluded capsule into the report."""
    report, signers = view.report, logged.signers
    notes = {
        "id": f"it hashes to {logged.capsule_id}",
        "envelopes": f"signed by {counted(len(signers), 'key')}"
        if signers
        else "none is listed for it",
    }
    report.ran("inclusion", "" if where else f"entry {logged.position:,}, counting from 0")
    for entry in logged.entries:
        for name in entry.checks_run:
            report.ran(name, "" if where else notes.get(name, ""))
    if view.trust.producers:
        report.ran("producer")
    for name, problem in logged.problems:
        report.problem(name, problem, where)


def _chain_note(ancestry: relatives.Ancestry) -> str:
    if ancestry.continues:
        return f"the nearest {ancestry.count} ancestors; the chain goes on"
    return (
        f"{counted(ancestry.count, 'ancestor')}, to the root" if ancestry.count else "it has none"
    )


def _state_facts(
    view: View, subject: Logged, ancestry: relatives.Ancestry, children: list[Logged]
) -> None:
    report, first, capsule = view.report, subject.entries[0], subject.capsule
    verdict = report.verdict
    report.facts |= {"capsule_id": subject.capsule_id, "entry": subject.position}
    if verdict == "failed":
        return

    def summary(logged: Logged) -> dict[str, Any]:
        line = relatives.summary(logged)
        if line["verdict"] == "verified" and not is_witnessed(view, logged.entries[-1].position):
            return line | {"verdict": "incomplete", "reason": "not yet witnessed"}
        # A relative stands on the same key and checkpoint, so it is never better than the subject.
        return line | {"verdict": verdict} if line["verdict"] == "verified" else line

    superseding = [
        child.capsule_id
        for child in children
        if child.link and child.link.relation == "supersedes" and not child.problems
    ]
    spans = merkle.inclusion_spans(first.position, view.checkpoint.size)
    report.facts |= {
        "capsule": capsule,
        "relation": subject.link and subject.link.relation,
        "logged_at": first.statement.time,
        "entries": [entry.position for entry in subject.entries],
        "signers": [
            {"key": key.hex(), "accepted": key in view.trust.producers} for key in subject.signers
        ],
        "findings": [finding._asdict() for finding in first.findings],
        "assurance": capsule and _assurance(capsule, anchored=verdict == "verified"),
        "path": [
            {"start": start, "end": end, "hash": b64(node)}
            for (start, end), node in zip(
                spans, subject.inclusion_proofs[first.position], strict=True
            )
        ],
        "ancestors": list(map(summary, ancestry.nearest)),
        "ancestors_checked": ancestry.count,
        "chain_continues": ancestry.continues,
        "children": list(map(summary, children)),
        "superseded_by": superseding[0] if superseding else None,
    }
    report.evidence = write_evidence(view, subject, ancestry.nearest)


def _assurance(capsule: dict[str, Any], *, anchored: bool) -> dict[str, Any]:
    derived = derive_assurance(capsule)
    if anchored:
        derived["attestation_mode"] = "anchored"
        if derived["ledger_mode"] == "chained":
            derived["ledger_mode"] = "anchored"
    return {"claimed": block(capsule, "assurance"), "derived": derived}
