from datetime import UTC, datetime

import agent_action_capsule
import pytest

import capsulelog
from capsuleverify.capsule.canonical import json_digest
from plimsoll.builder import SESSION, Bundle, one_call, refusal, run_import

LOST = {"unanswered": "deadline_exceeded", "session": SESSION}


@pytest.mark.parametrize(
    ("kind", "changes", "verdict", "reason"),
    [
        ("javascript", {"result": {"exit_code": 1}}, "executed", None),
        ("cell", {}, "executed", None),
        ("project", {"result": {"outcome": 1, "steps": [{"timed_out": True}]}}, "executed", None),
        ("javascript", {"result": {"timed_out": True}}, "timeout", ("outcome", "timed_out")),
        ("cell", {"result": {"timed_out": True}}, "timeout", ("outcome", "timed_out")),
        ("project", {"result": {"outcome": 3}}, "timeout", ("outcome", "timed_out")),
        ("project", {"result": {"outcome": 2}}, "errored", ("outcome", "setup_failed")),
        ("project", {"result": {"outcome": 4}}, "errored", ("outcome", "protocol_error")),
        ("project", {"result": {"outcome": 5}}, "errored", ("outcome", "runner_failed")),
        ("cell", LOST, "errored", ("unanswered", "deadline_exceeded")),
    ],
)
def test_each_outcome(tmp_path, kind, changes, verdict, reason):
    [capsule] = run_import(tmp_path, one_call(kind, **changes))
    effect = capsule["effect"]
    assert capsule["disposition"] == {
        "decision": "accept",
        "approver": "policy",
        "human_disposed": False,
        "verdict_class": verdict,
    } | ({"reason_digest": json_digest({f"plimsoll_{reason[0]}": reason[1]})} if reason else {})
    assert (effect["status"], capsule["assurance"]["effect_mode"], "response_digest" in effect) == (
        ("dispatched", "dispatched_unconfirmed", False)
        if reason
        else ("confirmed", "confirmed", True)
    )
    assert effect["request_digest"] == json_digest({"protocol": 9, kind: {}})
    assert agent_action_capsule.verify(capsule).ok


@pytest.mark.parametrize(
    ("kind", "changes", "cause"),
    [
        ("javascript", {"run": {"grant_profile": "crm"}}, "a call granted “crm”"),
        ("project", {"run": {"grant_profile": "crm"}, **LOST}, "a call granted “crm”"),
        ("module", {}, "a module run"),
        ("javascript", {"response": {"javascript": None, "module": {}}}, "a module run"),
        ("files", {}, "a files call"),
        ("files", LOST, "a files call"),
        ("javascript", {"response": {"javascript": None}}, "no javascript, project or cell result"),
        ("project", {}, "the outcome “unspecified”"),
        ("project", {"result": {"outcome": 6}}, "the outcome “6”"),
        ("project", {"result": {"outcome": -1}}, "the outcome “-1”"),
        ("cell", {"ended_unix_ms": 2**63 - 1}, "years 1 to 9999"),
        ("cell", {"ended_unix_ms": -(2**50)}, "years 1 to 9999"),
        ("cell", {"policy": "p" * 300_000}, "256 KiB"),
    ],
)
def test_one_refused_call_refuses_them_all(tmp_path, kind, changes, cause):
    bundle = Bundle().call().call(kind, **changes).close().checkpoint()
    message = refusal(tmp_path, bundle)
    assert message.startswith("line 2 of the bundle: ")
    assert cause in message


def test_a_bundle_needs_a_call(tmp_path):
    assert "no call" in refusal(tmp_path, Bundle().close().checkpoint())


@pytest.mark.parametrize(
    ("record", "tail"),
    [
        ({}, ""),
        (
            {"policy": "p q", "software_identity": "s", "environment": "e"},
            " environment=e software=s policy=p q",
        ),
    ],
)
def test_the_runtime_names_what_the_record_states(tmp_path, record, tail):
    [capsule] = run_import(tmp_path, one_call(**record))
    runtime = f"plimsoll provider=docker isolation=container{tail}"
    assert capsule["model_attestation"] == {"compute_attestation": {"runtime": runtime}}


@pytest.mark.parametrize(
    ("ended", "spelt"), [(1000, "1970-01-01T00:00:01Z"), (1010, "1970-01-01T00:00:01.010000Z")]
)
def test_the_timestamp_is_the_end_of_the_call(tmp_path, ended, spelt):
    [capsule] = run_import(tmp_path, one_call(started_unix_ms=0, ended_unix_ms=ended))
    assert capsule["timestamp"] == capsule["provenance_mode"]["source_asserted_at"] == spelt


@pytest.mark.parametrize(
    ("given", "spelt"),
    [
        ("2024-01-01T01:30:00+02:00", "2023-12-31T23:30:00Z"),
        ("2024-01-01t00:00:00.000z", "2024-01-01T00:00:00Z"),
        ("2023-11-14T22:13:20.250001999Z", "2023-11-14T22:13:20.250001Z"),
        (datetime(2024, 1, 1, tzinfo=UTC), "2024-01-01T00:00:00Z"),
    ],
)
def test_the_import_time_is_utc_and_cut_to_microseconds(tmp_path, given, spelt):
    [capsule] = run_import(tmp_path, one_call(), imported_at=given)
    assert capsule["provenance_mode"]["imported_at"] == spelt


@pytest.mark.parametrize("seconds", ["19", "20.25", "20.2500009"])
def test_the_import_comes_strictly_after_every_call(tmp_path, seconds):
    message = refusal(tmp_path, one_call(), imported_at=f"2023-11-14T22:13:{seconds}Z")
    assert "must be after the end of the call, 2023-11-14T22:13:20.250000Z" in message


def test_two_identical_runs_are_one_capsule(tmp_path):
    first, second = run_import(tmp_path, Bundle().call().call().checkpoint())
    assert first == second
    assert capsulelog.check(tmp_path / "out").verdict == "verified"
