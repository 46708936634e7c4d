"""A permalink in small, for a frame in the operator's own application."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..ask import TrailFacts
from ..kernel.capsule import CapsuleFacts, Sought
from ..kernel.report import Report, Verdict
from ..trails.trail import Finding, Human, State
from .meaning import why_not_verified
from .trail_words import FINDING_LABELS, STATE_LABELS, group_of


@dataclass(frozen=True)
class Posted:
    """What the page around the badge is told. No capsule's text or value is in it."""

    verdict: Verdict
    code: str
    capsule_id: str | None
    log: str | None
    key: str | None
    """The key or policy that was used. Whoever made the link chose it, so the page must compare."""
    outcome: State = "unknown"
    human: Human = "none"
    findings: Sequence[Finding] = ()
    complete: bool = False


@dataclass(frozen=True)
class Badge:
    """There is no room to qualify an outcome, so it is told only under `verified`."""

    posted: Posted
    cautions: list[str]
    outcome: str = ""
    group: str = ""


def badge_of(report: Report, key: str | None) -> Badge:
    """For a report on one capsule."""
    sought = report.learnt(Sought)
    checked = (
        report.verdict,
        report.cause.code if report.cause else "",
        sought.capsule_id if sought else None,
        report.log.origin if report.log else None,
        key,
    )
    told, facts = report.learnt(TrailFacts), report.learnt(CapsuleFacts)
    if not (report.verdict == "verified" and told and facts):
        return Badge(Posted(*checked), [why_not_verified(report)])
    trail = told.trail
    cautions = [f"{FINDING_LABELS[finding]}." for finding in trail.findings]
    if not facts.signers:
        cautions.append("Nobody signed it.")
    if not facts.complete:
        cautions.append("A later step is not ruled out.")
    return Badge(
        Posted(*checked, trail.state, trail.human, trail.findings, facts.complete),
        [" ".join(cautions)] if cautions else [],
        STATE_LABELS[trail.state],
        "other" if trail.findings and group_of(trail) == "confirmed" else group_of(trail),
    )
