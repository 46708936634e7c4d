"""The demo's capsules: a fortnight of routine, with stories worth finding. All of it is made up."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path
from typing import NamedTuple

from capsuleverify.strictjson import JsonObject

from ..keys import Signer
from .producer import seal

_DAYS = 14
_BUYER, _PAYER, _HELPER = "purchasing-agent 4.2", "payments-agent 1.7", "support-agent 2.0"
_DESK = "approval-desk 1.0"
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


class Sample(NamedTuple):
    """Two ledgers, and what the operator registers."""

    agents: list[JsonObject]
    """Its last capsule confirms an order that the desk had refused."""
    desk: list[JsonObject]
    producers: list[tuple[str, Signer, list[str]]]
    """Each one's name and key, and the agents that it may speak for."""
    books: str
    """The payments as the accounts have them, in CSV, with one of each difference from the log."""


class _Desk:
    """Where humans decide, with a key and a ledger of its own."""

    def __init__(self, values: Path | None) -> None:
        self.signer, self._values = Signer(), values
        self.ledger: list[JsonObject] = []

    def decide(self, draft: JsonObject) -> None:
        """Seal a decision, which can only cite what it answers, since that is in another ledger."""
        asked = draft.pop("chain")["parent_capsule_id"]
        citation = {"type": "agent-action-capsule", "digest_alg": "SHA-256", "digest": asked}
        draft["references"] = [citation | {"citation_purpose": "responds_to"}]
        draft["developer"] = _DESK
        draft["disposition"]["authority"] = "duty manager"
        self.ledger.append(seal(draft, self.signer.seed, values=self._values))


class _Agent:
    def __init__(
        self, name: str, effect: str, reversibility: str, prefix: str, values: Path | None
    ) -> None:
        self._name, self.signer, self._values = name, Signer(), values
        self.input: JsonObject = {}
        """What the next action is given, besides the usual."""
        self._effect = {"type": effect, "irreversibility_class": reversibility}
        self._actions = (f"{effect}/{prefix}-{number}" for number in count(1001))

    def trail(self, start: datetime, steps: str, desk: _Desk | None = None) -> list[JsonObject]:
        """The agent's capsules of one action, step after step. Humans may decide at a `desk`."""
        action, capsules = next(self._actions), list[JsonObject]()
        for number, step in enumerate(steps.split()):
            draft = self._draft(action, start + timedelta(minutes=12 * number), step, capsules[-1:])
            if desk and _STEPS[step][1] == "human":
                desk.decide(draft)
            else:
                capsules.append(seal(draft, self.signer.seed, values=self._values))
        return capsules

    def add(self, parent: JsonObject, at: datetime, step: str) -> JsonObject:
        """Another step from an earlier capsule."""
        return seal(
            self._draft(parent["action_id"], at, step, [parent]),
            self.signer.seed,
            values=self._values,
        )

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
            "input": _input_of(action) | self.input,
        }
        if step == "approved":
            draft["approved_input"] = draft["input"]
        if status == "confirmed":
            draft["response"] = {"accepted": True}
        if step in ("over_limit", "sent"):
            result = "pass" if step == "sent" else "fail"
            draft["constraints"] = [{"id": "spending-limit", "result": result, "blocking": True}]
        for parent in parents:
            relation = "confirms" if step in ("sent", "confirmed", "failed") else "supersedes"
            draft["chain"] = {"parent_capsule_id": parent["capsule_id"], "relation": relation}
        return draft


def _input_of(action: str) -> dict[str, str]:
    reference = action.partition("/")[2]
    kind, number = reference.split("-")
    cents = 5000 + int(number) * 7919 % 85000
    amount = {} if kind == "TICKET" else {"amount": f"{cents // 100}.{cents % 100:02}"}
    return {"reference": reference, **amount}


def sample(now: datetime, values: Path | None = None) -> Sample:
    """The desk is registered for orders. What it says of a payment is only its own claim.

    The folder `values` gets the raw values that the producers keep.
    """
    buyer = _Agent(_BUYER, "write_order", "one_way_recoverable", "PO", values)
    payer = _Agent(_PAYER, "send_payment", "one_way_consequential", "INV", values)
    helper = _Agent(_HELPER, "inference_completion", "two_way", "TICKET", values)
    desk = _Desk(values)
    producers = [
        ("Purchasing", buyer.signer, [_BUYER]),
        ("Payments", payer.signer, [_PAYER]),
        ("Support", helper.signer, [_HELPER]),
        ("Approval desk", desk.signer, [_DESK, _BUYER]),
    ]
    capsules = list(_fortnight(now, buyer, payer, helper, desk))
    return Sample(capsules, desk.ledger, producers, _books(capsules))


def _books(capsules: list[JsonObject]) -> str:
    """Each payment that was ever confirmed, even if it was refused before or reverted after.

    One amount is then mistyped, one row is booked twice, and one is added that no agent logged.
    """
    rows = [
        [capsule["timestamp"][:10], *_input_of(capsule["action_id"]).values()]
        for capsule in capsules
        if capsule["developer"] == _PAYER and capsule["effect"]["status"] == "confirmed"
    ]
    rows[0][2] = f"1{rows[0][2]}"
    rows += [rows[-1], [rows[-1][0], "INV-2001", "4800.00"]]
    lines = ["Example Foods: payments", "", "Date;Invoice;Amount", *map(";".join, rows), ""]
    return "\n".join(lines).replace(".", ",")


def private_sample(now: datetime, values: Path) -> list[JsonObject]:
    """A few refunds, whose inputs go in the folder `values`. The last was approved and paid."""
    agent = _Agent(_HELPER, "refund", "one_way_consequential", "A", values)
    refunds = [
        ("12.50", "confirmed"),
        ("5000.00", "asked refused"),
        ("7.99", "confirmed"),
        ("180.00", "asked"),
        ("49.90", "asked approved confirmed"),
    ]
    capsules = []
    for hour, (amount, steps) in enumerate(refunds, -len(refunds)):
        agent.input = {"amount": amount, "currency": "EUR"}
        capsules += agent.trail(now + timedelta(hours=hour), steps)
    return capsules


def _fortnight(
    now: datetime, buyer: _Agent, payer: _Agent, helper: _Agent, desk: _Desk
) -> Iterator[JsonObject]:
    stories = {  # by how many days ago
        13: (buyer, "asked approved sent confirmed", desk),
        12: (payer, "sent confirmed reverted", None),
        10: (buyer, "asked refused", None),
        8: (payer, "asked refused sent confirmed", None),
        7: (buyer, "asked approved sent failed", None),
        6: (payer, "sent", None),
        4: (payer, "asked approved sent confirmed", desk),
        2: (buyer, "asked escalated", None),
    }
    for day in range(_DAYS, 0, -1):
        morning = now - timedelta(days=day)
        for job in range(2 + day * 5 % 4):
            agent = (buyer, payer, helper)[(day + job) % 3]
            yield from agent.trail(morning + timedelta(minutes=37 * job), "confirmed")
        if day in stories:
            agent, steps, decider = stories[day]
            yield from agent.trail(morning + timedelta(hours=4), steps, decider)
        if day % 4 == 1:
            yield from payer.trail(morning + timedelta(hours=5), "over_limit")

    asked, refused = buyer.trail(now - timedelta(hours=4), "asked refused")
    yield from (asked, refused, buyer.add(asked, now - timedelta(hours=3), "approved"))
    yield from payer.trail(now - timedelta(minutes=90), "asked")
    yield from buyer.trail(now - timedelta(minutes=50), "asked refused confirmed", desk)
