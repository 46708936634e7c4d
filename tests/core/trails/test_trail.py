"""The fold of capsules into trails."""

import json

import pytest

from capsuleverify.capsule.times import day_of, instant_of
from capsuleverify.problems import Malformed
from capsuleverify.trails.fold import trails_of
from capsuleverify.trails.trail import Filter
from support import ROOT, need
from support.logs import STRANGER
from support.trails import members, step, story

AFTER_REFUSAL = ("effect_after_refusal",)


def only(capsules):
    [trail] = trails_of(members(capsules))
    return trail.state, trail.human, trail.findings


def test_the_ledger_with_known_answers():
    cases = ROOT.parent / "shared" / "cases" / "trails"
    need(cases.is_dir(), "the cases in ../shared/cases")
    ledger, answers = (
        list(map(json.loads, (cases / name).read_text().splitlines()))
        for name in ("ledger.jsonl", "answers.jsonl")
    )
    assert [
        (t.id, [m.capsule_id for m in t.members], t.state, t.human, list(t.findings))
        for t in trails_of(members(ledger))
    ] == [(a["trail"], a["capsules"], a["state"], a["human"], a["findings"]) for a in answers]


@pytest.mark.parametrize(
    ("kinds", "expected"),
    [
        ("noted", ("recorded", "none", ())),
        ("blocked", ("open", "none", ())),
        ("asked noted", ("open", "none", ())),
        ("asked escalated", ("open", "none", ())),
        ("denied escalated", ("open", "none", ())),
        ("denied noted", ("refused", "none", ())),
        ("denied sent", ("unconfirmed", "none", ())),
        ("asked approved", ("pending", "approved", ())),
        ("asked sent_by_hand", ("unconfirmed", "approved", ())),
        ("asked approved sent failed", ("failed", "approved", ())),
        ("asked approved denied", ("refused", "approved", ())),
        ("asked refused noted", ("refused", "refused", ())),
        ("asked refused approved confirmed", ("confirmed", "approved", ())),
        ("asked refused sent", ("unconfirmed", "refused", AFTER_REFUSAL)),
        ("asked refused failed", ("failed", "refused", AFTER_REFUSAL)),
        ("asked refused sent approved", ("unconfirmed", "refused", AFTER_REFUSAL)),
        ("asked refused confirmed approved", ("confirmed", "refused", AFTER_REFUSAL)),
        ("asked refused escalated", ("open", "refused", ())),
        ("asked refused escalated approved confirmed", ("confirmed", "approved", ())),
        ("asked refused sent approved confirmed", ("confirmed", "approved", AFTER_REFUSAL)),
        ("sent confirmed approved", ("confirmed", "none", ())),
        ("sent refused failed", ("failed", "refused", ())),
        ("sent refused", ("refused", "refused", ())),
        ("sent refused reverted", ("reverted", "refused", ())),
        ("sent refused confirmed", ("confirmed", "refused", AFTER_REFUSAL)),
        ("sent confirmed refused", ("confirmed", "none", ())),
        ("sent confirmed reverted", ("reverted", "none", ())),
    ],
)
def test_how_a_story_ends(kinds, expected):
    capsules = story(*kinds.split())
    assert only(capsules) == expected
    assert only(capsules[::-1]) == expected, "a link proves which came first"


def test_a_decision_that_lost_does_not_stand_but_its_effect_counts():
    asked, refused = story("asked", "refused")
    findings = ("effect_after_refusal", "concurrent_supersedes")
    sent = step("sent_by_hand", asked)
    assert only([asked, refused, sent]) == ("unconfirmed", "refused", findings)
    assert only([asked, refused, step("escalated", asked)]) == ("refused", "refused", findings[1:])


def test_other_relations_join_nothing_and_a_restated_item_is_not_open_twice():
    asked = step("asked")
    others = [step("approved", asked, "follows"), step("asked", asked, "duplicates")]
    assert [t.state for t in trails_of(members([asked, *others]))] == [
        "open",
        "pending",
        "recorded",
    ]


