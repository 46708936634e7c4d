"""A mirror copies other services' receipts, as far as they can be checked without their keys."""

import shutil

import pytest

from capsulelog.witness import receipts
from support import snapshot
from support.logs import another_machine, capsule
from witness.parties import Witness, fork_of


@pytest.fixture
def mirror(tmp_path):
    return Witness(tmp_path, "ada")


def paths_of(result):
    return [receipt["path"] for receipt in result.details["registered"]]


def test_they_outlast_the_site(log, register, service, mirror):
    log.add(capsule(), capsule())
    assert mirror.mirror(log)
    assert register(log)
    log.add(capsule())
    assert register(log, 0, 2)
    assert mirror.mirror(log).warnings == []
    copied = snapshot(log.site / "receipts")
    assert snapshot(mirror.folder(log) / "receipts") == copied

    shutil.rmtree(log.site / "receipts")
    assert mirror.mirror(log).warnings == []
    assert snapshot(mirror.folder(log) / "receipts") == copied
    key = service.notary.key_file(log.home)
    for entry in range(3):
        assert log.verify(entry, log=mirror.folder(log), service_keys=[key])


def test_a_file_that_is_not_what_its_path_says_is_left_out(log, register, mirror):
    log.add(capsule())
    [older] = paths_of(register(log))
    log.add(capsule())
    [head], (one, two) = paths_of(register(log)), paths_of(register(log, 0, 1))
    sound = {path: (log.site / path).read_bytes() for path in (older, head, one, two)}
    forged = sound[head][:-1] + bytes([sound[head][-1] ^ 1])
    for (for_head, for_one), reason in [
        ((b"<html>", b""), "not a statement with one receipt"),
        ((sound[older], sound[two]), "not for a checkpoint of that size"),
        ((forged, sound[head]), "did not sign the statement"),
        ((bytes(200_000), bytes(200_000)), "larger than"),
    ]:
        (log.site / head).write_bytes(for_head)
        (log.site / one).write_bytes(for_one)
        result = mirror.mirror(log)
        assert result
        assert result.warnings[0].startswith("2 receipts were not copied")
        assert reason in result.warnings[0]
        held = [(mirror.folder(log) / path).exists() for path in (head, one, two)]
        assert held == [False, False, True]


def test_a_receipt_for_another_history_is_a_fork(log, register, mirror):
    fork = fork_of(log, capsule())
    with another_machine():
        assert register(fork)
    log.add(capsule(), capsule())
    shutil.copytree(fork.site / "receipts", log.site / "receipts")
    result = mirror.mirror(log)
    assert "two histories" in result.reason
    assert log.verify(result.details["fork_evidence"]).verdict == "failed"


@pytest.mark.parametrize(("limit", "after"), [("MAX_PER_RUN", 2), ("MAX_TOTAL_BYTES", 1)])
def test_limits(log, register, mirror, monkeypatch, limit, after):
    monkeypatch.setattr(receipts, limit, 1)
    log.add(capsule(), capsule(), capsule())
    assert register(log, 0, 1, 2)
    for count in (1, after):
        assert "Not all receipts" in mirror.mirror(log).warnings[0]
        assert len(list(mirror.folder(log).rglob("*.cose"))) == count
