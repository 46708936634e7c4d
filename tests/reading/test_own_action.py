"""What is shared with one customer has no text or value of another's."""

import json

import pytest

import capsulelog
from capsulelog.reader.own_action import Joined, own_action
from capsuleverify.capsule.disclosure import digests_of
from capsuleverify.log.enclosure import open_enclosure
from capsuleverify.log.permalink import parse_address
from core.trails import test_capsule_emit as emit
from support.logs import STRANGER, Log
from support.trails import paid, signers_of, step


def parts(capsules):
    """For each capsule, the places of those that its reader is shown."""
    joined = {one["capsule_id"]: Joined(one, signers_of(one)) for one in capsules}
    return [[*map([*joined].index, own_action(name, joined).capsules)] for name in joined]


def confirming(*kinds, inputs=None):
    capsules = []
    for at, kind in enumerate(kinds):
        more = {"input": inputs[at]} if inputs else {}
        capsules.append(step(kind, capsules[-1] if capsules else None, "confirms", **more))
    return capsules


def opened(url):
    return open_enclosure(parse_address(url))


@pytest.mark.parametrize(
    ("kinds", "inputs", "together"),
    [
        ("confirmed confirmed", None, False),
        ("confirmed noted", None, False),
        ("confirmed reverted", None, False),
        ("confirmed reverted", "AA", True),
        ("failed confirmed", "AB", False),
        ("failed confirmed", "AA", True),
        ("refused confirmed", None, False),
        ("noted noted", None, False),
        ("asked asked", None, False),
        ("asked noted", None, False),
        ("asked approved", None, True),
        ("asked confirmed", "AB", False),
        ("approved confirmed", "AB", True),
        ("sent sent", None, False),
        ("sent noted", None, False),
        ("sent refused", None, False),
        ("sent confirmed", None, True),
        ("sent confirmed", "AB", False),
    ],
)
def test_which_confirms_links_are_crossed(kinds, inputs, together):
    capsules = confirming(*kinds.split(), inputs=inputs)
    assert parts(capsules) == ([[0, 1]] * 2 if together else [[0], [1]])


def test_one_action_id_is_one_action():
    first = step("failed", name="order")
    assert parts([first, step("confirmed", first, "confirms", name="order")]) == [[0, 1]] * 2


def test_an_approval_given_afterwards_leads_to_no_further_action():
    late = step("approved", alice := step("confirmed"))
    assert parts([alice, late, step("confirmed", late, "confirms")]) == [[0, 1], [0, 1], [2]]


def test_a_capsule_that_answers_two_customers_does_not_join_them():
    alice, bob = confirming("confirmed", "confirmed")
    both = step("noted", alice, cites=[bob], by=STRANGER)
    assert parts([alice, bob, both])[:2] == [[0, 2], [1, 2]]


@pytest.mark.parametrize("salted", [False, True])
@pytest.mark.parametrize("value", [emit.ORDER, {"amount": "5000.00"}])
def test_what_capsule_emit_holds_approves_and_confirms_is_one_action(tmp_path, salted, value):
    ledgers = emit.Ledgers(tmp_path)
    last = ledgers.decide(ledgers.act("planned", verdict="blocked", salt_digests=salted), "approve")
    for status, ran_on in [("dispatched", value), ("confirmed", value), ("confirmed", {"n": 2})]:
        last = ledgers.act(status, ran_on, confirms=last.capsule_id, salt_digests=salted)
    assert parts(emit.read_ledger(ledgers.ours)) == [*[[0, 1, 2, 3]] * 4, [4]]


@pytest.mark.parametrize(
    "adapter", ["agno", "crewai", "langchain", "llamaindex", "microsoft", "openai", "strands"]
)
def test_each_call_of_an_adapter_is_shown_whole(tmp_path, adapter):
    getattr(emit, adapter)(ledgers := emit.Ledgers(tmp_path))
    trails = {tuple(one.entry for one in trail.members) for trail in ledgers.trails()}
    assert set(map(tuple, parts(emit.read_ledger(ledgers.ours)))) == trails


@pytest.mark.parametrize("kind", ["confirmed", "noted"])
def test_no_way_of_sharing_shows_the_next_customer(tmp_path, kind):
    values, links, file = tmp_path / "values", tmp_path / "links.jsonl", tmp_path / "one.json"
    alice = paid(values, "ALICE-1", "10.00", name="alice")
    bob = paid(values, "BOB-2", "999.00", kind, parent=alice, relation="confirms", name="bob")
    log = Log(tmp_path, private=True)
    assert "other actions are joined" in log.add(alice, bob, links=links).warnings[0]
    options = {"texts": [alice, bob], "values": values}
    lines = map(json.loads, links.read_text().splitlines())
    for one, other, line in zip([alice, bob], ["BOB-2", "ALICE-1"], lines, strict=True):
        name = one["capsule_id"]
        with pytest.warns(UserWarning, match="--other-actions"):
            made = capsulelog.link(log.site, name, **options)
        assert len(opened(made).values) == 1
        assert other not in repr(opened(made).values)
        for url in (made, line["permalink"]):
            assert [text.capsule_id for text in opened(url).texts] == [name]
            assert log.verify(url).details["trail"]["state"] == "unknown"
        result = capsulelog.export(name, file, log=log.site, log_key=log.vkey, **options)
        assert "--other-actions" in result.warnings[-1]
        assert other not in file.read_text()
        assert file.read_text().count("action_id") == 1
        assert capsulelog.verify(file, log_key=log.vkey).details["trail"]["state"] == "unknown"
    both = capsulelog.link(log.site, alice["capsule_id"], other_actions=True, **options)
    assert log.verify(both).verdict == "verified"
    assert "BOB-2" not in repr(opened(both).values)


@pytest.mark.parametrize("logged", [3, 2, 0])
def test_another_key_cannot_choose_the_values_by_copying_a_digest(tmp_path, logged):
    values = tmp_path / "values"
    alice, bob = paid(values, "ALICE-1", "10.00"), paid(values, "BOB-2", "999.00")
    copied = {"compute_attestation": {"agent_input_digest": digests_of(bob)["agent_input"].hex}}
    capsules = [alice, bob, step("noted", alice, by=STRANGER, model_attestation=copied)]
    (log := Log(tmp_path)).add(step("noted"), *capsules[:logged])
    with pytest.warns(UserWarning, match="A value was left out"):
        url = capsulelog.link(log.site, alice["capsule_id"], texts=capsules, values=values)
    assert [*opened(url).values] == [digests_of(alice)["agent_input"].hex]
