"""Seeded properties of the parsers: any input gets a verdict, which can be shown as JSON."""

import json
from copy import deepcopy
from functools import cache

import pytest
from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature
from hypothesis import given
from hypothesis import strategies as st

from capsuleverify.foreign import witnesses
from capsuleverify.foreign.evidence_bundle import unb64url
from capsuleverify.foreign.members import Members
from capsuleverify.present import bundle_view
from capsuleverify.present.results import to_json
from capsuleverify.problems import Malformed
from support.bundles import LocalLog, b64url, judged, orders, sign_checkpoint, whole, witnessed

SCALARS = (
    st.none()
    | st.booleans()
    | st.integers(-2, 2**64)
    | st.sampled_from([1.0, "0" * 64, "\ud800", "stub://x", "padding", 2**53 - 1])
    | st.text(max_size=4)
)
NAMES = st.sampled_from(["v", "seq", "root", "cose", "0" * 64, "\udfff"]) | st.text(max_size=2)


def nested(scalars, names):
    return st.recursive(
        scalars,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
        max_leaves=5,
    )


@cache
def sample():
    return witnessed(whole(3, earlier=1), "", "scrapi+", "rekor+")


def places(value):
    for name in value if isinstance(value, dict) else range(len(value)):
        yield value, name
        if isinstance(value[name], dict | list):
            yield from places(value[name])


def grafted(original, data, values):
    changed = deepcopy(original)
    found = list(places(changed))
    for at in data.draw(st.lists(st.integers(0, len(found) - 1), min_size=1, max_size=3)):
        found[at][0][found[at][1]] = data.draw(values)
    return changed


def shown(report):
    assert report.verdict == "verified" or report.reason
    return json.dumps(
        [to_json(report), to_json(bundle_view.panels(report))], ensure_ascii=False
    ).encode()


@given(st.data())
def test_any_json_in_any_place(emit, data):
    original = data.draw(st.sampled_from([0, 1]).map([sample(), emit["later"]].__getitem__))
    assert shown(judged(grafted(original, data, nested(SCALARS, NAMES))))


@given(st.data())
def test_any_cbor_among_the_signed_claims(data):
    log = LocalLog(orders(3), earlier=1)
    scalars = st.none() | st.integers(-2, 2**64 - 1) | st.binary(max_size=33) | st.floats()
    claims = grafted(log.claims, data, nested(scalars, st.integers(0, 2) | st.text(max_size=2)))
    bundle = log.bundle()
    bundle["checkpoint"]["cose"] = b64url(sign_checkpoint(claims, log.size))
    report = judged(bundle)
    assert shown(report)
    assert (report.verdict == "verified") == (claims == log.claims)


@given(st.binary(max_size=60))
def test_any_bytes_as_a_checkpoint_or_in_a_link(data):
    stated = sample()["checkpoint"] | {"cose": b64url(b"\xd2\x84" + data)}
    assert judged(sample() | {"checkpoint": stated}).verdict != "verified"
    assert judged(f"https://v.example/#{b64url(b'{' + data)}".encode()).verdict == "incomplete"


@given(st.text("AB_-=+ \n", max_size=6))
def test_base64url_has_one_spelling(text):
    try:
        assert b64url(unb64url(text, "it")) == text
    except Malformed:
        assert not text.replace("_", "A").replace("-", "A").isalpha() or len(text) % 4


@given(st.integers(1, 2**256 - 1), st.integers(1, 2**256 - 1), st.integers(1, 8))
def test_der_signatures(r, s, cut):
    der = encode_dss_signature(r, s)
    assert witnesses._r_and_s(der) == r.to_bytes(32) + s.to_bytes(32)
    for wrong in (der[:-cut], der + bytes(cut)):
        with pytest.raises(Malformed):
            witnesses._r_and_s(wrong)


@given(st.dictionaries(st.sampled_from("abcd"), st.just({"x": 1, "y": 2})), st.data())
def test_whatever_is_not_taken_is_named(value, data):
    members, expected = Members(value), []
    for name in value:
        match data.draw(st.sampled_from(["whole", "part", "nothing"])):
            case "whole":
                members.take(name)
            case "part":
                members.object(name).number("x")
                expected.append(f"{name}.y")
            case _:
                expected.append(name)
    assert list(members.unread()) == expected
