"""A trail in plain words. The page, the terminal, the listings and reports all use these."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ..text import quoted
from ..trails.trail import Finding, Human, Mark, Member, State, Trail
from ..verify.capsule import Sought
from ..verify.report import Report
from ..verify.shown_trail import TrailFacts
from .outcome import Outcome, act_of, outcome_in, sentence_of, time_in_words

STATE_LABELS: dict[State, str] = {
    "confirmed": "Confirmed",
    "unconfirmed": "Sent, not confirmed",
    "open": "Open",
    "refused": "Refused",
    "failed": "Failed",
    "reverted": "Reverted",
    "recorded": "Recorded",
    "unknown": "Unknown",
}
STATE_GROUPS: dict[State, str] = {
    "confirmed": "confirmed",
    "unconfirmed": "unconfirmed",
    "open": "waiting",
    "refused": "refused",
    "failed": "error",
    "reverted": "error",
    "recorded": "other",
    "unknown": "other",
}
HUMAN_LABELS: dict[Human, str] = {
    "approved": "A human approved",
    "refused": "A human refused",
    "none": "No human decision",
}
FINDING_LABELS: dict[Finding, str] = {
    "effect_after_refusal": "Ran after a refusal",
    "concurrent_supersedes": "Rival decisions",
    "signer_changed": "Another signer",
    "operator_changed": "Another operator",
}
FINDING_WORDS: dict[Finding, str] = {
    "effect_after_refusal": "The action went ahead after a human had refused it.",
    "concurrent_supersedes": "Two capsules close the same step. Only the earlier one stands.",
    "signer_changed": (
        "A later capsule has none of the first one’s signers. That is normal for an approval "
        "service, but anyone whose capsules the log admits can add to a trail."
    ),
    "operator_changed": "A later capsule names another operator than the first one does.",
}

_NOTES: dict[Mark, str] = {
    "effect_after_refusal": "After a human had refused it.",
    "concurrent_supersedes": "This does not stand: an earlier capsule closed the same step.",
    "signer_changed": "It has none of the first capsule’s signers.",
    "operator_changed": "It names another operator than the first capsule.",
    "decided_too_late": "This does not stand: the effect was already confirmed.",
}
_DECIDED: dict[Human, str] = {
    "approved": "A human approved it",
    "refused": "A human refused it",
    "none": "No human decision is recorded",
}
_ENDED: dict[State, str] = {
    "confirmed": "it went ahead and was confirmed",
    "unconfirmed": "it was sent, with no result confirmed",
    "open": "it is still open",
    "refused": "it was refused",
    "failed": "it was tried and failed",
    "reverted": "it went ahead and was later reverted",
    "recorded": "nothing is recorded as sent",
}
_UNREAD = Outcome("other", "Not shown", "its text is withheld, or was not verified")
_NOT_FINAL = (
    "Checking one capsule proves the steps shown, but not that there are no others. Only a query, "
    "which reads the whole log, can prove that nothing came later."
)


@dataclass(frozen=True)
class Step:
    """A line of a timeline."""

    capsule_id: str
    entry: int
    time: str
    group: str
    label: str
    phrase: str
    notes: list[str]
    here: bool
    """It is the capsule that the reader asked about."""
    verdict: str
    reason: str
    """Why it is not verified, if it is not."""


@dataclass(frozen=True)
class TrailView:
    """What the capsules say, which is not whether they were verified."""

    summary: str
    state: State
    label: str
    group: str
    """Its tone. What ran after a refusal does not get that of a success."""
    human: str
    findings: list[str]
    cannot_tell: list[str]
    steps: list[Step]


def summary_of(trail: Trail) -> str:
    """Two sentences: who set out to do what, then what a human decided and how it ended."""
    opening = trail.opening
    if opening is None:
        return "This capsule is logged, but its text is withheld or could not be read."
    act = _act(trail)
    if trail.state == "unknown":
        ending = "A part of its trail is withheld or was not verified, so how it ended is unknown"
        phrase = outcome_in(opening, act).phrase
    elif len(trail.members) == 1 and not trail.findings:
        phrase, ending = outcome_in(opening, act).phrase, _DECIDED[trail.human]
    else:
        phrase, ending = f"set out to {act}", _ending(trail)
    named = quoted(opening.action_id, 48)
    if named not in phrase:
        phrase = phrase.replace(act, f"{act} ({named})") if act in phrase else f"{phrase} ({named})"
    return f"{sentence_of(opening, phrase)} {ending}."


def _act(trail: Trail) -> str:
    return act_of(trail.effect, trail.opening.action_id if trail.opening else "")


def _ending(trail: Trail) -> str:
    decided, ended = _DECIDED[trail.human], _ENDED[trail.state]
    if trail.state == "refused" and trail.human == "refused":
        if not any(outline.effect_status == "dispatched" for outline in trail.outlines):
            return f"{decided}, and nothing is recorded as sent"
        late = "effect_after_refusal" not in trail.findings
        return f"{decided}, but it had been sent by then" if late else f"{decided}, yet it was sent"
    if "effect_after_refusal" in trail.findings:
        later = ", after an earlier refusal had been ignored" if trail.human == "approved" else ""
        return f"{decided}{later}, {'and' if later else 'yet'} {ended}"
    setback = trail.human == "approved" and trail.state in ("open", "refused", "failed")
    return f"{decided}, {'but' if setback else 'and'} {ended}"


def trail_view(
    trail: Trail, here: str = "", verdicts: Mapping[str, tuple[str, str]] | None = None
) -> TrailView:
    """`verdicts` has the verdict and reason of each member that is not simply verified."""
    marks: dict[str, list[Mark]] = {}
    for capsule_id, mark in trail.marks:
        marks.setdefault(capsule_id, []).append(mark)
    act = _act(trail)

    def step(member: Member) -> Step:
        capsule_id, entry, outline, *_ = member
        own = marks.get(capsule_id, [])
        return Step(
            capsule_id,
            entry,
            time_in_words(outline.timestamp) if outline else "",
            *(outcome_in(outline, act, own_effect="own_effect" in own) if outline else _UNREAD),
            [_NOTES[mark] for mark in own if mark in _NOTES],
            capsule_id == here,
            *(verdicts or {}).get(capsule_id, ("verified", "")),
        )

    return TrailView(
        summary_of(trail),
        trail.state,
        STATE_LABELS[trail.state],
        "error" if "effect_after_refusal" in trail.findings else STATE_GROUPS[trail.state],
        HUMAN_LABELS[trail.human],
        [FINDING_WORDS[finding] for finding in trail.findings],
        _cannot_tell(trail),
        list(map(step, trail.members)),
    )


def permalink_trail(report: Report) -> TrailView | None:
    """The trail of the one capsule that a report is about, unless that capsule has failed."""
    facts, sought = report.learnt(TrailFacts), report.learnt(Sought)
    if facts is None or sought is None or report.verdict == "failed":
        return None
    view = trail_view(facts.trail, sought.capsule_id, facts.verdicts)
    return replace(view, cannot_tell=[*view.cannot_tell, _NOT_FINAL])


def _cannot_tell(trail: Trail) -> list[str]:
    limits = ["What was asked for and what came back are held only as digests."]
    if trail.human != "none":
        limits.insert(0, "A capsule records that a human decided. It does not prove who, or why.")
    return limits
