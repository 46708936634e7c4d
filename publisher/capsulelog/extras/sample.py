"""The demo's capsules: a fortnight of routine, with stories worth finding. All of it is made up."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import count

from capsuleverify.strictjson import JsonObject

from ..keys import Signer
from .producer import seal

_DAYS = 14
_STEPS = {  # decision, approver, verdict class, effect status
    "asked": ("needs_input", "policy", "hitl_dispatched", "planned"),
    "escalated": ("needs_input", "policy", "escalated", "planned"),
    "approved": ("accept", "human", "resolved", "planned"),
    "refused": ("reject", "human", "denied", "planned"),
    "over_limit": ("reject", "policy", "denied", "planned"),
    "sent": ("accept", "policy", "executed", "dispatched"),
    "confirmed": ("accept", "policy", "executed", "confirmed"),
    "failed": ("accept", "policy", "executed", "failed"),
    "reverted": ("accept", "policy", "executed", "reverted"),
}


class _Agent:
    def __init__(self, name: str, effect: str, reversibility: str, prefix: str) -> None:
        self._name, self._seed = name, Signer().seed
        self._effect = {"type": effect, "irreversibility_class": reversibility}
        self._actions = (f"{effect}/{prefix}-{number}" for number in count(1001))

    def trail(self, start: datetime, steps: str, desk: bytes | None = None) -> list[JsonObject]:
        """One action, step after step. The key of a `desk` signs what a human decides."""
        action, capsules = next(self._actions), list[JsonObject]()
        for number, step in enumerate(steps.split()):
            seed = desk if desk and _STEPS[step][1] == "human" else self._seed
            draft = self._draft(action, start + timedelta(minutes=12 * number), step, capsules[-1:])
            capsules.append(seal(draft, seed))
        return capsules

    def add(self, parent: JsonObject, at: datetime, step: str) -> JsonObject:
        """Another step from an earlier capsule."""
        return seal(self._draft(parent["action_id"], at, step, [parent]), self._seed)

    def _draft(self, action: str, at: datetime, step: str, parents: list[JsonObject]) -> JsonObject:
        decision, approver, verdict, status = _STEPS[step]
        attestation = {} if status == "planned" else {"effect_attestation": "gate_executed"}
        draft: JsonObject = {
            "action_id": action,
            "action_type": "decide",
            "operator": "Example Foods",
            "developer": self._name,
            "timestamp": f"{at:%Y-%m-%dT%H:%M:%SZ}",
            "disposition": {
                "decision": decision,
                "approver": approver,
                "human_disposed": approver == "human",
                "verdict_class": verdict,
            },
            "effect": {**self._effect, "status": status, **attestation},
            "model_attestation": {"provider": "example", "model_id": "example-model-2"},
            "input": {"action": action},
        }
        if status == "confirmed":
            draft["response"] = {"accepted": True}
        if step in ("over_limit", "sent"):
            result = "pass" if step == "sent" else "fail"
            draft["constraints"] = [{"id": "spending-limit", "result": result, "blocking": True}]
        for parent in parents:
            relation = "confirms" if step in ("sent", "confirmed", "failed") else "supersedes"
            draft["chain"] = {"parent_capsule_id": parent["capsule_id"], "relation": relation}
        return draft


def sample_capsules(now: datetime) -> Iterator[JsonObject]:
    """The last capsule confirms an order that a human approved."""
    buyer = _Agent("purchasing-agent 4.2", "write_order", "one_way_recoverable", "PO")
    payer = _Agent("payments-agent 1.7", "send_payment", "one_way_consequential", "INV")
    helper = _Agent("support-agent 2.0", "inference_completion", "two_way", "TICKET")
    stories = {  # by how many days ago
        13: (buyer, "asked approved sent confirmed", None),
        12: (payer, "sent confirmed reverted", None),
        10: (buyer, "asked refused", None),
        8: (payer, "asked refused sent confirmed", None),
        7: (buyer, "asked approved sent failed", None),
        6: (payer, "sent", None),
        4: (payer, "asked approved sent confirmed", Signer().seed),
        2: (buyer, "asked escalated", None),
    }
    for day in range(_DAYS, 0, -1):
        morning = now - timedelta(days=day)
        for job in range(2 + day * 5 % 4):
            agent = (buyer, payer, helper)[(day + job) % 3]
            yield from agent.trail(morning + timedelta(minutes=37 * job), "confirmed")
        if day in stories:
            agent, steps, desk = stories[day]
            yield from agent.trail(morning + timedelta(hours=4), steps, desk)
        if day % 4 == 1:
            yield from payer.trail(morning + timedelta(hours=5), "over_limit")

    asked, refused = buyer.trail(now - timedelta(hours=4), "asked refused")
    yield from (asked, refused, buyer.add(asked, now - timedelta(hours=3), "approved"))
    yield from payer.trail(now - timedelta(minutes=90), "asked")
    yield from buyer.trail(now - timedelta(minutes=50), "asked approved sent confirmed")
