"""Each rule of an Evidence Bundle, with a bundle that breaks it."""

import json
from base64 import urlsafe_b64decode
from copy import deepcopy
from functools import cache
from hashlib import sha256

import pytest

from capsuleverify.capsule.canonical import json_digest
from capsuleverify.foreign import checker
from capsuleverify.foreign.checker import BundleFacts
from capsuleverify.present.results import detail_of
from capsuleverify.text import b64, unb64
from support.bundles import (
    LOG,
    LOG_KEY,
    ORDER,
    REKOR,
    LocalLog,
    b64url,
    judged,
    link,
    orders,
    padding,
    rekor_entry,
    sign_checkpoint,
    whole,
    witnessed,
)
from support.logs import PRODUCER, STRANGER, bare, capsule, signed

WHOLE = cache(whole)


def certificate(bundle):
    return bundle["completeness_certificate"]


def drop(bundle, at):
    """A record and its proof, as if it had never been there."""
    del certificate(bundle)["memberships"][bundle["records"].pop(at)["capsule_id"]]


def disclosed(bundle):
    return next(iter(bundle["disclosures"].values()))


def expect(report, verdict, check, words):
    assert report.verdict == verdict
    assert words in detail_of(report.checks[check])
    assert report.checks[check].status == ("failed" if verdict == "failed" else "not_checked")
    assert verdict != "failed" or not report.learnt(BundleFacts)


