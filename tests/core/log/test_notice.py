"""The bytes of a notice, and the rules of a list of producers."""

from datetime import UTC, datetime

import cbor2
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from capsuleverify.capsule.outline import outline_of
from capsuleverify.capsule.times import date_of
from capsuleverify.log import notice as wire
from capsuleverify.log.entry import LAST_TIME, Author, make_signed_entry
from capsuleverify.log.notice import Takedown, parse_notice
from capsuleverify.log.producers import Producer, Producers
from capsuleverify.problems import Malformed, Unproven
from support.notices import TIME, URL, key, notice

LOG, A, B, C = key("log"), b"a" * 32, b"b" * 32, b"c" * 32
ROW = [A, "Billing", ["agent"], [], 0, TIME]
SOUND = {
    "producers": {"producers": [ROW], "forbidden": ["email"]},
    "withheld": {"capsule": A, "reason": "why"},
    "recovery": {"key": A, "previous": None, "consent": None},
    "handover": {"previous": B, "consent": [A, b"s" * 64]},
}


def entry(kind, heads=None, **changes):
    payload = {"size": 7, "root": B, **SOUND.get(kind, {}), **changes}
    payload = {name: value for name, value in payload.items() if value is not ...}
    author = Author(URL, TIME, heads or {}, LOG.public, LOG.sign)
    return make_signed_entry(author, wire.CONTENT_TYPE, kind, cbor2.dumps(payload), {})


@pytest.mark.parametrize("kind", SOUND)
def test_each_kind_has_the_documented_bytes(kind):
    data = entry(kind, {"withheld": 3})
    parsed = parse_notice(data)
    assert (parsed.kind, parsed.position, parsed.heads) == (kind, 7, {"withheld": 3})
    assert notice(parsed.body, LOG, 7, B, parsed.heads).data == data


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        *((kind, {name: ...}) for kind in SOUND for name in ("size", "root", *SOUND[kind])),
        *((kind, {name: 1.5}) for kind in SOUND for name in ("size", "root", *SOUND[kind])),
        *((kind, {"more": 1}) for kind in SOUND),
        ("withheld", {"size": True}),
        ("withheld", {"size": -1}),
        ("withheld", {"reason": ""}),
        ("withheld", {"reason": "x" * 501}),
        ("withheld", {"heads": {"withheld": 7}}),
        ("withheld", {"heads": {"withheld": -1}}),
        ("withheld", {"heads": {"withheld": True}}),
        ("producers", {"producers": [ROW, ROW]}),
        ("producers", {"forbidden": ["x" * 201]}),
        *(("producers", {"producers": [[*ROW[:n], None, *ROW[n + 1 :]]]}) for n in range(6)),
        ("producers", {"producers": [[*ROW[:4], 3, TIME]]}),
        ("handover", {"key": A}),
    ],
)
def test_a_malformed_notice(kind, changes):
    with pytest.raises(Malformed):
        parse_notice(entry(kind, **changes))


def test_a_kind_from_a_later_format_is_not_a_contradiction():
    with pytest.raises(Unproven, match="newer verifier"):
        parse_notice(entry("frozen"))


def test_another_entry_is_no_notice():
    assert parse_notice(b"hello") is None


def test_the_longest_notice_fits_in_an_entry():
    fields = Producers({}, tuple(f"{n:0198}" for n in range(319)))
    assert 0 <= wire.MAX_LISTS_BYTES - wire.lists_size(fields) < 200
    heads, url = dict.fromkeys(wire.KINDS, 2**63), "https://" + "a" * 202
    assert len(notice(fields, LOG, 2**63 + 1, B, heads, url).data) + 200 <= 0xFFFF
    assert len(notice(Takedown("00" * 32, "𝄞" * wire.MAX_REASON), LOG).data) < 3000


@given(st.integers(0, LAST_TIME))
@example(0)
@example(951782400)  # 29 February 2000
@example(4107542400)  # 1 March 2100
@example(LAST_TIME)
def test_dates(time):
    assert date_of(time) == datetime.fromtimestamp(time, UTC).date().isoformat()


def listing(*producers, forbidden=()):
    return Producers({one.key: one for one in producers}, forbidden)


def code(producers, signers, **capsule):
    capsule = {"developer": "agent", "operator": "Co"} | capsule
    found = producers.objection(signers, outline_of(capsule), lambda: capsule)
    return found and found.code


BILLING = Producer(A, "Billing", ("agent", "other"), ("Co",), "active", TIME)
RETIRED = Producer(B, "", (), (), "retired", TIME)


def test_who_is_admitted():
    assert code(listing(), []) is None
    producers = listing(BILLING, RETIRED)
    assert code(producers, [A]) is code(producers, [C, B, A]) is None
    assert code(producers, []) == code(producers, [C]) == "producer_not_registered"
    assert code(producers, [A], developer="agent 2") == "producer_not_allowed"
    assert code(producers, [A], operator="co") == "producer_not_allowed"
    assert code(producers, [B]) == "producer_retired"
    assert code(listing(RETIRED), [C]) == "producer_not_registered"


@pytest.mark.parametrize(
    ("field", "members", "found"),
    [
        ("email", {"email": None}, True),
        ("email", {"a": [[{"b": {"email": {}}}]]}, True),
        ("b.email", {"a": {"b": [{"email": 1}]}}, True),
        ("b.email", {"b.email": 1}, True),
        ("b.email", {"b": {"c": {"email": 1}}}, False),
        ("email", {"emails": 1, "an_email": 1, "x": "email"}, False),
    ],
)
def test_forbidden_fields(field, members, found):
    assert (code(listing(forbidden=(field,)), [], **members) == "field_forbidden") is found


def test_only_a_listed_key_stands_in_for_a_compromised_one():
    producers = listing(BILLING, RETIRED._replace(standing="compromised"))
    own, other = (outline_of({"developer": name, "operator": "Co"}) for name in ("agent", "x"))
    assert producers.compromised([C, B]).key == B
    assert producers.vouch([B, A], own)
    assert not producers.vouch([B, A], other)
    assert not producers.vouch([B, C], own)
