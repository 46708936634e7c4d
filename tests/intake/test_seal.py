import json

import pytest
from agent_action_capsule import json_digest, verify
from agent_action_capsule.producer_envelope import verify_record_signature
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import capsulelog
from support import cli

DRAFT = {
    "action_id": "order-1",
    "action_type": "decide",
    "operator": "Example Co",
    "developer": "buyer 1",
    "timestamp": "2026-03-04T05:06:07Z",
    "input": {"secret": "in"},
    "agent_output": "secret out",
    "effect": {
        "type": "write_order",
        "status": "confirmed",
        "effect_attestation": "runtime_claimed",
        "response": {"secret": [None]},
    },
}


def test_the_reference_accepts_what_seal_writes(tmp_path):
    pem = Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (tmp_path / "key").write_bytes(pem)
    printed = cli(
        "seal", "-", "--producer-secret", tmp_path / "key", input=json.dumps(DRAFT)
    ).stdout
    sealed = json.loads(printed)
    assert "secret" not in printed
    assert verify(sealed).findings == []
    assert verify_record_signature(sealed) == ("authored", [])
    assert sealed["assurance"] == verify(sealed).assurance
    assert sealed["effect"]["response_digest"] == json_digest({"secret": [None]})
    assert sealed["model_attestation"]["compute_attestation"] == {
        "agent_input_digest": json_digest({"secret": "in"}),
        "agent_output_digest": json_digest("secret out"),
    }
    assert sealed == capsulelog.seal(DRAFT, tmp_path / "key")
    assert "response" in DRAFT["effect"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"operator": 1}, "field_not_string"),
        ({"input": 1.5}, "floating-point"),
        (
            {"effect": {"status": "confirmed", "effect_attestation": "x"}},
            "confirmed_without_response",
        ),
        ({"assurance": {"attestation_mode": "anchored"}}, "assurance_overclaim"),
        (
            {"disposition": {"decision": "accept", "approver": "policy", "human_disposed": True}},
            "dishonest",
        ),
        ({"response": "another"}, "does not match"),
        ({"model_attestation": "none"}, "must be an object"),
        ({"extra": "x" * 300_000}, "256 KiB"),
    ],
)
def test_an_unsound_draft_is_refused(change, cause):
    with pytest.raises(capsulelog.Refused, match=cause):
        capsulelog.seal(DRAFT | change, bytes(range(32)))


def test_a_key_that_is_not_one(tmp_path):
    (tmp_path / "key").write_text("hunter2")
    with pytest.raises(capsulelog.CapsulelogError, match="openssl genpkey"):
        capsulelog.seal(DRAFT, tmp_path / "key")
