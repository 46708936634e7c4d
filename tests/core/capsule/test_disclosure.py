"""Matching kept values to capsules by digest."""

import pytest
from agent_action_capsule import json_digest
from capsule_emit.core import _digest as emit_digest

from capsuleverify.capsule.disclosure import blinded, by_digest, digests_of, reveal

VALUE = {"amount": "49.90", "note": None}
BLINDED = blinded(VALUE, bytes(16))


def holding(digest, **more):
    return {"model_attestation": {"compute_attestation": {"agent_input_digest": digest, **more}}}


PLAIN = holding(json_digest(VALUE))
SALTED = holding(emit_digest(VALUE, "5a17"), digest_salt="5a17")
MARKED = holding(json_digest(BLINDED), digest_blinding={"agent_input": "1d"})


@pytest.mark.parametrize(
    ("capsule", "kept", "shown"),
    [
        (PLAIN, VALUE, VALUE),
        (holding(json_digest(None)), None, None),
        (SALTED, VALUE, {"amount": "49.90"}),
        (SALTED, VALUE | {"refused": []}, {"amount": "49.90"}),
        (MARKED, BLINDED, VALUE),
        (holding(json_digest(BLINDED)), BLINDED, BLINDED),
    ],
)
def test_a_kept_record_is_found_by_digest_and_shows_only_what_that_covers(capsule, kept, shown):
    digest = digests_of(capsule)["agent_input"]
    envelope = {"capsule": capsule, "disclosures": {"agent_input": kept}}
    for offered in by_digest(kept, ["5a17"]), by_digest(envelope):
        assert reveal(digest, offered[digest.hex]).value == shown
    assert reveal(digest, {"amount": "99.90"}) is None


def test_what_stands_for_no_digest():
    assert by_digest({"amount": 49.9}) == {}
    assert digests_of(MARKED)["agent_input"].hex not in by_digest(VALUE)
    assert digests_of(holding("not hex")) == digests_of([]) == {}


def test_digests_compare_only_if_they_were_made_alike():
    capsules = PLAIN, SALTED, holding("0" * 64, digest_salt="other"), MARKED
    digests = [digests_of(capsule)["agent_input"] for capsule in capsules]
    for one in digests:
        assert [other for other in digests if one.comparable(other)] == [one]
