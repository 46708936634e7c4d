"""A trail in plain words. The page, the terminal, the listings and reports all use these."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from ..ask import TrailFacts
from ..capsule.links import to_parent
from ..capsule.outline import Outline
from ..capsule.times import minute_of
from ..kernel.capsule import CapsuleFacts
from ..kernel.report import Report
from ..kernel.supplied import ValueFacts
from ..kernel.view import AsOf
from ..text import quoted
from ..trails.graph import by_human, decision_of
from ..trails.trail import Finding, Human, Mark, Member, State, Trail
from .outcome import Outcome, act_of, outcome_in, sentence_of, time_in_words
from .values import ValueView, value_views

STATE_LABELS: dict[State, str] = {
    "confirmed": "Confirmed",
    "unconfirmed": "Sent, not confirmed",
    "pending": "Pending",
    "open": "Open",
    "refused": "Refused",
    "failed": "Failed",
    "reverted": "Reverted",
    "recorded": "Recorded",
    "unsettled": "Unsettled",
    "unknown": "Unknown",
}
STATE_GROUPS: dict[State, str] = {
    "confirmed": "confirmed",
    "unconfirmed": "unconfirmed",
    "pending": "unconfirmed",
    "open": "waiting",
    "refused": "refused",
    "failed": "error",
    "reverted": "error",
    "recorded": "other",
    "unsettled": "error",
    "unknown": "other",
}
HUMAN_LABELS: dict[Human, str] = {
    "approved": "A human approved",
    "refused": "A human refused",
    "none": "No human decision stands",
}
FINDING_LABELS: dict[Finding, str] = {
    "effect_after_refusal": "Ran after a refusal",
    "after_other_refusal": "Followed a refusal of something else",
    "approved_other_input": "Ran on an input that was not approved",
    "after_other_approval": "Followed an approval of something else",
    "concurrent_supersedes": "Rival decisions",
    "signer_changed": "Another signer",
    "operator_changed": "Another operator",
}
CLAIM = "Another key’s claim"

_FINDINGS: dict[Finding, str] = {
    "effect_after_refusal": "The action went ahead after a human had refused it.",
    "after_other_refusal": (
        "It followed a human’s refusal to {other}. The records cannot tell whether to {act} was "
        "that same action under another name."
    ),
    "approved_other_input": "What ran is not what the human approved: their digests differ.",
    "after_other_approval": "A human’s approval was to {other}, which is not to {act}.",
    "concurrent_supersedes": "Two capsules close the same step. Only one of them can stand.",
    "signer_changed": (
        "A capsule in this trail is signed by a key that did not start it, and that is not "
        "registered for its agent."
    ),
    "operator_changed": "A later capsule names another operator than the first one does.",
}
_ALARM_CLAIMED = "If that key is right, the action went ahead after a human had refused it."
_NOTES: dict[Mark, str] = {
    "unrecognised": "This is only the claim of its signer, who did not start the action.",
    "effect_after_refusal": "After a human had refused it.",
    "approved_other_input": "Its input is not the one that was approved.",
    "lost": "This does not stand: an earlier capsule closed the same step.",
    "afterwards": "Nothing shows that this decision came before the action ran.",
    "operator_changed": "It names another operator than the first capsule.",
    "answers_absent": "It responds to a capsule that was not found, and that may say more.",
}
_REGISTER = (
    "If this key may speak for the agent, the log’s operator can register it: "
    "capsulelog producers add SITE {}, with --agent for each agent that it may speak for."
)
_ENDED: dict[State, str] = {
    "confirmed": "it went ahead and was confirmed",
    "unconfirmed": "it was sent, with no result confirmed",
    "pending": "nothing says that it ran",
    "open": "it is waiting for a decision",
    "refused": "it was refused",
    "failed": "it was tried and failed",
    "reverted": "it went ahead and was later reverted",
    "recorded": "nothing is recorded as sent",
}
_WAITS = {"blocked": "a rule blocked it", "hitl_dispatched": "it is waiting for a human"}
_NO_DECISION = "No human decision is recorded"
_SEVERITY: tuple[Human, ...] = ("refused", "approved")
_SIGNERS_SHOWN = 3
_NOBODY: Mapping[str, str] = MappingProxyType({})
_UNREAD = Outcome("other", "Not shown", "its text is private, withheld or not verified")
_ONLY_DIGESTS = "What was asked for and what came back are held only as digests."
_OTHER_DIGESTS = "The sender chose which values to show. Any others are held only as digests."
_NOT_FINAL = (
    "It is not proved here that these steps are all there are. A query, which reads the whole log, "
    "can prove that nothing came later."
)


class Step(NamedTuple):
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
    signed: str
    """Who signed it, by the names that the log gives them."""
    asides: list[str]
    """What is worth knowing, and is no warning."""


class Related(NamedTuple):
    """A record outside the trail that is linked to the one in question."""

    capsule_id: str
    entry: int
    how: str
    """How it stands to that record, to follow "Entry 7"."""
    says: str


class TrailView(NamedTuple):
    """What the capsules say, which is not whether they were verified."""

    summary: str
    state: State
    label: str
    group: str
    human: str
    findings: list[str]
    cannot_tell: list[str]
    steps: list[Step]
    related: Sequence[Related] = ()
    as_of: str = ""
    """If it is proved that nothing came later, a sentence that says so."""
    values: Sequence[ValueView] = ()
    """Raw values that came with the link or the file, each checked against its digest."""


def summary_of(trail: Trail, names: Mapping[str, str] = _NOBODY) -> str:
    """Who set out to do what, what a human decided and how it ended, and what others claim."""
    opening = trail.opening
    if opening is None:
        return "This capsule is logged, but its text is private, is withheld or could not be read."
    act = _act(trail)
    if trail.state == "unknown":
        cut_short = not trail.whole and all(one.outline for one in trail.members)
        why = "out of reach here" if cut_short else "private, withheld or was not verified"
        ending = f"A part of its trail is {why}, so how it ended is unknown"
        phrase = outcome_in(opening, act).phrase
    elif len(trail.members) == 1 and not trail.findings:
        phrase, ending = outcome_in(opening, act).phrase, _decided(trail, names) or _NO_DECISION
    else:
        phrase, ending = f"set out to {act}", _ending(trail, names) + _claims(trail, names)
    named = quoted(opening.action_id, 48)
    if named not in phrase:
        phrase = phrase.replace(act, f"{act} ({named})") if act in phrase else f"{phrase} ({named})"
    return f"{sentence_of(opening, phrase)} {ending}."


def _act(trail: Trail) -> str:
    return act_of(trail.effect, trail.opening.action_id if trail.opening else "")


def _decisions(members: Iterable[Member]) -> list[Human]:
    """What humans decided in these capsules, each kind once and a refusal first."""
    said = {decision_of(one.outline) for one in members if one.outline and by_human(one.outline)}
    return [decision for decision in _SEVERITY if decision in said]


def _own(trail: Trail, mark: Mark) -> list[Member]:
    """The recognised steps that have a mark."""
    claims = {one.capsule_id for one in trail.marked("unrecognised")}
    return [one for one in trail.marked(mark) if one.capsule_id not in claims]


def _has_lapsed(trail: Trail) -> bool:
    standing = trail.marked("stands") if trail.human == "refused" else []
    return bool(standing) and all(one.outline and one.outline.lapsed for one in standing)


def _decided(trail: Trail, names: Mapping[str, str]) -> str:
    """The human decision that stands, or nothing."""
    if trail.human == "none":
        return ""
    if _has_lapsed(trail):
        return "A human answered only after the hold had lapsed"
    what = "a different input" if trail.marked("approved_other_input") else "it"
    decided = f"approved {what}" if trail.human == "approved" else "refused it"
    deciders = trail.marked("stands")
    others = {one.capsule_id for one in trail.marked("signer_changed")}
    if not (allowed := [one for one in deciders if one.capsule_id not in others]):
        return f"A human {decided}, says another key"
    desks = [names.get(key) for key in allowed[-1].signers if key not in trail.root.signers]
    where = f" at {quoted(desks[0])}" if desks and desks[0] else ""
    return f"A human{where} {decided}"


def _ended(trail: Trail, state: State) -> str:
    if state == "open" and trail.waiting and trail.waiting.outline:
        return _WAITS.get(trail.waiting.outline.verdict_class, _ENDED[state])
    return _ENDED[state]


def _ending(trail: Trail, names: Mapping[str, str]) -> str:
    """What the recognised members say."""
    state, decided = trail.readings[0], _decided(trail, names)
    ended = _ended(trail, state)
    late = [f"A human {one} it only afterwards" for one in _decisions(_own(trail, "afterwards"))]
    if not decided:
        return _undecided(trail, ended, late)
    defied = bool(_own(trail, "effect_after_refusal"))
    if trail.human == "refused" and state == "refused":
        reviews = trail.marked("review") + trail.marked("unrecognised")
        sent = (one.outline and one.outline.effect_status == "dispatched" for one in trail.steps
                if one not in reviews)  # fmt: skip
        if not any(sent):
            return f"{decided}, and nothing is recorded as sent"
        return (
            f"{decided}, yet it was sent" if defied else f"{decided}, but it had been sent by then"
        )
    if trail.human == "refused":
        joint = "yet" if defied else "but now" if state == "open" else "and"
    elif defied:
        decided, joint = f"{decided}, after an earlier refusal had been ignored", "and"
    elif trail.marked("approved_other_input"):
        joint = "yet"
    else:
        joint = "but" if state in ("open", "refused", "failed", "pending") else "and"
    cancelled = trail.human == "approved" and "refused" in _decisions(_own(trail, "afterwards"))
    return ". ".join([f"{decided}, {joint} {ended}", *late[:cancelled]])


def _undecided(trail: Trail, ended: str, late: list[str]) -> str:
    """No human decision stands. That is not to say that there is none."""
    other = act_of(trail.other_effect, "")
    if "after_other_refusal" in trail.findings:
        return ". ".join([f"A human had refused to let it {other}. After that {ended}", *late])
    if "after_other_approval" in trail.findings:
        return ". ".join([f"A human had allowed it to {other}. After that {ended}", *late])
    lost = _decisions(_own(trail, "lost"))
    late += [f"A human {one} it, but an earlier capsule had closed that step" for one in lost]
    if late or _decisions(trail.members) or trail.marked("answers_absent"):
        return ". ".join([ended[0].upper() + ended[1:], *late])
    return f"{_NO_DECISION}, and {ended}"


def _claims(trail: Trail, names: Mapping[str, str]) -> str:
    """A further sentence, if keys that are not recognised say something that matters."""
    strangers = trail.marked("unrecognised")
    claims = [f"a human {decision} it" for decision in _decisions(strangers)]
    ran = any(one.outline and one.outline.effect_status for one in strangers)
    if trail.state == "unsettled" and (ran or not claims):
        claims.append(_ENDED[trail.readings[1]])
    if not claims:
        return ""
    keys = list(dict.fromkeys(key for one in strangers for key in one.signers or [""]))
    if len(keys) > 1:
        who = "Other keys claim"
    elif keys[0]:
        who = f"Another key, {_key_name(keys[0], names)}, claims"
    else:
        who = "An unsigned record claims"
    return f". {who} that {' and that '.join(claims)}"


def _key_name(key: str, names: Mapping[str, str]) -> str:
    return f"{quoted(names[key])} ({key[:12]})" if names.get(key) else key[:12]


def finding_words(trail: Trail) -> list[str]:
    """A sentence or two for each finding."""
    words = dict(_FINDINGS)
    alarm_is_own = trail.human == "refused" and _own(trail, "effect_after_refusal")
    if _has_lapsed(trail):
        words["effect_after_refusal"] = "The action went ahead after its hold had lapsed."
    elif trail.marked("unrecognised") and not alarm_is_own:
        words["effect_after_refusal"] = _ALARM_CLAIMED
    acts = {"act": _act(trail), "other": act_of(trail.other_effect, "")}
    return [words[finding].format_map(acts) for finding in trail.findings]


def _human_label(trail: Trail) -> str:
    if _has_lapsed(trail):
        return "A human answered too late"
    if trail.human == "none" and (late := _decisions(_own(trail, "afterwards"))):
        return f"A human {late[0]} afterwards"
    if trail.human == "none" and trail.state == "unknown":
        return "Whether a human decided is not known"
    return HUMAN_LABELS[trail.human]


def group_of(trail: Trail) -> str:
    """Its tone. What ran after a refusal does not get that of a success."""
    return "error" if "effect_after_refusal" in trail.findings else STATE_GROUPS[trail.state]


def trail_view(
    trail: Trail,
    here: str = "",
    verdicts: Mapping[str, tuple[str, str]] | None = None,
    names: Mapping[str, str] = _NOBODY,
) -> TrailView:
    """`verdicts` has the verdict and reason of each member that is not simply verified.

    `names` are those that the log gives its producers, by their keys in hex.
    """
    marks: dict[str, list[Mark]] = {}
    for capsule_id, mark in trail.marks:
        marks.setdefault(capsule_id, []).append(mark)
    act, lapsed = _act(trail), _has_lapsed(trail)
    advised: set[str] = set()

    def step(member: Member) -> Step:
        capsule_id, entry, outline, *_ = member
        own = marks.get(capsule_id, [])
        if lapsed:
            own = [mark for mark in own if mark != "effect_after_refusal"]
        notes = [_NOTES[mark] for mark in own if mark in _NOTES]
        asides = []
        if outline and outline.approver_name:
            asides.append(f"It claims the authority of {quoted(outline.approver_name)}.")
        if "signer_changed" in own and member.signers and member.signers[0] not in advised:
            advised.add(member.signers[0])
            asides.append(_REGISTER.format(member.signers[0]))
        signers = " and ".join(_key_name(key, names) for key in member.signers[:_SIGNERS_SHOWN])
        more = " and others" if len(member.signers) > _SIGNERS_SHOWN else ""
        return Step(
            capsule_id,
            entry,
            time_in_words(outline.timestamp) if outline else "",
            *(_outcome(outline, act, own) if outline else _UNREAD),
            notes,
            capsule_id == here,
            *(verdicts or {}).get(capsule_id, ("verified", "")),
            f"Signed by {signers}{more}" if signers else "Unsigned" if outline else "",
            asides,
        )

    return TrailView(
        summary_of(trail, names),
        trail.state,
        STATE_LABELS[trail.state],
        group_of(trail),
        _human_label(trail),
        finding_words(trail),
        _cannot_tell(trail),
        list(map(step, trail.steps)),
    )


def _outcome(outline: Outline, act: str, marks: list[Mark]) -> Outcome:
    """A step names its own effect. One that has none is about the trail's."""
    review = "review" in marks
    said = outcome_in(outline, "" if outline.effect_type and not review else act, own_effect=review)
    if "unrecognised" in marks:  # A stranger's confirmation must not look like a success.
        return Outcome("other", f"Claimed: {said.label.lower()}", said.phrase)
    return said


