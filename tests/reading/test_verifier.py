"""`capsulelog.Verifier`, as a program that runs all day holds it."""

import copy
import json
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import capsulelog
from capsulelog.storage.directory import Directory
from support import statuses
from support.logs import PRODUCER, STRANGER, another_machine, capsule, chain


def test_it_takes_objects_and_gives_typed_results(log, tmp_path):
    log.add(*(capsules := chain(2, input="true")))
    policy, since = f"log {log.vkey}\nquorum none\n", (log.site / "checkpoint").read_bytes()
    verifier = capsulelog.Verifier(
        log.site, policy=policy, producer_keys=[PRODUCER.public], since=since
    )
    result = verifier.verify(capsules[1], disclose={"input": b'"true"'})
    assert (result.verdict, result.entry) == ("verified", 1)
    assert result.capsule_id == result.capsule["capsule_id"] == capsules[1]["capsule_id"]
    assert result.signers == [PRODUCER.public.hex()]
    assert result.logged_at > 0
    assert pickle.loads(pickle.dumps(result)) == copy.deepcopy(result) == result
    assert verifier.verify(capsules)
    assert verifier.verify(capsules[1] | {"operator": "B"}).capsule is None

    capsulelog.export(1, tmp_path / "out", log=log.site, log_key=log.vkey)
    evidence = (tmp_path / "out" / "evidence.json").read_bytes()
    offline = capsulelog.Verifier(log_key=log.vkey)
    assert offline.verify(evidence).entry == offline.verify(json.loads(evidence)).entry == 1
    strict = capsulelog.Verifier(log_key=log.vkey, producer_keys=[STRANGER.public])
    assert strict.verify(evidence).verdict == "failed"


def test_it_keeps_its_tiles_follows_the_log_and_catches_a_fork(log, monkeypatch):
    log.add(capsule())
    twin, verifier = log.copy("twin"), capsulelog.Verifier(log.site, log_key=log.vkey)
    assert "history" not in statuses(verifier.verify(0))
    paths, read = [], Directory.read
    monkeypatch.setattr(Directory, "read", lambda *a: paths.append(a[1]) or read(*a))
    assert verifier.verify(0)
    assert "checkpoint" in paths
    assert not [path for path in paths if path.startswith("tile/")]

    log.add(capsule())
    assert statuses(verifier.verify(1))["history"] == "passed"
    with another_machine():
        twin.add(capsule(), capsule())
    log.site.rename(log.home / "honest")
    twin.site.rename(log.site)
    assert "two histories" in verifier.verify(0).reason


def test_a_failed_fetch_is_not_remembered(log):
    log.add(capsule())
    verifier, tile = capsulelog.Verifier(log.site, log_key=log.vkey), log.site / "tile/0/000.p/1"
    tile.rename(log.home / "away")
    assert verifier.verify(0).verdict == "incomplete"
    (log.home / "away").rename(tile)
    assert verifier.verify(0)


def test_one_threads_long_check_does_not_hold_up_another(log):
    log.add(capsule())
    verifier = capsulelog.Verifier(log.site, log_key=log.vkey)
    inside, answered = threading.Event(), threading.Event()

    def stall(*_):  # It blocks the audit's event loop, as a long computation would.
        inside.set()
        assert answered.wait(60)

    with ThreadPoolExecutor(1) as other:
        audit = other.submit(verifier.audit, progress=stall)
        assert inside.wait(60)
        assert verifier.verify(0)
        answered.set()
        assert audit.result()
