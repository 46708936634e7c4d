"""Each hash, number and member of a bundle is changed in turn.

We never say `verified` where the reference's strict mode does not say VALID.
"""

import json
from base64 import urlsafe_b64decode
from collections import Counter
from copy import deepcopy
from random import Random

import pytest
from capsule_emit.disclose import Disclosure, verify_disclosure

from capsuleverify.text import b64, unb64
from support.bundles import (
    LocalLog,
    b64url,
    changes,
    judged,
    orders,
    reference_verdict,
    sign_checkpoint,
    whole,
    witnessed,
)

BUNDLES = {
    "a whole log": lambda: whole(3),
    "the tail of a log with an earlier checkpoint": lambda: whole(11, earlier=3, first=10),
    "witnessed": lambda: witnessed(whole(1), "", "scrapi+", "rekor+"),
    "selected": lambda: LocalLog(orders(7)).bundle(None, root=4, closure_depth=0),
}
# What the producer is free to say or to leave out. No other change may be verified.
FREE = {
    "completeness": {"closure_depth", "missing", "payloads_mode", "suppressed_fields"},
    "checkpoint": {"key_id", "timestamp", "prev_size", "prev_root", "witnesses"},
}


def is_free(path):
    if path[0] == "records":
        return path[-2:] in [("signature", "upper"), ("key_id", "upper")]
    return path[0] == "disclosures" or path[1] in FREE.get(path[0], ())


def compare(path, bundle):
    ours, theirs = judged(bundle).verdict, reference_verdict(bundle)
    assert ours != "verified" or theirs == "VALID", path
    return ours, theirs


@pytest.mark.parametrize("name", BUNDLES)
def test_each_change_to_a_bundle(name):
    bundle, seen = BUNDLES[name](), Counter()
    honest = ("incomplete", "INCOMPLETE") if name == "selected" else ("verified", "VALID")
    assert compare((), bundle) == honest
    for path, changed in changes(bundle, Random(name)):
        if not isinstance(changed, dict):
            continue
        seen[verdicts := compare(path, changed)] += 1
        assert verdicts[0] != "verified" or is_free(path), path
        if path[0] == "completeness_certificate" and path[-1] == "letter" and "kind" not in path:
            assert verdicts[0] == "failed", path
    assert seen["failed", "INVALID"] > 100


def test_each_byte_of_a_signed_checkpoint():
    bundle = whole(2, earlier=1)
    signed = urlsafe_b64decode(bundle["checkpoint"]["cose"] + "==")
    for at in range(len(signed)):
        flipped = signed[:at] + bytes([signed[at] ^ 1]) + signed[at + 1 :]
        bundle["checkpoint"]["cose"] = b64url(flipped)
        assert judged(bundle).verdict != "verified", at


def test_each_change_to_the_claims_that_the_log_itself_signs():
    log = LocalLog(orders(7), earlier=3)
    bundle = log.bundle(7)

    def spoilt(value):
        if isinstance(value, bytes):
            yield from (value[:-1], value[:-1] + bytes([value[-1] ^ 1]))
        elif isinstance(value, dict):
            for name, item in value.items():
                yield {other: value[other] for other in value if other != name}
                yield from (value | {name: new} for new in spoilt(item))
            yield value | {"added": 1}
        elif isinstance(value, list):
            for at, item in enumerate(value):
                yield from ([*value[:at], new, *value[at + 1 :]] for new in spoilt(item))
            yield [*value, bytes(32)]
        else:
            yield from (value * 2, None)

    for claims in spoilt(log.claims):
        bundle["checkpoint"]["cose"] = b64url(sign_checkpoint(claims, log.size))
        assert compare(claims, bundle)[0] != "verified", claims


def test_each_change_to_a_rekor_entry():
    bundle = witnessed(whole(1), "rekor+")
    [stamp] = bundle["checkpoint"]["witnesses"]
    for path, entry in changes(json.loads(unb64(stamp["receipt_b64"])), Random(1)):
        stamp["receipt_b64"] = b64(json.dumps(entry).encode())
        assert compare(path, bundle)[0] != "verified" or path[0] == "uuid", path


@pytest.mark.parametrize("name", ["first", "later"])
def test_each_change_to_a_disclosure_file(emit, name):
    file = deepcopy(emit[name])
    for proof in file["bundles"].values():  # Their only witness is a stub.
        for checkpoint in filter(None, (proof["checkpoint"], proof["prior_checkpoint"])):
            del checkpoint["witnesses"]
    key = file["disclosure_record"]["key_id"]
    assert judged(file, key).verdict == "verified"
    assert verify_disclosure(Disclosure.from_dict(file))[0]
    for path, changed in changes(file, Random(name)):
        if isinstance(changed, dict) and judged(changed, key).verdict == "verified":
            assert verify_disclosure(Disclosure.from_dict(changed))[0], path
            assert path[-1] == "upper" or path[-2:] == ("checkpoint_cose", "None"), path