def permalink_trail(report: Report) -> TrailView | None:
    """The trail of the one capsule that a report is about, unless that capsule has failed."""
    facts, capsule = report.learnt(TrailFacts), report.learnt(CapsuleFacts)
    if facts is None or capsule is None or report.verdict == "failed":
        return None
    names = {key.hex(): one.name for key, one in capsule.view.producers.listed.items()}
    view = trail_view(facts.trail, capsule.logged.capsule_id, facts.verdicts, names)
    if values := value_views(facts.trail, report.learnt(ValueFacts) or ValueFacts([])):
        limits = [_OTHER_DIGESTS if one == _ONLY_DIGESTS else one for one in view.cannot_tell]
        view = view._replace(values=values, cannot_tell=limits)
    related = [
        Related(
            other.root.capsule_id,
            other.root.entry,
            "starts another trail that this record is in",
            summary_of(other, names),
        )
        for other in facts.other_trails
    ]
    related += _neighbours(capsule, [facts.trail, *facts.other_trails])
    if capsule.complete and (moment := report.learnt(AsOf)):
        entry, time = moment.as_of
        later = f"Nothing later, as of the log's entry {entry:,}, made at {minute_of(time)}."
        return view._replace(related=related, as_of=later)
    return view._replace(cannot_tell=[*view.cannot_tell, _NOT_FINAL], related=related)


