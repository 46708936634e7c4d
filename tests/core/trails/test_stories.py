"""Stories with several keys, ledgers and effects, and the words that they are told in."""

import json
from itertools import permutations

import pytest

from capsuleverify.log.producers import Producer, Producers
from capsuleverify.present.trail_words import trail_view
from capsuleverify.trails.fold import trails_of
from capsuleverify.trails.rules import trails_among, trails_around
from capsuleverify.trails.trail import NO_KEYS, Filter, KnownKeys
from support import ROOT, need
from support.logs import STRANGER
from support.trails import members, step, story

DESK = bytes.fromhex("b8bcd1393160c1814b11601e272302201d792983f914cbda2e44f30d55d7225d")


def listing(key, *agents, standing="active"):
    return KnownKeys((), Producers({key: Producer(key, "desk", agents, (), standing, 0)}))


def told(trails):
    return [" ".join([trail.state, trail.human, *trail.findings]) for trail in trails]


REGISTERED = listing(DESK, "approval-desk@v1", "po-agent@v1")
CLAIMED = "Another key, b8bcd1393160, claims that"


@pytest.mark.parametrize(
    ("names", "known", "expected", "words"),
    [
        ("desk-refuses", NO_KEYS, ["confirmed none effect_after_refusal signer_changed"],
         f"It went ahead and was confirmed. {CLAIMED} a human refused it."),
        ("desk-refuses", REGISTERED, ["confirmed refused effect_after_refusal"],
         "A human refused it, yet it went ahead and was confirmed."),
        ("desk-reverts", NO_KEYS, ["unsettled none signer_changed"],
         f"{CLAIMED} it went ahead and was later reverted."),
        ("desk-reverts", REGISTERED, ["reverted none"], "was later reverted."),
        ("stranger-approves", NO_KEYS, ["unsettled none signer_changed"],
         "claims that a human approved it and that it went ahead and was confirmed."),
        ("stranger-approves stranger-signs-root", NO_KEYS, ["unsettled none signer_changed"],
         "It is waiting for a human. Another key"),
        ("stranger-first", NO_KEYS, ["unsettled refused concurrent_supersedes signer_changed"],
         "A human refused it, and nothing is recorded as sent. Another key"),
        ("other-amount", NO_KEYS, ["confirmed approved approved_other_input"],
         "A human approved a different input, yet it went ahead"),
        ("old-resolves", NO_KEYS, ["confirmed refused effect_after_refusal", "refused refused"],
         "A human refused it"),
        ("guardrail", NO_KEYS, ["open none", "confirmed none"], "carry out “text_check”"),
        ("notice-after-refusal", NO_KEYS,
         ["unconfirmed none", "refused refused", "unconfirmed none after_other_refusal"],
         "“send_message” (“tell-requester”). A human had refused to let it send a payment."),
        ("never-ended", NO_KEYS, ["pending none"], "planned to send a payment"),
        ("late-approval", NO_KEYS, ["refused refused"], "only after the hold had lapsed"),
        ("zero-parent", NO_KEYS, ["recorded none", "confirmed none"], "confirmed result"),
    ],
)  # fmt: skip
def test_the_stories_with_known_answers(names, known, expected, words):
    cases = ROOT.parent / "shared" / "cases" / "stories"
    need(cases.is_dir(), "the cases in ../shared/cases")
    texts = [(cases / f"{name}.jsonl").read_text() for name in names.split()]
    trails = trails_of(members(map(json.loads, "".join(texts).splitlines())), known)
    assert told(trails) == expected
    assert words in trail_view(trails[-1]).summary


@pytest.mark.parametrize(
    ("known", "human"),
    [
        (NO_KEYS, "none"),
        (KnownKeys([STRANGER.public]), "refused"),
        (listing(STRANGER.public), "refused"),
        (listing(STRANGER.public, "agent 1", standing="retired"), "refused"),
        (listing(STRANGER.public, "agent 1", standing="compromised"), "none"),
        (listing(STRANGER.public, "desk"), "none"),
    ],
)
def test_who_may_speak_in_any_order_of_publishing(known, human):
    asked = step("asked")
    refused = step("refused", cites=[asked], by=STRANGER, developer="desk")
    for order in permutations([asked, refused, step("confirmed", asked, "confirms")]):
        [trail] = trails_of(members(order), known)
        assert (trail.state, trail.human) == ("confirmed", human)
        assert "effect_after_refusal" in trail.findings
        assert trail.root.capsule_id == asked["capsule_id"]


