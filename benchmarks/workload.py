"""Signed, chained capsules of about 1 KB, the same on every run."""

import json
from hashlib import sha256

from capsulelog.keys import Signer
from capsuleverify.capsule.canonical import capsule_id
from capsuleverify.capsule.envelope import make_envelope

PRODUCER = Signer(b"b" * 32)
CHAIN = 1000  # Every thousandth capsule starts a new chain.


def capsules(count, start=0, chain=CHAIN, relation="follows"):
    parent = None
    for number in range(start, start + count):
        digests = [sha256(b"%d %d" % (number, part)).hexdigest() for part in range(3)]
        blocked = number % 50 == 49
        chained = parent is not None and number % chain != 0
        effect = {"type": "write_order", "status": "planned", "request_digest": digests[0]}
        if not blocked:
            effect |= {
                "status": "confirmed",
                "effect_attestation": "gate_executed",
                "response_digest": digests[1],
            }
        capsule = {
            "spec_version": "draft-mih-scitt-agent-action-capsule-05",
            "format_version": "4",
            "canonicalization_id": "jcs",
            "action_id": f"order/{number}",
            "action_type": "decide",
            "operator": "Example Foods",
            "developer": f"buyer-{number % 5}",
            "timestamp": f"2026-01-{1 + number // 40_000 % 28:02}T10:00:{number % 60:02}Z",
            "disposition": {
                "decision": "reject" if blocked else "accept",
                "approver": "policy",
                "human_disposed": False,
                "verdict_class": "blocked" if blocked else "executed",
            },
            "effect": effect,
            "model_attestation": {"compute_attestation": {"agent_input_digest": digests[2]}},
            "assurance": {
                "attestation_mode": "self_attested",
                "effect_mode": "not_applicable" if blocked else "confirmed",
                "ledger_mode": "chained" if chained else "standalone",
            },
        }
        if chained:
            capsule["chain"] = {"parent_capsule_id": parent, "relation": relation}
        parent = capsule["capsule_id"] = capsule_id(capsule)
        envelope = make_envelope(parent, PRODUCER.public, PRODUCER.sign)
        yield capsule | {"signature": envelope.hex(), "key_id": PRODUCER.public.hex()}


def write_ledger(path, count, start=0, chain=CHAIN, relation="follows"):
    with open(path, "w") as file:
        for capsule in capsules(count, start, chain, relation):
            file.write(json.dumps(capsule, separators=(",", ":")) + "\n")
    return path
