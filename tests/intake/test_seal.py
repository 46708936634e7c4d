import hmac
import json
import os
import subprocess

import pytest
from agent_action_capsule import json_digest, verify
from agent_action_capsule.disclosure_envelope import verify_disclosure_envelope
from agent_action_capsule.producer_envelope import verify_record_signature
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import capsulelog
from capsuleverify.capsule.disclosure import digests_of
from support import cli
from support.logs import Log

SEED = bytes(range(32))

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
        "seal",
        "-",
        "--producer-secret",
        tmp_path / "key",
        "--plain-digests",
        input=json.dumps(DRAFT),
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
    assert sealed == capsulelog.seal(DRAFT, tmp_path / "key", plain_digests=True)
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


def kept(values, sealed, name):
    return values / "sha256" / f"{digests_of(sealed)[name].hex}.json"


def test_the_reference_accepts_blinded_capsules_and_confirms_their_values(tmp_path):
    (tmp_path / "key").write_text(SEED.hex())
    options = "--producer-secret", tmp_path / "key", "--values", tmp_path / "values"
    printed = cli("seal", "-", *options, input=json.dumps(DRAFT)).stdout
    sealed = json.loads(printed)
    assert sealed == capsulelog.seal(DRAFT, SEED)
    assert verify(sealed).findings == []
    assert verify_record_signature(sealed) == ("authored", [])

    values = {
        name: json.loads(kept(tmp_path / "values", sealed, name).read_bytes())
        for name in ("agent_input", "agent_output", "response")
    }
    for value in values.values():
        for private in ("secret", json_digest(value["value"]), value["blinding_nonce"]):
            assert private not in printed
    assert json_digest(values.pop("response")) == sealed["effect"]["response_digest"]
    confirmed = verify_disclosure_envelope({"capsule": sealed, "disclosures": values})
    assert (confirmed.ok, confirmed.disclosures_matched) == (True, 2)


def test_a_nonce_depends_on_the_secret_and_the_value_alone(tmp_path):
    def seal(seed, **more):
        return capsulelog.seal(DRAFT | more, seed, values=tmp_path)

    ours, theirs = seal(SEED), seal(bytes(32))
    ran = digests_of(ours)["agent_input"]
    approval = seal(SEED, action_id="another", approved_input=DRAFT["input"])
    assert approval["model_attestation"]["compute_attestation"]["action_digest"] == ran.hex
    assert digests_of(approval)["approved_input"] == ran

    other_value = digests_of(ours)["agent_output"]
    other_secret = digests_of(theirs)["agent_input"]
    assert ran.hex not in (other_value.hex, other_secret.hex)
    assert ran.comparable(other_value)
    assert not ran.comparable(other_secret)
    nonces = [json.loads(path.read_bytes())["blinding_nonce"] for path in tmp_path.rglob("*.json")]
    assert len(set(nonces)) == len(nonces) == 6


def test_a_digest_that_the_draft_states_stays():
    stated = {"status": "planned", "request_digest": json_digest("x")}
    for effect in stated, stated | {"request": "x"}:
        digests = digests_of(sealed := capsulelog.seal(DRAFT | {"effect": effect}, SEED))
        assert digests["request"] == (json_digest("x"), None, None)
        assert digests["agent_input"].blinded_by
        assert capsulelog.seal(sealed | {"input": DRAFT["input"]}, SEED) == sealed


def test_a_blinded_value_is_verified_with_its_nonce_and_incomplete_without(tmp_path):
    log = Log(tmp_path)
    log.add(sealed := capsulelog.seal(DRAFT, SEED, values=tmp_path / "values"))
    true = kept(tmp_path / "values", sealed, "agent_input").read_bytes()

    def outcome(value):
        result = log.verify(sealed, disclose={"input": value})
        return result.verdict, result.details["disclosures"][0]["code"]

    assert outcome(true) == ("verified", "disclosure_match")
    assert outcome(true.replace(b'"in"', b'"on"')) == ("failed", "disclosure_mismatch")
    for bare in json.dumps(DRAFT["input"]).encode(), b"another", b"1.5", true[:-1]:
        assert outcome(bare) == ("incomplete", "disclosure_nonce_missing")


def test_kept_values_are_private_and_git_takes_none(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (tmp_path / ".gitignore").write_text("mine\n")
    capsulelog.seal(DRAFT, SEED, values=tmp_path)
    added = subprocess.check_output(["git", "add", "--all", "--dry-run"], cwd=tmp_path, text=True)
    assert added == "add '.gitignore'\n"
    assert (tmp_path / ".gitignore").read_text() == "mine\n"
    modes = [path.stat().st_mode & 0o777 for path in tmp_path.glob("sha256/*.json")]
    assert len(modes) == 3
    assert os.name == "nt" or set(modes) == {0o600}


def test_no_capsule_is_made_unless_its_values_are_safely_kept(tmp_path):
    site, values = Log(tmp_path).site, tmp_path / "values"
    with pytest.raises(capsulelog.CapsulelogError, match="would publish it"):
        capsulelog.seal(DRAFT, SEED, values=site / "values")
    with pytest.raises(capsulelog.Refused):
        capsulelog.seal(DRAFT | {"operator": 1}, SEED, values=values)
    assert not values.exists()
    assert not (site / "values").exists()

    damaged = kept(values, capsulelog.seal(DRAFT, SEED, values=values), "response")
    damaged.write_text("edited")
    with pytest.raises(capsulelog.CapsulelogError, match="has been changed"):
        capsulelog.seal(DRAFT, SEED, values=values)
    with pytest.raises(capsulelog.CapsulelogError, match="sha256"):
        capsulelog.seal(DRAFT, SEED, values=damaged)
    assert damaged.read_text() == "edited"


def test_nonces_are_derived_as_the_manual_says():
    """A change would give old drafts new ids, and old values no way back to their nonces."""
    nonce = hmac.digest(SEED, b'capsulelog blinding v1 nonce\0"secret out"', "sha256")[:16]
    digest = json_digest({"blinding_nonce": nonce.hex(), "value": "secret out"})
    secret_id = hmac.digest(SEED, b"capsulelog blinding v1 id\0", "sha256")[:8].hex()
    assert digests_of(capsulelog.seal(DRAFT, SEED))["agent_output"] == (digest, None, secret_id)
