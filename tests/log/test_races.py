"""Rivals on one site. In a bucket, a rival runs at a chosen moment, so nothing is left to luck."""

from collections import Counter
from itertools import count

import pytest

import capsulelog
from capsulelog.errors import Refused
from capsulelog.log import journal
from log.history import Observer, ids, logged, race, records
from log.stores import InBucket, at, forget_marks, lay_out, perform
from support import snapshot
from support.logs import Log, another_machine, capsule


def test_processes_on_a_directory(log):
    shared = capsule()
    wanted = race(log, [[capsule(), shared, capsule()] for _ in range(4)], [log.site] * 4)
    assert Counter(logged(snapshot(log.site))) == wanted
    assert log.audit()


@pytest.fixture
def bucket(tmp_path, memory, monkeypatch):
    monkeypatch.setattr("capsulelog.storage.bucket._PARALLEL", 1)
    return InBucket(Log(tmp_path, site="s3://logs/site"), memory)


def each_stall(bucket, memory, operation, rival):
    """Hold each write of `operation` in turn until `rival` is done. Yields the final files."""
    start = bucket.files()
    for number in count(1):
        bucket.restore(start)
        forget_marks()
        steps, observer, overtaken = count(1), Observer(), {}

        def stall(kind, path, effect, state=(number, steps, observer, overtaken)):
            number, steps, observer, overtaken = state
            if "probe" in path or next(steps) != number:
                return effect()
            print("stalled", kind, path)
            observer.see(memory.files)
            memory.around = perform
            with another_machine():
                rival()
            observer.see(memory.files)
            overtaken.update(memory.files)
            try:
                return effect()
            finally:
                # Only `open/` returns to earlier bytes here. A write that lands there is repaired.
                if not path.startswith(("journal/stage-", "open/")):
                    assert memory.files == overtaken, "a stalled write changed published bytes"

        with bucket.intercepted(stall):
            operation()
        if not overtaken:
            assert number > 8
            return
        final = bucket.files()
        observer.confirm(final, lay_out(final, bucket.log.home / "reader"), bucket.log.vkey)
        assert not [path for path in final if "stage-" in path]
        yield final


def test_a_stalled_write_lands_after_a_newer_publish(bucket, memory):
    log, (old, slow, quick, both) = bucket.log, (capsule() for _ in range(4))
    log.add(old)
    orders = set()
    for final in each_stall(
        bucket, memory, lambda: log.add(slow, both), lambda: log.add(both, quick)
    ):
        orders.add(tuple(logged(final)))
    assert orders == {tuple(ids(old, slow, both, quick)), tuple(ids(old, both, quick, slow))}


def test_a_stalled_write_does_not_undo_a_withhold(bucket, memory):
    log, secret = bucket.log, capsule(developer="top-secret", verdict="deferred")
    log.add(capsule())

    def rival():
        log.add(secret)
        capsulelog.withhold(log.site, secret["capsule_id"])

    for final in each_stall(bucket, memory, lambda: log.add(secret), rival):
        assert not [path for path, data in final.items() if b"top-secret" in data]


def test_a_stalled_withhold_does_not_undo_a_publish(bucket, memory):
    log, secret, new = bucket.log, capsule(), capsule()
    log.add(secret)
    for final in each_stall(
        bucket,
        memory,
        lambda: capsulelog.withhold(log.site, secret["capsule_id"]),
        lambda: log.add(new),
    ):
        assert [record["capsule"] is None for record in records(final)] == [True, False]


def test_a_rival_at_work_is_not_taken_for_damage(bucket, memory, monkeypatch):
    log, listing, (slow, quick) = bucket.log, memory.list, (capsule(), capsule())

    def interrupted(folder):
        if folder.startswith("tile/"):
            monkeypatch.setattr(memory, "list", listing)
            with another_machine():
                log.add(quick)
        return listing(folder)

    monkeypatch.setattr(memory, "list", interrupted)
    log.add(slow)
    assert logged(bucket.files()) == ids(quick, slow)


def test_a_job_is_left_to_its_author_at_first(bucket, memory, monkeypatch):
    with bucket.intercepted(at("checkpoint")), pytest.raises(capsulelog.CapsulelogError):
        bucket.log.add(capsule())
    unfinished = bucket.files()
    bucket.log.add()
    finished = bucket.files()
    bucket.restore(unfinished)
    monkeypatch.setattr(journal, "PATIENCE", 1000)
    monkeypatch.setattr(journal.time, "sleep", lambda _: bucket.restore(finished))
    assert capsulelog.rebuild(bucket.log.site) == 1


@pytest.mark.parametrize("ignored", [["If-Match"], ["If-None-Match"]])
def test_a_store_that_ignores_a_condition_is_refused(bucket, memory, tmp_path, ignored):
    before, memory.ignored = bucket.files(), ignored
    with pytest.raises(Refused, match="does not honour conditional writes"):
        bucket.log.add(capsule())
    assert bucket.files() == before
    bucket.restore({})
    with pytest.raises(Refused, match="does not honour conditional writes"):
        Log(tmp_path / "other", site="s3://logs/site")
    assert not bucket.files()