def test_a_policy_that_claims_to_be_human_is_not_believed():
    claim = {"decision": "accept", "approver": "policy", "human_disposed": True}
    assert only([step("noted") | {"disposition": claim}])[1] == "none"


def test_changes_of_hands():
    asked = step("asked")
    assert only([asked, step("approved", asked, by=STRANGER)])[2] == ("signer_changed",)
    assert only([asked, step("approved", asked, by=None)])[2] == ("signer_changed",)
    assert only([asked, step("approved", asked, operator="Other")])[2] == ("operator_changed",)
    assert only(story("asked", "approved", by=None))[2] == ()

    root, child = members([asked, step("approved", asked, by=STRANGER)])
    [trail] = trails_of([root, child, child._replace(entry=2, first_signers=root.signers)])
    assert (len(trail.members), trail.members[1].entry, trail.findings) == (2, 1, ())


def test_a_withheld_or_absent_member_makes_a_trail_unknown():
    asked, approved, confirmed = members(story("asked", "approved", "confirmed"))
    for held in ([asked._replace(outline=None), approved, confirmed], [approved, confirmed]):
        [trail] = trails_of(held)
        assert (trail.id, trail.state, trail.members) == (asked.capsule_id, "unknown", tuple(held))


@pytest.mark.parametrize(
    ("terms", "matches"),
    [
        ({"agent": "po-agent@v10"}, True),
        ({"agent": "po-agent@v1"}, False),
        ({"agent": "desk", "operator": "Example Co", "action": "O-10"}, True),
        ({"operator": "example co"}, False),
        ({"action": "po-10"}, False),
        ({"effect": "write_order", "state": "confirmed", "human": "approved"}, True),
        ({"effect": "write"}, False),
        ({"finding": "signer_changed"}, False),
        ({"from": "2026-03-05", "to": "2026-03-05"}, True),
        ({"to": "2026-03-04"}, False),
        ({"to": "2026-03-05T01:30:00+01:00"}, True),
        ({"to": "2026-03-05T00:29:59.999Z"}, False),
        ({"from": "2026-03-06", "to": "2026-03-06"}, False),
        ({"from": "2026-03-07 23:59"}, True),
        ({"from": "2026-03-08"}, False),
        ({"agent": ["nobody", "desk"], "human": ["none", "approved"], "ran": "yes"}, True),
        ({"agent": ["nobody", "desk"], "human": ["none", "refused"]}, False),
        ({"action": ["PO-7", "PO-1"], "state": ["open", "confirmed"]}, True),
        ({"model": "m-2", "epoch": ["e0", "e1"]}, True),
        ({"model": "m"}, False),
        ({"epoch": "m-2"}, False),
    ],
)
def test_filters(terms, matches):
    asked = step("asked", developer="po-agent@v10", timestamp="2026-03-04T23:30:00-01:00")
    approved = step(
        "approved",
        asked,
        developer="desk",
        timestamp="2026-03-05T09:00:00Z",
        epoch_id="e1",
        model_attestation={"model_id": "m-2"},
    )
    done = step("confirmed", approved, name="PO-1001", timestamp="2026-03-07T23:59:59.9+00:00")
    [trail] = trails_of(members([asked, approved, done]))
    assert Filter.of(terms).matches(trail) is matches
    assert Filter.of(terms).terms == terms
    assert trail.period == (asked["timestamp"], done["timestamp"])


@pytest.mark.parametrize(
    "terms",
    [
        {"state": "done"},
        {"state": ["open", "done"]},
        {"from": ["2026-03-01", "2026-03-02"]},
        {"from": "4 March"},
        {"to": "2026-02-30"},
        {"from": "2026-03-02", "to": "2026-03-01"},
    ],
)
def test_a_filter_that_cannot_match_is_refused(terms):
    with pytest.raises(Malformed):
        Filter.of(terms)


def test_times_at_the_edges():
    assert day_of("2016-12-31t23:59:60z") == "2016-12-31"
    for text in ("0001-01-01T00:00:00+01:00", "2026-03-04T24:00:00Z", "2026-03-04T09:00:00", ""):
        assert instant_of(text) is None
