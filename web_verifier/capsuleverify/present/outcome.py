"""What one capsule says happened, as a label and a phrase."""

from functools import lru_cache
from typing import NamedTuple

from ..capsule.outline import Outline
from ..capsule.times import instant_of
from ..text import quoted
from ..trails.graph import by_human, decision_of, is_review

_ACTS = {
    "write_order": "place an order",
    "send_payment": "send a payment",
    "inference_completion": "run a model",
}


class Outcome(NamedTuple):
    """The phrase follows the words "the agent"."""

    group: str
    """`confirmed`, `unconfirmed`, `refused`, `waiting`, `error` or `other`."""
    label: str
    phrase: str


_BY_VERDICT = {
    "blocked": ("refused", "Blocked", "was stopped by a rule before it could {}"),
    "denied": ("refused", "Refused", "was refused permission to {}"),
    "expired": ("refused", "Expired", "did not {}, because the time for a decision ran out"),
    "hitl_dispatched": ("waiting", "Sent to a human", "asked a human whether it may {}"),
    "needs_decision": ("waiting", "Needs a decision", "needed a decision before it could {}"),
    "deferred": ("waiting", "Deferred", "was told to wait for a decision on whether to {}"),
    "escalated": ("waiting", "Escalated", "referred to a higher authority whether it may {}"),
    "engine_failure": ("error", "Not evaluated", "did not {}, because its checks could not run"),
    "errored": ("error", "Error", "tried to {} and met an error; the result is unknown"),
    "timeout": ("error", "Timed out", "ran out of time while about to {} or doing so"),
    "resolved": ("other", "Closed", "recorded that a request to {} was closed"),
    "epoch_boundary": ("other", "New epoch", "recorded a change in how it is set up"),
}
_CLOSING = ("denied", "resolved")
_BY_EFFECT = {
    "confirmed": ("confirmed", "Confirmed", "went ahead to {} and recorded a confirmed result"),
    "dispatched": (
        "unconfirmed", "Sent, not confirmed", "sent a request to {}; the result is not confirmed",
    ),
    "failed": ("error", "Failed", "tried to {}, and the attempt failed"),
    "reverted": ("error", "Reverted", "went ahead to {}, and that was later reverted"),
    "planned": ("other", "Planned", "planned to {}"),
    "": ("other", "Recorded", "recorded a step to {}, with no outside effect"),
}  # fmt: skip
_BY_HUMAN = {
    "approved": ("other", "Approved", "was given a human’s approval to {}"),
    "refused": ("refused", "Refused", "was told by a human not to {}"),
}
_LAPSED = ("refused", "Refused", "could not {}, because a human answered after the hold lapsed")

_ALL = (*_BY_VERDICT.values(), *_BY_EFFECT.values(), *_BY_HUMAN.values())
LABELS = sorted({label for _, label, _ in _ALL})


def act_of(effect_type: str, action_id: str) -> str:
    """What the agent meant to do, to follow the word "to"."""
    return _ACTS.get(effect_type) or f"carry out {quoted(effect_type or action_id, 48)}"


def outcome_in(outline: Outline, act: str = "", *, own_effect: bool = False) -> Outcome:
    """A trail may know the `act` better, and that the effect is an approval's own."""
    verdict, status, decision = outline.verdict_class, outline.effect_status, decision_of(outline)
    if is_review(outline):
        own_effect, act = True, act or "go ahead"
    only_decides = own_effect or (
        status in ("", "planned") and (verdict not in _BY_VERDICT or verdict in _CLOSING)
    )
    if decision == "refused" and by_human(outline) and status in ("", "planned"):
        found = _LAPSED if outline.lapsed else _BY_HUMAN[decision]
    elif only_decides and decision != "none" and by_human(outline):
        found = _BY_HUMAN[decision]
    elif only_decides and decision == "refused":
        found = _BY_VERDICT["denied"]
    else:
        found = _BY_VERDICT.get(verdict) or _BY_EFFECT[status]
    group, label, phrase = found
    act = act or act_of(outline.effect_type, outline.action_id)
    return Outcome(group, label, phrase.replace("{}", act))


@lru_cache(maxsize=32)  # The rows of some capsules ask, and then their pages.
def time_in_words(timestamp: str) -> str:
    """A producer's time in UTC, to the minute. Text that is not a time is quoted."""
    instant = instant_of(timestamp)
    return f"{instant.isoformat(' ')[:16]} UTC" if instant else quoted(timestamp, 40)


def sentence_of(outline: Outline, phrase: str) -> str:
    """When, which agent and for whom, before a phrase."""
    agent, operator = quoted(outline.developer, 60), quoted(outline.operator, 60)
    when = time_in_words(outline.timestamp)
    return f"On {when} the agent {agent}, acting for {operator}, {phrase}."