def _neighbours(facts: CapsuleFacts, trails: list[Trail]) -> Iterator[Related]:
    """The capsules that it links to, or that link to it, and that are of other actions."""
    subject, named = facts.logged.capsule_id, dict(facts.logged.links or ())
    told = {member.capsule_id for trail in trails for member in trail.members}
    others = {one.capsule_id: one for one in (*facts.members, *facts.related)}
    for one in sorted(others.values(), key=lambda one: one.entry):
        naming = dict(one.logged.links or ()).get(subject)
        if one.capsule_id in told or not (kind := named.get(one.capsule_id) or naming):
            continue
        if naming:
            how = "follows this record" if to_parent(kind) else "cites this record"
        else:
            how = "comes before this record" if to_parent(kind) else "is cited by this record"
        if (outline := one.logged.outline) and not one.reason:
            says = f"It says that the agent {outcome_in(outline).phrase}."
        elif one.logged.left_out:
            says = "Its text is not shown."
        else:
            says = f"It is not shown: {one.reason or 'its text is withheld'}."
        yield Related(one.capsule_id, one.entry, how, says)


def _cannot_tell(trail: Trail) -> list[str]:
    limits = [_ONLY_DIGESTS]
    if trail.human != "none":
        limits.insert(0, "A capsule records that a human decided. It does not prove who, or why.")
    return limits
