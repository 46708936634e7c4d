"""The values that a sender chooses never make the story false."""

import pytest

from capsuleverify.capsule.canonical import jcs, json_digest
from capsuleverify.capsule.disclosure import digest_under_salt
from capsuleverify.log.enclosure import MAX_CAPSULES, enclose, open_enclosure
from capsuleverify.log.permalink import parse_address, permalink
from capsuleverify.present.values import fields_of
from capsuleverify.problems import TooLarge
from reading.test_sharing import HOME, packed, showing, visit
from support import cli
from support.logs import STRANGER, Log
from support.trails import step

SMALL, LARGE = {"amount": "49.90"}, {"amount": "4990.00"}
ALL, SOME = {"update": "accounts"}, {"update": "accounts", "where": {"closed_at": None}}


def digest(value, salt=None):
    return digest_under_salt(jcs(value), salt) if salt else json_digest(value)


def holding(name, value, salt=None):
    compute = {name: digest(value, salt)} | ({"digest_salt": salt} if salt else {})
    return {"model_attestation": {"compute_attestation": compute}}


def approved_and_run(approved, ran):
    """Each is a value and its salt."""
    approval = step("approved", **holding("action_digest", *approved))
    return [approval, step("confirmed", approval, **holding("agent_input_digest", *ran))]


def told(folder, capsules, *shown):
    (log := Log(folder)).add(*capsules)
    values = {digest(*one): one[0] for one in shown}
    answer = visit(log, showing(log, capsules[0], [], values))[0]
    assert answer["report"]["verdict"] == "verified"
    return answer["trail"]


def notes(trail):
    return [value["notes"] for value in trail["values"]]


def test_values_that_differ_only_in_a_null_member_keep_their_alarm(tmp_path):
    trail = told(tmp_path, approved_and_run([SOME], [ALL]), [SOME], [ALL])
    assert "approved a different input" in trail["summary"]
    assert notes(trail) == [
        ["A human approved this very input, in entry 0."],
        ["The action ran on this input, in entry 1."],
    ]


def test_a_salted_digest_that_drops_a_null_member_proves_neither_same_nor_other(tmp_path):
    trail = told(tmp_path, approved_and_run([SOME], [ALL, "s"]), [SOME], [ALL, "s"])
    assert not trail["findings"]
    assert [len(one) for one in notes(trail)] == [1, 1]


@pytest.mark.parametrize(
    ("shown", "missing"),
    [
        ([SMALL, "a"], "The input that ran, in entry 1, is not shown, and may differ."),
        (
            [LARGE, "b"],
            "The input that a human approved, in entry 0, is not shown, and may differ.",
        ),
    ],
)
def test_an_input_that_is_left_out_is_named(tmp_path, shown, missing):
    [said] = notes(told(tmp_path, approved_and_run([SMALL, "a"], [LARGE, "b"]), shown))
    assert missing in said


def test_showing_only_the_request_does_not_hide_the_input(tmp_path):
    approval = step("approved", **holding("action_digest", SMALL, "a"))
    run = step("sent", approval, request="POST", **holding("agent_input_digest", LARGE, "b"))
    said, _ = notes(told(tmp_path, [approval, run], [SMALL, "a"], ["POST"]))
    assert said[-1] == "The input that ran, in entry 1, is only partly shown, and may differ."


def test_a_confirmation_of_a_dispatch_needs_no_input(tmp_path):
    sent = step("sent", input=SMALL)
    trail = told(tmp_path, [sent, step("confirmed", sent, "confirms")], [SMALL])
    assert notes(trail) == [["The action ran on this input, in entry 0."]]


def test_a_response_names_its_step_and_a_missing_last_one(tmp_path):
    failed = step("failed", response="declined")
    (log := Log(tmp_path)).add(failed, retry := step("confirmed", failed))
    first = {digest("declined"): "declined"}
    out = cli("verify", showing(log, retry, [], first), "--log", log.site).stdout
    assert (
        "What came back, checked against its digest in entry 0:\n  declined\n"
        "It is from entry 0 (Failed).\n"
        "What came back in the last step, entry 1 (Confirmed), is not shown.\n"
    ) in out
    trail = visit(log, showing(log, retry, [], first | {digest("ok"): "ok"}))[0]["trail"]
    assert notes(trail) == [["It is from entry 0 (Failed)."], ["It is from entry 1 (Confirmed)."]]


def test_a_copy_of_a_digest_without_its_salt_does_not_fail_the_true_value(tmp_path):
    approval = step("approved", **holding("action_digest", SMALL, "a"))
    copied = {"compute_attestation": {"agent_input_digest": digest(SMALL, "a")}}
    stranger = step("noted", approval, by=STRANGER, model_attestation=copied)
    [value] = told(tmp_path, [approval, stranger], [SMALL, "a"])["values"]
    assert value["fields"] == [["amount", "49.90"]]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"x": {"y": 1}}, {"x / y": 1}),
        ({"x": [1]}, {"x": {"1": 1}}),
        ({"": 1}, 1),
        ({"/": 1}, {'"/"': 1}),
        ({"x": None}, {"x": "null"}),
        ("", '""'),
    ],
)
def test_values_that_differ_have_different_fields(one, other):
    assert list(fields_of(one)) != list(fields_of(other))


def test_a_link_carries_only_so_many_capsules(tmp_path):
    vkey = Log(tmp_path).vkey

    def opened(count):
        show = packed(b'{"capsules":[%b]}' % b",".join([b"{}"] * count))
        return open_enclosure(parse_address(permalink(HOME, "a" * 64, vkey, show)))

    assert len(opened(MAX_CAPSULES).texts) == MAX_CAPSULES
    assert isinstance(opened(MAX_CAPSULES + 1), TooLarge)
    with pytest.raises(TooLarge):
        enclose([{}] * (MAX_CAPSULES + 1))