EDITS = {
    "a changed record": (
        lambda b: b["records"][1].update(operator="Another"), "failed", "records", "after sealing"
    ),
    "a repeat": (lambda b: b["records"].append(b["records"][0]), "failed", "records", "twice"),
    "another's signature": (
        lambda b: b["records"][1].update(signature=b["records"][0]["signature"]),
        "failed", "signatures", "some other capsule",
    ),
    "a broken signature": (
        lambda b: b["records"][1].update(signature=b["records"][1]["signature"][:-8] + "0" * 8),
        "failed", "signatures", "not valid",
    ),
    "no signature": (
        lambda b: b["records"].append(bare(b["records"].pop())),
        "incomplete", "signatures", "nobody signed",
    ),
    "a hidden record": (lambda b: drop(b, 2), "failed", "interval", "the entry at seq 3"),
    "a hidden parent": (lambda b: drop(b, 3), "failed", "closure", "neither carried nor declared"),
    "an absent root": (lambda b: b.update(root="0" * 64), "failed", "closure", "its own root"),
    "a record that was never logged": (
        lambda b: b["records"].append(capsule()), "failed", "membership", "is missing"
    ),
    "a false time": (
        lambda b: b["checkpoint"].update(timestamp="2020-01-01T00:00:00Z"),
        "failed", "bundle_checkpoint", "checkpoint.timestamp does not agree",
    ),
    "no signed checkpoint": (
        lambda b: b["checkpoint"].pop("cose"), "incomplete", "membership", "nobody is shown"
    ),
    "no certificate": (
        lambda b: b.pop("completeness_certificate"), "incomplete", "membership", "no proof"
    ),
    "an unknown mode": (
        lambda b: b["completeness"].update(selection="sampled"),
        "incomplete", "membership", "“sampled”, which needs a newer verifier",
    ),
    "a later version": (
        lambda b: b.update(bundle_kind="evidence-bundle/v3"), "incomplete", "bundle_parts", "v3"
    ),
    "a false disclosure": (
        lambda b: disclosed(b)["agent_input"].update(amount="1.00"),
        "failed", "disclosures", "not the value",
    ),
    "a disclosure with no digest": (
        lambda b: disclosed(b).update(agent_output=1), "incomplete", "disclosures", "no digest"
    ),
    "a disclosure of no record": (
        lambda b: b["disclosures"].update({"0" * 64: {"agent_input": 1}}),
        "incomplete", "disclosures", "lacks the record",
    ),
    "an extension": (
        lambda b: b.update(extensions={"composed/v1": {}}),
        "incomplete", "bundle_parts", "extensions.composed/v1",
    ),
    "a declared key that signed nothing": (
        lambda b: b.update(extensions={"producer-key/v1": {"public_key": STRANGER.public.hex()}}),
        "incomplete", "bundle_parts", "extensions.producer-key/v1",
    ),
    "a countersignature and a self-report": (
        lambda b: b.update(countersignatures=[{}], verification={"ok": True}),
        "incomplete", "bundle_parts", "countersignatures, verification",
    ),
    "a member deep inside": (
        lambda b: certificate(b)["range_proof"].update({"note\x1b": 1}),
        "incomplete", "bundle_parts", "completeness_certificate.range_proof.note⟨U+001B⟩",
    ),
    "no payloads, and a payload": (
        lambda b: b["completeness"].update(payloads_mode="none"),
        "incomplete", "bundle_parts", "payloads_mode",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", EDITS)
def test_an_edited_bundle(name):
    edit, *expected = EDITS[name]
    edit(bundle := deepcopy(WHOLE()))
    expect(judged(bundle), *expected)


def test_what_an_honest_bundle_is_found_to_hold(emit):
    report = judged(bundle := whole(producer_key=PRODUCER.public) | {"countersignatures": []})
    contents = report.learnt(BundleFacts).bundle
    assert (report.verdict, contents.unbroken_from) == ("verified", 1)
    assert contents.digest == json_digest({k: v for k, v in bundle.items() if v != []})
    assert [(r.seq, r.signer) for r in contents.records] == [
        (seq, PRODUCER.public.hex()) for seq in range(1, 6)
    ]
    assert [r.disclosures for r in contents.records] == [{"agent_input": ORDER}, {}, {}, {}, {}]
    assert judged(emit["bundle"], emit["bundle"]["checkpoint"]["key_id"]).verdict == "verified"


def test_the_key_must_be_the_readers():
    expect(judged(WHOLE(), None), "incomplete", "bundle_key", LOG_KEY)
    expect(judged(WHOLE(), STRANGER.public.hex()), "failed", "bundle_key", "not yours")


def test_a_forger_who_rebuilds_the_log_has_not_its_key():
    log = LocalLog(orders(2))
    log.checkpoint = lambda: sign_checkpoint(log.claims, log.size, STRANGER)
    forged = log.bundle()
    assert judged(forged).verdict == "failed"
    log.checkpoint = lambda: sign_checkpoint(log.claims, log.size, STRANGER, h4=LOG.public)
    forged["checkpoint"] |= {"cose": b64url(log.checkpoint()), "key_id": LOG_KEY}
    expect(judged(forged), "failed", "bundle_checkpoint", "signature is not valid")


@pytest.mark.parametrize(
    ("header", "verdict", "words"),
    [
        ({"h1": -7}, "incomplete", "other than EdDSA"),
        ({"h2": [99]}, "incomplete", "headers"),
        ({"h3": "text/plain"}, "failed", "not a checkpoint"),
        ({"h15": {1: "orders", 2: "orders#3"}}, "failed", "does not name its log"),
    ],
)
def test_a_checkpoints_header(header, verdict, words):
    bundle = (log := LocalLog(orders(1))).bundle()
    bundle["checkpoint"]["cose"] = b64url(sign_checkpoint(log.claims, log.size, **header))
    expect(judged(bundle), verdict, "bundle_checkpoint", words)


def test_closure_goes_as_deep_as_is_declared():
    log = LocalLog(orders(3))
    shallow = log.bundle(2, closure_depth=1)
    assert judged(shallow).verdict == "verified"
    expect(judged(shallow, full_chain=True), "incomplete", "closure", "not in the bundle")
    expect(judged(shallow, complete=True), "incomplete", "complete", "whole log")
    assert judged(log.bundle(), full_chain=True, complete=True).verdict == "verified"
    shallow["completeness"]["closure_depth"] = 2
    expect(judged(shallow), "failed", "closure", log.entries[0]["capsule_id"][:12])

    cited = {"type": "agent-action-capsule", "digest_alg": "SHA-256", "digest": "a" * 64}
    owned_up = LocalLog([capsule(references=[cited])]).bundle()
    expect(judged(owned_up), "incomplete", "closure", "lacks 1 cited capsule")
    owned_up["completeness"] |= {"missing": [], "records_mode": "complete"}
    expect(judged(owned_up), "failed", "closure", "aaaaaaaaaaaa")


def test_an_empty_history_is_not_failed():
    empty = {name: WHOLE()[name] for name in ("bundle_kind", "bundle_version", "checkpoint")}
    empty |= {"records": [], "completeness": {"records_mode": "complete", "payloads_mode": "none"}}
    expect(judged(empty), "incomplete", "closure", "no history")


def test_padding_is_accounted_for_and_hides_no_capsule():
    def padded(entry, content):
        log = LocalLog([capsule(), entry])
        bundle = log.bundle(None, root=0)
        del bundle["completeness"]["selection"]
        certificate(bundle).update(
            first_seq=1,
            last_seq=2,
            body_digests=[leaf.hex() for leaf in log.leaves()],
            range_proof=log.range_proof(1),
            non_record_leaves=[{"seq": 2, "content": content}],
        )
        return bundle

    honest = padded(padding(), padding())
    assert judged(honest).verdict == "verified"
    hidden = capsule()
    disguised = padding() | {"capsule_id": hidden["capsule_id"]}
    expect(judged(padded(hidden, disguised)), "failed", "interval", "does not hash")
    expect(judged(padded(hidden, {"record_type": "stamp"})), "incomplete", "interval", "“stamp”")
    certificate(honest)["non_record_leaves"][0]["seq"] = 1
    expect(judged(honest), "failed", "interval", "accounted for")
    honest["completeness"]["selection"] = "producer-selected"
    expect(judged(honest), "failed", "membership", "no range")


def test_a_record_outside_the_range():
    log = LocalLog([capsule(), capsule()])
    bundle, first = log.bundle(2), log.entries[0]
    bundle["records"].append(first)
    certificate(bundle)["memberships"] = certificate(log.bundle())["memberships"]
    expect(judged(bundle), "failed", "interval", "outside the certified range")


def test_a_salted_disclosure_is_neither_true_nor_false():
    digest = sha256(b'{"po":1}|pepper').hexdigest()
    compute = {"agent_input_digest": digest, "digest_salt": "pepper"}
    bundle = LocalLog([capsule(model_attestation={"compute_attestation": compute})]).bundle()
    bundle["disclosures"] = {bundle["root"]: {"agent_input": {"po": 1, "added": None}}}
    expect(report := judged(bundle), "incomplete", "disclosures", "salt")
    assert not report.learnt(BundleFacts).bundle.records[0].disclosures


@pytest.mark.parametrize("binding", ["", "scrapi+", "rekor+"])
def test_a_witnesss_receipt(binding):
    bundle = witnessed(WHOLE(), binding)
    assert judged(bundle).checks["bundle_witnesses"].status == "passed"
    expect(judged(bundle, services=()), "incomplete", "bundle_witnesses", "no service key")

    [stamp], [other] = (
        b["checkpoint"]["witnesses"] for b in (bundle, witnessed(whole(2), binding))
    )
    stamp["receipt_b64"] = other["receipt_b64"]
    expect(judged(bundle), "failed", "bundle_witnesses", "witness.example")
    stamp.update(other)
    expect(judged(bundle, services=()), "failed", "bundle_witnesses", "entry_hash")


def test_an_untagged_receipt():
    [stamp] = (bundle := witnessed(WHOLE(), ""))["checkpoint"]["witnesses"]
    stamp["receipt_b64"] = b64(unb64(stamp["receipt_b64"])[1:])
    expect(judged(bundle), "incomplete", "bundle_witnesses", "not in a form")


def test_anyone_can_put_a_checkpoint_into_rekor():
    checkpoint = (bundle := witnessed(WHOLE(), "rekor+"))["checkpoint"]
    entry = rekor_entry(urlsafe_b64decode(checkpoint["cose"] + "=="), STRANGER.public)
    checkpoint["witnesses"][0]["receipt_b64"] = b64(json.dumps(entry).encode())
    expect(judged(bundle, services=[REKOR]), "failed", "bundle_witnesses", "under the log's key")


def test_limits(monkeypatch):
    many = witnessed(WHOLE(), "")
    many["checkpoint"]["witnesses"] *= 65
    expect(judged(many), "incomplete", "bundle_witnesses", "limit of 64")
    vast = WHOLE() | {"checkpoint": WHOLE()["checkpoint"] | {"cose": "A" * 200_000}}
    expect(judged(vast), "incomplete", "bundle_checkpoint", "128 KiB")
    expect(judged(link({"x": "y" * 2**21}).encode()), "incomplete", "bundle_parts", "2 MiB")
    deep = "https://v.example/#" + b64url(b'{"a":' * 5000)
    expect(judged(deep.encode()), "incomplete", "bundle_parts", "nested")
    expect(judged(b"{" + bytes(24 << 20)), "incomplete", "bundle_parts", "24 MiB")
    monkeypatch.setattr(checker, "MAX_RECORDS", 4)
    expect(judged(WHOLE()), "incomplete", "bundle_parts", "limit of 4")


def test_links_that_hold_no_bundle():
    pointer = {"bundle_ref": {"digest": "d" * 64, "locations": ["https://files.example/b.json"]}}
    for text, words in [
        (link(WHOLE())[:-40], "cut short"),
        (link(pointer), "https://files.example/b.json"),
        (link(capsule()), "something other"),
    ]:
        expect(judged(text.encode()), "incomplete", "bundle_parts", words)


def test_a_disclosure_file(emit):
    key = emit["first"]["disclosure_record"]["key_id"]
    for name in ("first", "later"):
        report = judged(emit[name], key)
        assert [c.name for c in report.checks.values() if c.status != "passed"] == [
            "bundle_witnesses"
        ]
        expect(report, "incomplete", "bundle_witnesses", "stub")
    expect(judged(emit["across"], key), "incomplete", "interval", "with no proof")
    expect(judged(emit["chosen"], key), "incomplete", "interval", "chose these records")

    stripped = deepcopy(emit["first"])
    next(iter(stripped["envelopes"].values()))["disclosures"].clear()
    expect(judged(stripped, key), "failed", "account", "not those")
    expect(judged(emit["first"] | {"audience": "press"}, key), "failed", "account", "audience")
    theirs = emit["first"] | {
        "disclosure_record": signed(emit["first"]["disclosure_record"], STRANGER)
    }
    expect(judged(theirs, key), "incomplete", "account", STRANGER.public.hex())
