"""The capsules of an action, for the tests of trails."""

from capsulelog import seal
from capsuleverify.capsule.outline import outline_of
from capsuleverify.trails.trail import Member

from .logs import PRODUCER, STRANGER, capsule, signed

STEPS = {  # decision, approver, verdict class, effect status
    "asked": ("needs_input", "policy", "hitl_dispatched", None),
    "blocked": ("reject", "policy", "blocked", "planned"),
    "escalated": ("needs_input", "policy", "escalated", None),
    "approved": ("accept", "human", "resolved", None),
    "refused": ("reject", "human", "denied", None),
    "denied": ("deny", "policy", "denied", None),
    "noted": ("accept", "policy", "executed", None),
    "sent": ("accept", "policy", "executed", "dispatched"),
    "sent_by_hand": ("accept", "human", "executed", "dispatched"),
    "confirmed": ("accept", "policy", "executed", "confirmed"),
    "failed": ("accept", "policy", "executed", "failed"),
    "reverted": ("accept", "policy", "executed", "reverted"),
}


def step(kind, parent=None, relation="supersedes", *, cites=(), of="write_order", **more):
    """`cites` are capsules of other ledgers that it responds to, and `of` is its effect's type."""
    decision, approver, verdict, status = STEPS[kind]
    members = {
        "disposition": {
            "decision": decision,
            "approver": approver,
            "human_disposed": approver == "human",
            "verdict_class": verdict,
        }
    }
    if status:
        attested = {} if status == "planned" else {"effect_attestation": "gate_executed"}
        members["effect"] = {"type": of, "status": status, **attested}
    if cites:
        typed = {"type": "agent-action-capsule", "digest_alg": "SHA-256"}
        members["references"] = [
            typed | {"digest": one["capsule_id"], "citation_purpose": "responds_to"}
            for one in cites
        ]
    if status == "confirmed":
        members["response"] = "ok"
    return capsule(parent=parent, relation=relation, **members | more)


def paid(values, order, amount, kind="confirmed", *, by=PRODUCER, **more):
    """A step of a refund, whose input is kept in the folder `values`."""
    draft = step(kind, **{"of": "refund"} | more) | {"input": {"order": order, "amount": amount}}
    return seal(draft, by.seed, values=values)


def story(*kinds, **more):
    """Each step follows from the one before: a confirmation confirms, and all else supersedes."""
    capsules = []
    for kind in kinds:
        relation = "confirms" if kind in ("confirmed", "noted") else "supersedes"
        capsules.append(step(kind, capsules[-1] if capsules else None, relation, **more))
    return capsules


def signers_of(one):
    return [bytes.fromhex(one["key_id"])] if "key_id" in one else []


def members(capsules):
    return [
        Member.of(one["capsule_id"], at, outline_of(one), signers_of(one))
        for at, one in enumerate(capsules)
    ]


def random_ledgers(chance):
    """Capsules by two keys, with several effects and every kind of link, roughly in order."""
    made = []
    for number in range(60):
        parent = chance.choice(made) if made and chance.random() < 0.5 else None
        relation = chance.choice(["supersedes", "resolves", "confirms", "follows"])
        cited = [one for one in made[-3:] if one is not parent and chance.random() < 0.1]
        made.append(
            step(
                chance.choice([*STEPS]),
                parent,
                relation,
                cites=cited,
                of=chance.choice(["write_order", "write_order", "send_payment"]),
                by=chance.choice([PRODUCER, PRODUCER, STRANGER]),
                name=number,
                timestamp=f"2026-03-{chance.randint(1, 9):02}T23:00:00-02:00",
            )
        )
    made += [signed(one, STRANGER) for one in chance.sample(made, 6)]
    made.sort(key=lambda one, order=[*made]: order.index(one) + chance.randint(0, 25))
    return made