def test_a_strangers_step_is_a_claim_and_the_real_one_stands():
    asked = step("asked")
    capsules = [asked, step("approved", asked, by=STRANGER), step("refused", asked)]
    [trail] = trails_of(members(capsules))
    _, claim, real = trail_view(trail, names={STRANGER.public.hex(): "desk"}).steps
    assert real.notes == []
    assert "only the claim" in claim.notes[0]
    assert f"producers add SITE {STRANGER.public.hex()}" in claim.asides[0]
    assert claim.label == "Claimed: approved"
    assert claim.signed.startswith("Signed by “desk”")
    found = [
        s for s in ("unsettled", "refused", "pending", "open") if Filter(state=s).matches(trail)
    ]
    assert found == ["unsettled", "refused", "pending"]


def test_a_stranger_cannot_part_an_action_from_its_refusal():
    asked, refused, paid = story("asked", "refused", "confirmed")
    early = {"timestamp": "2020-01-01T00:00:00Z", "action_id": asked["action_id"]}
    decoy = step("sent", asked, "confirms", of="a_note", by=STRANGER, **early)
    [trail] = trails_around(asked["capsule_id"], members([asked, decoy, refused, paid]))
    assert told([trail]) == ["confirmed refused effect_after_refusal"]


def test_one_decision_on_two_actions_is_in_both_and_a_result_only_in_its_own():
    first, second = step("asked", name="first"), step("asked", name="second")
    both = step("approved", cites=[first, second])
    done = step("confirmed", both, "confirms", name="first")
    group = members([first, second, both, done])
    assert told(trails_around(both["capsule_id"], group)) == [
        "confirmed approved",
        "pending approved",
    ]


@pytest.mark.parametrize(("minute", "human"), [("05", "approved"), ("06", "none"), ("07", "none")])
def test_an_approval_beside_the_effect_counts_only_if_it_is_earlier(minute, human):
    asked = step("asked", timestamp="2026-03-04T05:00:00Z")
    approved = step("approved", asked, timestamp=f"2026-03-04T05:{minute}:07Z")
    [trail] = trails_of(members([asked, approved, step("confirmed", asked, "confirms")]))
    assert trail.human == human
    assert "No human decision" not in trail_view(trail).summary + trail_view(trail).human


def test_a_capsule_whose_citation_is_never_logged_stands_by_itself_and_says_so():
    [trail] = trails_of(members([step("confirmed", cites=[step("asked")])]))
    assert told([trail]) == ["confirmed none"]
    assert "was not found" in trail_view(trail).steps[0].notes[0]


def test_a_withheld_capsule_keeps_its_place_and_any_filter_may_match_its_trail():
    looked = step("sent", of="read_stock")
    asked = step("blocked", looked, "confirms")
    capsules = members([looked, asked, refused := step("refused", asked)])
    known, unknown = trails_of([*capsules[:2], capsules[2]._replace(outline=None)])
    assert (known.state, unknown.state, len(unknown.members)) == ("unconfirmed", "unknown", 2)
    assert Filter(state="refused", agent="another", start="2030-01-01").matches(unknown)
    assert Filter(capsule=refused["capsule_id"]).matches(unknown)
    assert not Filter(capsule=looked["capsule_id"]).matches(unknown)
    [blind] = trails_of(member._replace(outline=None) for member in capsules)
    assert (blind.state, len(blind.members)) == ("unknown", 3)


def test_past_a_limit_a_trail_is_unknown_and_every_filter_lists_it(monkeypatch):
    capsules = members(story("asked", "refused", "confirmed"))
    assert told(trails_among(capsules, whole=False)) == ["unknown refused effect_after_refusal"]
    monkeypatch.setattr("capsuleverify.trails.graph.STEPS_PER_CAPSULE", 1)
    [trail] = trails_among(capsules)
    assert (trail.state, trail.whole, len(trail.members)) == ("unknown", False, 3)
    assert Filter(finding="effect_after_refusal", capsule="0000").matches(trail)


def test_an_empty_operator_is_no_change():
    asked = step("asked")
    assert trails_of(members([asked, step("approved", asked, operator="")]))[0].findings == ()
