"""No legal capsule exhausts the machine, or leaves a job that cannot be finished."""

import hmac
import json
import pickle
import subprocess
import sys
import tracemalloc
from contextlib import closing

import cbor2
import pytest

import capsulelog
from capsulelog.errors import CapsulelogError
from capsulelog.keys.signatures import verify_here
from capsulelog.log import outcome
from capsulelog.system import scratch, workers
from capsulelog.system.loop import wait
from capsuleverify.capsule.chain import Chain
from capsuleverify.capsule.findings import Unsupported
from capsuleverify.inputs.checking import check_pieces
from capsuleverify.inputs.pieces import Piece
from capsuleverify.present.card import MAX_ROWS, card_of
from log.history import ids, logged
from log.stores import InDirectory, at
from support import COMMAND, snapshot
from support.logs import PRODUCER, STRANGER, capsule, ledger, resealed, signed


def cut_short(log, monkeypatch, capsules):
    """Leave a committed append that has written no record."""
    place = InDirectory(log, monkeypatch)
    with place.intercepted(at("records/000.json")), pytest.raises(OSError, match="No space"):
        log.add(*capsules)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_capsules_that_swell_when_parsed_publish_under_a_cap(log):
    capsules = [signed(resealed(capsule() | {"note": [{}] * 86000}), PRODUCER) for _ in range(40)]
    source = ledger(log.home / "swelling.jsonl", capsules)
    capped = ["bash", "-c", 'ulimit -v 400000 && exec "$@"', "capped", *COMMAND]
    done = subprocess.run(
        [*capped, "publish", log.site, source, "--key", log.key], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "the log's size is 40" in done.stdout
    assert not (log.site / "journal").exists()


def test_memory_does_not_grow_with_the_size_of_a_batch(log, monkeypatch):
    monkeypatch.setattr(scratch, "IN_MEMORY", 1_000_000)
    monkeypatch.setattr(workers, "_cores", lambda: 2)
    monkeypatch.setattr(workers, "_UNDER_WAY", 500_000)
    source = ledger(log.home / "wide.jsonl", (capsule(note="x" * 250_000) for _ in range(120)))
    tracemalloc.start()
    try:
        assert capsulelog.publish(log.site, source, key=log.key).details["added"] == 120
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < source.stat().st_size / 2


@pytest.mark.parametrize(
    "members",
    [{}, {"note": "x" * 9000}, {"action_id": "x" * 9000}, {"references": [7] * 900}],
    ids=["usual", "text", "name", "findings"],
)
def test_a_capsule_counts_for_what_it_holds(members):
    line = json.dumps(resealed(capsule() | members)).encode()
    [candidate] = wait(check_pieces([Piece("ledger", 1, line)], verify_here))
    assert candidate.weight > 0.6 * len(pickle.dumps(candidate))


def test_named_tuples_reach_a_worker_and_return_as_they_were():
    sent = [Unsupported("code", 1, "detail"), (Chain("parent", "follows"),), Chain("", "")]
    with workers.Workers() as pool:
        assert repr(pool.submit(list, sent).result()) == repr(sent)


def test_where_parts_are_cut_changes_no_file(log, monkeypatch):
    monkeypatch.setattr("time.time", lambda: 1_800_000_000)
    capsulelog.rebuild(log.site, pages=False)
    log.add(*(old := [capsule(verdict="deferred") for _ in range(250)]))
    batch = [capsule(parent=one, relation="supersedes") for one in old[:9]]
    batch.insert(2, signed(old[0], STRANGER))
    twin = log.copy("twin")
    log.add(*batch)
    monkeypatch.setattr(scratch, "PART_BYTES", 1200)
    monkeypatch.setattr(workers, "_WORTH_STARTING", 100)
    monkeypatch.setenv("XDG_STATE_HOME", str(log.home / "another machine"))
    twin.add(*batch)
    assert snapshot(twin.site) == snapshot(log.site)
    capsulelog.rebuild(twin.site)
    assert snapshot(twin.site) == snapshot(log.site)


def test_a_spool_can_grow_between_readings_and_when_it_has_moved_to_a_file():
    items = [bytes([number]) * scratch.PART_BYTES for number in range(6)]
    with closing(scratch.Spool()) as spool:
        for count, item in enumerate(items, 1):
            spool.append(item)
            assert list(zip(spool, spool, strict=True)) == [(one, one) for one in items[:count]]
            assert next(iter(spool)) == items[0]


def test_a_job_is_finished_before_any_input_is_read(log, monkeypatch):
    cut_short(log, monkeypatch, [one := capsule()])
    with pytest.raises(CapsulelogError, match="absent"):
        capsulelog.publish(log.site, log.home / "absent.jsonl", key=log.key)
    assert log.verify(one)


def test_a_job_that_the_first_release_staged_is_finished(log, monkeypatch):
    """It staged each bundle whole, in a file with the bundle's number."""
    capsulelog.rebuild(log.site, pages=False)
    log.add(*(old := [capsule(by=None) for _ in range(250)]))
    monkeypatch.setattr(scratch, "PART_BYTES", 1200)
    monkeypatch.setattr(workers, "_WORTH_STARTING", 100)
    cut_short(log, monkeypatch, new := [capsule() for _ in range(10)])
    folder = json.loads((log.site / "journal/head.json").read_text())["job"]["stage"]
    parts = sorted((log.site / folder).iterdir())
    rows = [row for part in parts for row in cbor2.loads(part.read_bytes()[32:])]
    assert len(parts) > 2
    secret = hmac.digest(log.signer.seed, b"capsulelog journal v1", "sha256")
    for number, bundle in enumerate((rows[:6], rows[6:])):
        path, data = f"{folder}/{number}", cbor2.dumps(bundle)
        mac = hmac.digest(secret, path.encode() + b"\0" + data, "sha256")
        (log.site / path).write_bytes(mac + data)
    for part in parts:
        part.unlink()

    log.add(later := capsule())
    assert logged(snapshot(log.site)) == ids(*old, *new, later)
    assert log.audit()


def test_a_dry_run_says_when_it_cannot_list_every_field(log, monkeypatch):
    monkeypatch.setattr(outcome, "MAX_FIELDS", 30)
    result = log.publish(capsule(note={f"k{n}": n for n in range(40)}), dry_run=True)
    assert len(result.details["public_fields"]) == 30
    assert "more fields would become public than the 30 that are listed" in result.warnings


def test_a_card_counts_what_it_has_no_room_for():
    usual = sum(len(rows) for _, rows in card_of(capsule(by=None)).sections)
    *shown, more = card_of({"a": list(range(1000))} | capsule(by=None)).sections
    assert sum(len(rows) for _, rows in shown) == MAX_ROWS
    assert shown[-1][1] == [(f"a[{n}]", str(n)) for n in range(MAX_ROWS - usual)]
    assert more[1] == [("Not shown", f"{1000 + usual - MAX_ROWS} values; see the raw JSON")]
