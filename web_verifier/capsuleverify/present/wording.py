"""What a capsule says, in one honest sentence. Pages, listings and the terminal all use this."""

import re
from typing import Any, NamedTuple

from ..capsule.findings import block
from ..capsule.provenance import is_backfilled
from ..text import is_digest, quoted

_ACTS = {
    "write_order": "place an order",
    "send_payment": "send a payment",
    "inference_completion": "run a model",
}
_TIME = re.compile(r"([0-9]{4}-[0-9]{2}-[0-9]{2})T([0-9]{2}:[0-9]{2}):[0-9]{2}(?:\.[0-9]+)?Z")


class Outcome(NamedTuple):
    group: str
    """`confirmed`, `unconfirmed`, `refused`, `waiting`, `error` or `other`."""
    label: str
    phrase: str


_BY_VERDICT = {
    "blocked": ("refused", "Blocked", "was stopped by a rule before it could {}"),
    "denied": ("refused", "Denied", "was refused permission to {}"),
    "expired": ("refused", "Expired", "did not {}, because the time for a decision ran out"),
    "hitl_dispatched": ("waiting", "Sent to a human", "asked a human whether it may {}"),
    "needs_decision": ("waiting", "Needs a decision", "needed a decision before it could {}"),
    "deferred": ("waiting", "Deferred", "was told to wait for a decision on whether to {}"),
    "escalated": ("waiting", "Escalated", "referred to a higher authority whether it may {}"),
    "engine_failure": ("error", "Not evaluated", "did not {}, because its checks could not run"),
    "errored": ("error", "Error", "tried to {} and met an error; the result is unknown"),
    "timeout": ("error", "Timed out", "ran out of time while about to {} or doing so"),
    "resolved": ("other", "Closed", "closed a request to {} without acting on it"),
    "epoch_boundary": ("other", "New epoch", "recorded a change in how it is set up"),
}
_BY_EFFECT = {
    "confirmed": ("confirmed", "Confirmed", "went ahead to {} and recorded a confirmed result"),
    "failed": ("error", "Failed", "tried to {}, and the attempt failed"),
    "reverted": ("error", "Reverted", "went ahead to {}, and that was later reverted"),
    "planned": ("other", "Planned", "planned to {}; nothing was sent"),
}
_SENT = ("unconfirmed", "Sent, not confirmed", "sent a request to {}; the result is not confirmed")
_REJECTED = ("refused", "Rejected", _BY_VERDICT["denied"][2])
_NO_EFFECT = ("other", "Recorded", "recorded a step to {}, with no outside effect")

_ALL = (*_BY_VERDICT.values(), *_BY_EFFECT.values(), _SENT, _REJECTED, _NO_EFFECT)
LABELS = sorted(label for _, label, _ in _ALL)


def outcome_of(capsule: dict[str, Any]) -> Outcome:
    effect, disposition = block(capsule, "effect"), block(capsule, "disposition")
    kind, status = effect.get("type"), str(effect.get("status"))
    act = _ACTS.get(str(kind)) or f"carry out {quoted(kind or capsule.get('action_id'), 48)}"
    if status == "confirmed" and not is_digest(effect.get("response_digest")):
        status = "dispatched"

    found = _BY_VERDICT.get(str(disposition.get("verdict_class")))
    if found is None and isinstance(capsule.get("effect"), dict):
        found = _BY_EFFECT.get(status, _SENT)
    if found in (None, _BY_EFFECT["planned"]) and disposition.get("decision") == "reject":
        found = _REJECTED
    group, label, phrase = found or _NO_EFFECT
    return Outcome(group, label, phrase.replace("{}", act))


def when(capsule: dict[str, Any]) -> tuple[str, str]:
    """The producer's date (empty if it is not a UTC time), and its time as text."""
    stamp = str(capsule.get("timestamp"))
    found = _TIME.fullmatch(stamp)
    return (found[1], f"{found[1]} {found[2]} UTC") if found else ("", quoted(stamp, 40))


def sentence(capsule: dict[str, Any], outcome: Outcome) -> str:
    agent, operator = quoted(capsule.get("developer"), 60), quoted(capsule.get("operator"), 60)
    return f"On {when(capsule)[1]} the agent {agent}, acting for {operator}, {outcome.phrase}."


def cautions(capsule: dict[str, Any]) -> list[str]:
    found = []
    if is_backfilled(capsule):
        found.append(
            "This record was written after the fact. Its time is only the producer's claim."
        )
    disposition = block(capsule, "disposition")
    if disposition.get("human_disposed") is True and disposition.get("approver") != "human":
        found.append("The record says that a human decided, yet names no human approver.")
    return found
