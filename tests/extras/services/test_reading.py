"""What readers make of the receipts that a log keeps."""

import json
import shutil

import pytest

import capsulelog
from capsuleverify.text import b64, unb64
from support import cli_json, statuses
from support.logs import Log, another_machine, capsule
from support.scrapi import Scrapi
from support.services import CCF, Notary, digest


@pytest.fixture
def key(service, tmp_path):
    return service.notary.key_file(tmp_path)


def flipped(data):
    """In the receipt's signature, which ends just before the statement's payload."""
    at = data.index(b"\xf6\x58\x40") + 10
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


def test_a_checkpoints_receipt_covers_the_entries_under_it(log, register, key):
    log.add(capsule(), capsule())
    register(log)
    assert log.audit(service_keys=[key])
    log.add(capsule())
    result = cli_json("verify", 1, "--log", log.site, "--log-key", log.vkey, "--service-key", key)
    assert (result["verdict"], result["services"][0]["size"]) == ("verified", 2)
    for later in (log.verify(2, service_keys=[key]), log.audit(service_keys=[key])):
        assert (later.verdict, statuses(later)["service"]) == ("incomplete", "not_checked")
    register(log, 2)
    assert log.verify(2, service_keys=[key]).details["services"][0]["entry"] == 2


def test_a_store_is_held_to_the_service_too(log, register, key, tmp_path):
    log.add(first := capsule())
    (store := tmp_path / "store.jsonl").write_text(json.dumps(first) + "\n")
    assert log.verify(store, service_keys=[key]).verdict == "incomplete"
    register(log)
    assert log.verify(store, service_keys=[key])


def test_two_services_with_one_key_id_are_told_apart(log, register, serve, key, tmp_path):
    log.add(capsule())
    (tmp_path / "other").mkdir()
    other = serve(Scrapi(Notary(seed=2), tree=CCF))
    other_key = other.notary.key_file(tmp_path / "other")
    register(log, at=other, service_key=other_key)
    assert log.verify(0, service_keys=[key]).verdict == "incomplete"
    assert log.verify(0, service_keys=[other_key])


@pytest.mark.parametrize("capsules", [(), (0,)])
def test_a_bad_receipt_matters_only_to_a_reader_who_trusts_its_service(
    log, register, key, capsules
):
    log.add(capsule())
    path = log.site / register(log, *capsules).details["registered"][0]["path"]
    for data, verdict in ((flipped(path.read_bytes()), "failed"), (b"<html>", "incomplete")):
        path.write_bytes(data)
        assert log.verify(0, service_keys=[key]).verdict == verdict
        plain = log.verify(0)
        assert plain
        assert "services" not in plain.details
        assert log.audit()


def test_a_receipt_for_something_else_does_not_count(log, register, key, tmp_path):
    log.add(capsule(), capsule())
    path = log.site / register(log, 1).details["registered"][0]["path"]
    path.rename(path.with_name("000.cose"))
    assert log.verify(0, service_keys=[key]).verdict == "incomplete"

    shutil.rmtree(log.site / "receipts")
    stranger = Log(tmp_path / "stranger")
    stranger.add(capsule(), capsule())
    register(stranger)
    shutil.copytree(stranger.site / "receipts", log.site / "receipts")
    assert "not one of this log" in log.verify(0, service_keys=[key]).reason


def test_a_header_that_the_receipt_leaves_out_is_covered_by_the_log(log, service, register, key):
    log.add(capsule())
    service.leaf = lambda _: digest((log.site / "checkpoint").read_bytes())
    path = log.site / register(log).details["registered"][0]["path"]
    assert log.verify(0, service_keys=[key])
    path.write_bytes(path.read_bytes().replace(b"https://", b"httpx://"))
    assert log.verify(0, service_keys=[key]).verdict == "failed"


def test_a_registered_checkpoint_of_another_history_shows_the_fork(log, register, key):
    log.add(capsule())
    fork = log.copy("fork")
    log.add(capsule(), capsule())
    with another_machine():
        fork.add(capsule())
        register(fork)
    shutil.copytree(fork.site / "receipts", log.site / "receipts")
    result = log.verify(0, service_keys=[key])
    assert (result.verdict, "fork" in result.details) == ("failed", True)


def test_an_export_carries_the_receipts(log, register, key, tmp_path):
    log.add(capsule(), capsule())
    register(log)
    register(log, 0)
    log.add(capsule())
    out = tmp_path / "out"
    assert capsulelog.export(0, out, log=log.site, log_key=log.vkey)
    evidence, statements = out / "evidence.json", sorted(out.glob("service-statement-*.cose"))
    assert [capsulelog.verify(one, service_keys=[key]).verdict for one in statements] == [
        "verified"
    ] * 2

    def verdicts():
        results = [
            capsulelog.verify(evidence, log_key=log.vkey, service_keys=k) for k in ([key], [])
        ]
        return [result.verdict for result in results]

    assert verdicts() == ["verified", "verified"]
    assert capsulelog.verify(out, log_key=log.vkey, service_keys=[key])
    unasked = capsulelog.verify(out, log_key=log.vkey)
    assert (unasked.verdict, len(unasked.warnings)) == ("verified", 2)
    for one in statements:
        kept = one.read_bytes()
        one.write_bytes(kept[:-70] + bytes(4) + kept[-66:])
        assert not capsulelog.verify(out, log_key=log.vkey)
        one.write_bytes(kept)
    sound = evidence.read_text()
    for number, change, verdict in (
        (0, lambda kept: {"statement": b64(flipped(unb64(kept["statement"])))}, "failed"),
        (1, lambda kept: {"bridge": kept["bridge"] | {"proof": [b64(bytes(32))]}}, "failed"),
        (1, lambda _: {"bridge": None}, "incomplete"),
        (0, lambda _: {"statement": 7}, "incomplete"),
    ):
        value = json.loads(sound)
        value["registrations"][number] |= change(value["registrations"][number])
        evidence.write_text(json.dumps(value))
        assert verdicts() == [verdict, "verified"]

    evidence.write_text(sound)
    assert capsulelog.export(2, out, log=log.site, log_key=log.vkey)
    assert not list(out.glob("service-statement-*"))
