"""Mutated and resealed capsules get the same findings as from the reference implementation."""

import copy
import json
import random

from capsulelog.keys.signatures import verify_here
from capsulelog.system.loop import wait
from capsuleverify.capsule.class1 import REGISTRIES, STRENGTH, check_capsule
from capsuleverify.inputs.batch import Batch
from capsuleverify.inputs.checking import check_pieces
from capsuleverify.inputs.pieces import Piece
from capsuleverify.present.card import card_of
from capsuleverify.problems import Malformed
from support.logs import bare, capsule, resealed
from support.reference import verify, verify_store

DIGEST = "ab" * 32
TYPED = {"type": "agent-action-capsule", "digest_alg": "SHA-256", "digest": "cd" * 32}
BACKFILL = {
    "mode": "backfilled",
    "source_ref": TYPED,
    "source_asserted_at": "2025-01-01T00:00:00Z",
    "import_batch": "one",
    "imported_at": "2026-01-01T00:00:00Z",
    "time_rung": "self_attested",
}
FULL = bare(
    capsule(
        "full",
        parent={"capsule_id": DIGEST},
        effect={
            "type": "write_order",
            "status": "confirmed",
            "irreversibility_class": "two_way",
            "effect_attestation": "gate_executed",
            "external_ref": "order-1",
            "response_digest": DIGEST,
        },
        references=[
            TYPED
            | {
                "citation_purpose": "corroborates_source_time",
                "retention": {"declarant": "someone", "retained_until": "2030"},
                "log_coordinates": {"log_id": "a", "leaf_index": 1, "inclusion_proof": []},
            }
        ],
        cross_party={"counterparty_ref": DIGEST, "correlator": "c", "substantive": True},
        provenance_mode=BACKFILL,
        constraints=[],
        self_reported_reasoning={"digest": DIGEST},
        domain="action",
        provenance="gate",
        epoch_id="one",
    )
)
ODD = [None, True, False, 0, 1.5, 2**53, -(2**53) + 1, "", "x", "x-own", "\ud800", [], {}, ["x"]]
WORDS = [
    *(word for words in (*REGISTRIES.values(), *STRENGTH.values()) for word in words),
    *("planned", "dispatched", "human", "fyi", "2", "contemporaneous", "witnessed", DIGEST),
    BACKFILL["imported_at"],
]


def slots(value):
    for name, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, name
        if isinstance(item, dict | list):
            yield from slots(item)


def mutant(rng):
    changed = copy.deepcopy(FULL)
    for _ in range(rng.choice([1, 1, 2, 3, 6])):
        holder, name = rng.choice(list(slots(changed)))
        if rng.random() < 0.25:
            del holder[name]
        else:
            holder[name] = copy.deepcopy(rng.choice(rng.choice([ODD, WORDS])))
    try:
        return resealed(changed) if rng.random() < 0.9 else changed
    except Malformed:
        return changed


def brief(findings):
    return [(finding.check, finding.code, finding.severity) for finding in findings]


def test_single_capsules():
    rng, codes = random.Random(1), set()
    for _ in range(8_000):
        changed = mutant(rng)
        ours, theirs = check_capsule(changed), verify(changed)
        assert brief(ours.findings) == brief(theirs.findings), changed
        assert (ours.ok, ours.capsule_id) == (theirs.ok, theirs.capsule_id)
        assert ours.derived == theirs.assurance
        assert card_of(changed).sentence.isprintable()
        codes.update(finding.code for finding in ours.findings)
    assert len(codes) == 40, sorted(codes)


def test_stores():
    rng, codes = random.Random(2), set()
    for _ in range(60):
        store = []
        for _ in range(12):
            parent = rng.choice([None, {"capsule_id": DIGEST}, *store[-3:]])
            relation = rng.choice(REGISTRIES["chain", "relation"])
            more = rng.choice([{}, {"provenance_mode": BACKFILL}])
            store.append(capsule(parent=parent, relation=relation, by=None, **more))
        store[rng.randrange(12)]["operator"] = "edited"
        rng.shuffle(store)
        batch = Batch()
        batch.add(wait(check_pieces([Piece("store", 1, json.dumps(store).encode())], verify_here)))
        ours = [brief(candidate.findings) for candidate in batch.as_store()]
        assert ours == [brief(result.findings) for result in verify_store(store)]
        codes.update(code for findings in ours for _, code, _ in findings)
    assert codes > {"chain_parent_missing", "concurrent_supersedes", "duplicate_collapsed"}
    assert "duplicate_parent_not_contemporaneous" in codes
