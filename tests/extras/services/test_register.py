"""`register`: what it signs, what it keeps, and what it refuses."""

import json

import pytest

import capsulelog
from capsulelog.log import writer
from capsuleverify.log.entry import parse_statement
from capsuleverify.problems import Malformed
from capsuleverify.scitt import cose
from capsuleverify.scitt.receipt import parse_receipt
from capsuleverify.tlog.note import parse_note
from log.repositories import Remote, git
from log.stores import MemoryS3
from support import cli_json, snapshot
from support.canaries import leaks, secret
from support.logs import Log, another_machine, capsule
from support.scrapi import problem
from support.services import Notary


def kept(log):
    return snapshot(log.site / "receipts")


def test_the_command_keeps_a_receipt_and_changes_nothing_else(log, service, tmp_path):
    log.add(capsule(), capsule())
    before, key = snapshot(log.site), service.notary.key_file(tmp_path)
    command = ["register", log.site, "--service", service.url, "--service-key", key]
    [receipt] = cli_json(*command, "--key", log.key)["registered"]
    assert (receipt["kind"], receipt["number"], receipt["new"]) == ("checkpoint", 2, True)
    after = snapshot(log.site)
    assert after.keys() - before.keys() == {receipt["path"], "receipts/services.json"}
    assert all(after[path] == before[path] for path in before if not path.endswith(".html"))
    assert capsulelog.verify(log.site / receipt["path"], service_keys=[key])


def test_a_private_log_gives_a_service_no_text(tmp_path, service, register):
    log = Log(tmp_path / "private", private=True)
    log.add(one := secret("a"))
    assert register(log)
    assert register(log, one["capsule_id"])
    assert len(service.statements) == 2
    assert not leaks(snapshot(log.site) | {"sent": b"".join(service.statements)})


def test_what_is_signed_is_no_entry_receipt_or_note(log, service, register):
    log.add(capsule())
    register(log)
    [statement] = service.statements
    message = cose.parse(statement)
    assert message.payload == (log.site / "checkpoint").read_bytes()
    assert parse_statement(statement) is None
    with pytest.raises(Malformed):
        parse_receipt(statement, bytes(32))
    with pytest.raises(Malformed):
        parse_note(cose.to_be_signed(message.protected_bytes, message.payload))


def test_a_second_run_asks_nothing_and_a_rebuild_loses_nothing(log, service, register):
    log.add(first := capsule(), capsule())
    assert register(log)
    assert register(log, first["capsule_id"], 0, 1)
    before = kept(log)
    assert (len(before), len(service.requests)) == (5, 3)
    capsulelog.rebuild(log.site)
    for again in (register(log), register(log, 0, 1)):
        assert {receipt["new"] for receipt in again.details["registered"]} == {False}
    assert (kept(log), len(service.requests)) == (before, 3)


def test_a_damaged_receipt_is_obtained_again(log, register):
    log.add(capsule())
    path = log.site / register(log).details["registered"][0]["path"]
    sound = path.read_bytes()
    path.write_bytes(sound[:-1])
    assert register(log)
    assert path.read_bytes() == sound


def test_a_receipt_that_does_not_verify_is_not_kept(log, service, register, tmp_path):
    log.add(capsule())
    other = Notary(kid=b"key-2", seed=2).key_file(tmp_path)
    assert register(log, service_key=other).verdict == "incomplete"
    service.leaf = lambda _: b"something else"
    assert register(log).verdict == "failed"
    assert not kept(log)


def test_one_refusal_does_not_stop_the_rest_but_an_outage_does(log, service, register):
    log.add(capsule(), capsule(), capsule())
    service.script = [problem(400, "Rejected")]
    result = register(log, 0, 1)
    assert (result.verdict, result.reason[:8], len(kept(log))) == ("incomplete", "entry 0:", 3)
    service.script = [problem(503, "Busy")] * 7
    assert register(log, 0, 2).verdict == "incomplete"
    assert len(service.script) == 1


def test_nothing_is_submitted_for_a_rolled_back_or_forked_site(log, service, register):
    log.add(capsule())
    old, fork = log.copy("old"), log.copy("fork")
    log.add(capsule())
    with another_machine():
        fork.add(capsule())
    for copy in (old, fork):
        with pytest.raises(capsulelog.Refused):
            register(copy)
        with another_machine(), pytest.raises(capsulelog.Refused):
            register(copy, against=log.site)
    assert not service.requests


@pytest.mark.parametrize("capsules", [(), (0,), ("0" * 64,), ("nonsense",), tuple(range(257))])
def test_what_is_not_in_the_log_is_refused(log, service, register, capsules):
    with pytest.raises(capsulelog.CapsulelogError):
        register(log, *capsules)
    assert not service.requests


def test_a_crash_after_the_commit_loses_no_receipt(log, register, monkeypatch):
    log.add(capsule())
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr(writer, "finish_refresh", lambda *_: 1 / 0)
        register(log)
    assert not kept(log)
    head = log.site / "journal" / "head.json"
    altered = log.copy("altered")
    job = json.loads(head.read_text())
    job["job"]["receipts"]["tile/0/000"] = ""
    (altered.site / "journal" / "head.json").write_text(json.dumps(job))
    with pytest.raises(capsulelog.Refused, match="damaged"):
        capsulelog.rebuild(altered.site)
    log.add(capsule())
    assert len(kept(log)) == 2


def test_receipts_are_pushed(tmp_path, register):
    remote = Remote(tmp_path)
    log = remote.start()
    log.add(capsule(), push=True)
    path = register(log, push=True).details["registered"][0]["path"]
    assert f"site/{path}" in git(remote.path, "ls-tree", "-r", "--name-only", "main")


def test_receipts_are_kept_in_a_bucket(tmp_path, service, register, monkeypatch):
    monkeypatch.setattr("capsulelog.storage.bucket.S3Store", MemoryS3())
    log = Log(tmp_path, site="s3://logs/site")
    log.add(capsule())
    assert register(log)
    assert log.verify(0, service_keys=service.notary.key_file(tmp_path))
