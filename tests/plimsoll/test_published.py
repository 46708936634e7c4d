"""plimsoll's published bundle, its five capsules, and its table of broken copies."""

import json

import agent_action_capsule as reference
import pytest
from agent_action_capsule.producer_envelope import verify_producer_envelope

import capsulelog
from capsuleverify.capsule.envelope import EnvelopeError, parse_envelope
from capsuleverify.text import unb64
from plimsoll.builder import compact, refusal

STATED = {
    "operator": "plimsoll examples/sessions",
    "developer": "github.com/plimsollmark/plimsoll/examples/sessions",
    "imported_at": "2026-10-13T00:17:00Z",
}


@pytest.fixture
def published(corpus):
    return corpus / "plimsoll"


@pytest.fixture
def imported(published, tmp_path):
    out, key = tmp_path / "imported", published / "harness.pub"
    return out, capsulelog.import_plimsoll(
        published / "bundle.jsonl", out, harness_key=key, **STATED
    )


def rows(folder):
    return [json.loads(row) for row in (folder / "envelopes.jsonl").read_bytes().splitlines()]


def test_the_five_capsules_are_reproduced_byte_for_byte(published, imported):
    out, ids = imported
    ours, theirs = (
        {path.name: path.read_bytes() for path in (folder / "capsules").iterdir()}
        for folder in (out, published)
    )
    assert ours == theirs
    assert ids == [row["capsule_id"] for row in rows(published)]
    assert ids == [row["capsule_id"] for row in rows(out)]
    for name in ("envelopes.jsonl", "producer.pub"):
        assert (out / name).stat().st_size == (published / name).stat().st_size


def test_the_table_of_broken_copies(published, imported, tmp_path):
    out, ids = imported
    capsules = [json.loads((out / f"capsules/{id}.json").read_bytes()) for id in ids]
    envelopes = [unb64(row["cose_sign1"]) for row in rows(out)]
    third, signature = capsules[2], envelopes[2]

    def errors(*store, name="store.jsonl"):
        """The code and number of each check that fails."""
        (tmp_path / name).write_bytes(b"".join(compact(capsule) + b"\n" for capsule in store))
        result = capsulelog.check(tmp_path / name)
        findings = [f for capsule in result.details["capsules"] for f in capsule["findings"]]
        found = {(f["code"], f["check"]) for f in findings if f["severity"] == "error"}
        assert result.verdict == ("failed" if found else "verified")
        return found

    def signed(capsule, envelope):
        inline = {"signature": envelope.hex(), "key_id": key}
        codes = {code for code, _ in errors(capsule | inline, name="alone.json")}
        oracle = verify_producer_envelope(capsule["capsule_id"], envelope)
        assert codes == {finding.code for finding in oracle.findings}
        assert oracle.ok == (not codes)
        return codes

    # The intact bundle is one session and no single run. Without its last call, it is refused.
    assert [c.get("chain", {}).get("parent_capsule_id") for c in capsules] == [None, *ids[:4]]
    lines = (published / "bundle.jsonl").read_bytes().splitlines(keepends=True)
    cut = b"".join(lines[:4] + lines[5:])
    assert refusal(tmp_path, cut, harness_key=published / "harness.pub", **STATED) == (
        "line 5 of the bundle: the chain of links is broken: its index is 6"
    )

    # The five with their signatures, each alone, and as a store.
    for folder in (published, out):
        given = [folder / "capsules", folder / "envelopes.jsonl"]
        result = capsulelog.check(given, producer_keys=[folder / "producer.pub"])
        assert result.verdict == "verified"
        assert [len(capsule["signers"]) for capsule in result.details["capsules"]] == [1] * 5
    [key] = result.details["capsules"][0]["signers"]
    assert [errors(capsule, name="alone.json") for capsule in capsules] == [set()] * 5
    assert errors(*capsules) == set()
    assert [result.ok for result in reference.verify_store(capsules)] == [True] * 5

    # An edited verdict, a missing parent, and a missing last capsule, at which nothing points.
    denied = third | {"disposition": third["disposition"] | {"verdict_class": "denied"}}
    expected = {("capsule_id_mismatch", 2), ("verdict_effect_conflict", 4)}
    assert errors(denied, name="alone.json") == expected
    assert reference.verify(denied).capsule_id.startswith("690873a3829b23a5")
    assert errors(*capsules[:2], *capsules[3:]) == {("chain_parent_missing", 6)}
    assert errors(*capsules[:4]) == set()

    # Signatures: intact, with one bit flipped, and moved to another id.
    assert list(map(signed, capsules, envelopes)) == [set()] * 5
    flipped = signature[:-64] + bytes([signature[-64] ^ 1]) + signature[-63:]
    assert signed(third, flipped) == {"envelope_signature_invalid"}
    assert signed(capsules[3], signature) == {"envelope_payload_mismatch"}
    with pytest.raises(EnvelopeError, match="signs some other capsule"):
        parse_envelope(signature, "0" * 64)

    # Once the five are logged, the loss of the last one shows.
    site = tmp_path / "site"
    vkey = capsulelog.init(site, "https://log.example/plimsoll")
    assert capsulelog.publish(site, out, producer_keys=[out / "producer.pub"]).verdict == "verified"
    assert capsulelog.verify(out, log=site, log_key=vkey).verdict == "verified"
    assert errors(*capsules[:4], name="shortened.jsonl") == set()
    result = capsulelog.verify(tmp_path / "shortened.jsonl", log=site, log_key=vkey)
    assert result.verdict == "failed"
    assert ids[4][:8] in result.reason
