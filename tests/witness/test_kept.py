"""An entry that was once witnessed stays witnessed, though the witness serves no checkpoint."""

import shutil
import threading
from dataclasses import replace
from hashlib import sha256

import pytest

import capsulelog
from capsulelog.log.journal import refresh_job
from capsulelog.log.writer import run_keyless
from capsulelog.watching import watcher
from capsulelog.witness.cosign import Collector
from capsuleverify.ports import quiet
from log.stores import MemoryS3
from support.logs import Log, capsule, chain
from witness.parties import Host, Live, checkpoint_at, cosign, fork_of, write_policy


def kept_in(site, witness):
    return site / "witnessed" / sha256(witness.vkey.encode()).hexdigest()


def sizes(result):
    return [witness["size"] for witness in result.details["witnesses"]]


def test_through_appends_a_rebuild_a_rotation_and_into_evidence(log, live):
    log.add(first := capsule())
    assert cosign(log, live)
    policy = log.home / "policy"
    log.add(second := capsule())
    capsulelog.rebuild(log.site)
    log.rotate("second.key")
    for _ in ("the first key", "the second key"):
        result = log.verify(first, policy=policy)
        assert (result.verdict, sizes(result)) == ("verified", [1])
        assert not [warning for warning in result.warnings if "witness" in warning]
        assert log.verify(second, policy=policy).verdict == "incomplete"
        write_policy(log.home, log, [live])

    assert cosign(log, live)
    log.add(capsule())
    capsulelog.export(second["capsule_id"], log.home, log=log.site, policy=policy)
    live.server.stop()
    result = capsulelog.verify(log.home / "evidence.json", policy=policy)
    assert (result.verdict, result.warnings, sizes(result)) == ("verified", [], [3])


def test_witnesses_at_different_sizes(log, live, witness, serve):
    other = Live(log.home, serve, "other")
    log.add(first := capsule())
    assert cosign(log, other)
    log.add(second := capsule())
    assert witness.host(serve).mirror(log)
    log.add(third := capsule())
    other.server.stop()
    assert not cosign(log, other, witness, live, threshold=2)
    log.add(capsule())
    for each in (witness, live):
        each.server.stop()
    results = [log.verify(one, policy=log.home / "policy") for one in (first, second, third)]
    assert [result.verdict for result in results] == ["verified", "verified", "incomplete"]
    assert sizes(results[0]) == [1, 2, 3]


def test_a_cosignature_that_arrives_after_an_append_is_kept(log, live):
    log.add(first := capsule())
    live.server.answer = lambda request: (log.add(capsule()), live.answer(request))[1]
    cosign(log, live)
    assert log.verify(first, policy=log.home / "policy")


def test_a_witness_that_goes_back_takes_nothing_away(log, witness, serve):
    log.add(capsule())
    assert witness.host(serve).mirror(log)
    old = (witness.folder(log) / "checkpoint").read_bytes()
    log.add(capsule())
    assert witness.mirror(log)
    assert cosign(log, witness)
    log.add(capsule())
    (witness.folder(log) / "checkpoint").write_bytes(old)
    cosign(log, witness)
    assert checkpoint_at(kept_in(log.site, witness)).size == 2


def test_junk_neither_counts_nor_accuses_and_is_mended(log, live):
    (impostor := Log(log.home / "impostor")).add(capsule())
    log.add(first := capsule())
    assert cosign(log, live)
    true, false = checkpoint_at(log.site), checkpoint_at(impostor.site)
    live.url = ""
    log.add(capsule())
    policy = write_policy(log.home, log, [live])
    forged = true.signed_also(live.line(true)._replace(value=bytes(72)))
    for junk in ("<html>", forged, false.signed_also(live.line(false))):
        (kept_in(log.site, live) / "checkpoint").write_text(str(junk))
        result = log.verify(first, policy=policy)
        assert result.verdict == "incomplete"
        assert "as the site keeps it" in result.warnings[0]
    live.url = live.server.url
    assert cosign(log, live)
    assert checkpoint_at(kept_in(log.site, live)).size == 2


def test_one_of_another_history_is_a_fork(log, live):
    fork = fork_of(log, capsule())
    assert cosign(fork, live)
    log.add(*(ours := chain(2)))
    shutil.copytree(fork.site / "witnessed", log.site / "witnessed")
    assert "two histories" in log.verify(ours[0], policy=fork.home / "policy").reason


def test_a_log_that_grows_during_an_audit_is_not_behind(log, live):
    log.add(capsule())
    earlier = (log.site / "checkpoint").read_bytes()
    log.add(capsule())
    assert cosign(log, live)
    (log.site / "checkpoint").write_bytes(earlier)
    result = log.audit(policy=log.home / "policy")
    assert (result.verdict, result.warnings) == ("verified", [])


def test_a_reader_without_witnesses_asks_for_none(log, live, serve):
    log.add(first := capsule())
    assert cosign(log, live)
    log.add(capsule())
    host = serve(Host(log.site))
    assert log.verify(first, log=host.url)
    assert not [path for path in host.asked if path.startswith("witnessed")]


@pytest.mark.parametrize("path", ["checkpoint", "witnessed/../checkpoint"])
def test_a_job_can_keep_nothing_elsewhere(log, path):
    def plan(state):
        return replace(refresh_job(state.settings, rebuild=False), witnessed={path: "junk"})

    with pytest.raises(capsulelog.Refused, match="is damaged"):
        run_keyless(log.site, plan, False, "", quiet)


def test_the_watcher_waits_ten_seconds_for_each_request(log, live):
    """On a clock that only counts: the witness's requests, and the pause that follows them."""
    rounds = []

    class Event(threading.Event):
        def wait(self, timeout=None):
            rounds.append((len(live.server.asked) + len(live.olds), timeout))
            live.size, live.root = (0, b"") if len(rounds) == 2 else (live.size, live.root)
            if len(rounds) == 4:
                cosigning.alarm = "enough"
            log.add(capsule())
            cosigning.nudge()
            return False

    log.add(capsule())
    collector = Collector(log.site, write_policy(log.home, log, [live]), retries=0)
    cosigning = watcher.Cosigning(collector, 0.1, print)
    cosigning._stop = Event()
    cosigning.nudge()
    cosigning._thread.join(60)
    assert rounds == [(2, 20), (3, 10), (5, 20), (6, 10)]


def test_in_a_bucket(tmp_path, live, monkeypatch):
    monkeypatch.setattr("capsulelog.storage.bucket.S3Store", MemoryS3())
    log = Log(tmp_path, site="s3://logs/site")
    log.add(first := capsule())
    assert cosign(log, live)
    log.add(capsule())
    assert log.verify(first, policy=tmp_path / "policy")


def test_a_mirror_keeps_them_for_the_witnesses_of_its_policy(log, live, witness):
    log.add(first := capsule())
    assert cosign(log, live)
    log.add(capsule())
    assert witness.mirror(log, policy=log.home / "policy")
    assert log.verify(first, log=witness.folder(log), policy=log.home / "policy")
