"""A scan gives one answer, however its bundles are shared out and wherever they are checked."""

import json
import os
import pickle
from base64 import b64decode
from contextlib import contextmanager

import pytest

import capsulelog
from capsulelog.reader import pool
from capsulelog.system import workers
from capsuleverify.kernel.entry import NOT_ACCEPTED
from capsuleverify.tlog.tiles import WIDTH
from capsuleverify.trails.fold import trails_of
from capsuleverify.trails.trail import Member
from support import snapshot
from support.logs import PRODUCER, STRANGER, Log, capsule, ledger, signed
from support.spread import DAMAGE, THIRD, crossing_log
from support.trails import members


@pytest.fixture(scope="module")
def crossing(tmp_path_factory):
    return crossing_log(tmp_path_factory.mktemp("crossing"))


@pytest.fixture
def log(crossing, tmp_path):
    return crossing.copy(tmp_path / "site")


@pytest.fixture(scope="module")
def shared_workers():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(workers, "_cores", lambda: 2)
        with workers.Workers() as started:
            yield started


@pytest.fixture
def on_pool(shared_workers, monkeypatch):
    """Within it even a small log is scanned by other processes. It gives their tasks."""

    @contextmanager
    def within():
        tasks, submit = [], workers.Workers.submit

        def counted(_, function, *arguments):
            tasks.extend([arguments] * (function is pool._run_on_pool))
            return submit(shared_workers, function, *arguments)

        with monkeypatch.context() as patch:
            patch.setattr(workers, "_cores", lambda: 2)
            patch.setattr(pool, "_WORTH_STARTING", 0)
            patch.setattr(workers.Workers, "submit", counted)
            yield tasks
        assert tasks

    return within


def query(log, **options):
    return capsulelog.query(log.site, log_key=log.vkey, **options)


def same_everywhere(on_pool, ask):
    here = ask()
    with on_pool():
        assert ask().details == here.details
    return here


def test_trails_that_cross_bundles_are_those_of_one_fold_over_the_whole_log(crossing):
    logged = []
    for number in range(4):
        records = json.loads((crossing.site / f"records/{number:03}.json").read_text())
        for position, record in enumerate(records, number * WIDTH):
            if record:
                [member] = members([record["capsule"]])
                keys = [_key_in(one) for one in record["envelopes"]]
                logged.append(Member.of(member.capsule_id, position, member.outline, keys))
    expected = trails_of(logged)
    assert sum(len({one.entry // WIDTH for one in t.members}) > 1 for t in expected) > 50

    found = query(crossing).details["trails"]
    assert [
        (row["trail"], row["capsules"], row["state"], row["human"], row["findings"])
        for row in found
    ] == [
        (t.id, [one.capsule_id for one in t.members], t.state, t.human, list(t.findings))
        for t in expected
    ]
    counts, capsules = crossing.audit().details["counts"], {one.capsule_id for one in logged}
    assert (counts["capsules"], counts["unsigned"]) == (len(capsules), 1)
    assert counts["further_entries"] == len(logged) - len(capsules) > 80
    assert counts["open"] == sum("open" in t.readings for t in expected)


def _key_in(envelope):
    data = b64decode(envelope)
    return next(one.public for one in (PRODUCER, STRANGER, THIRD) if one.public in data)


@pytest.mark.parametrize("name", DAMAGE)
def test_an_audit_says_the_same_on_a_pool(log, on_pool, name):
    damage, verdict = DAMAGE[name]
    damage(log)
    assert same_everywhere(on_pool, log.audit).verdict == verdict


@pytest.mark.parametrize("name", ["none", "a takedown", "no records"])
def test_a_query_says_the_same_on_a_pool(log, on_pool, name):
    DAMAGE[name][0](log)
    found = same_everywhere(on_pool, lambda: query(log, fields="timestamp"))
    assert (found.verdict, bool(found.details["trails"])) == (DAMAGE[name][1], True)


def test_a_key_that_signs_in_a_later_bundle_counts_and_one_that_never_signs_does_not(log, on_pool):
    audited = same_everywhere(on_pool, lambda: log.audit(producer_keys=[PRODUCER.public.hex()]))
    assert (audited.verdict, audited.reason) == ("failed", f"entry 1: {NOT_ACCEPTED}")


def test_a_store_and_its_ledger_are_compared_the_same_on_a_pool(log, on_pool, tmp_path):
    store = ledger(tmp_path / "store.jsonl", log.capsules[:-40])
    assert same_everywhere(on_pool, lambda: log.verify(store)).verdict == "failed"


def test_a_private_log_is_read_with_its_texts_on_a_pool(tmp_path, on_pool, monkeypatch):
    log = crossing_log(tmp_path, private=True)
    texts = [ledger(tmp_path / "texts.jsonl", log.capsules)]
    assert same_everywhere(on_pool, log.audit).verdict == "verified"
    lacking = same_everywhere(on_pool, lambda: query(log, texts=texts))
    assert lacking.details["texts"]["without_text"] == 1
    # Texts that are too large to hand on are read here.
    monkeypatch.setattr("capsuleverify.scan.scanner.USUAL_RECORDS_BYTES", 100_000)
    with on_pool():
        assert query(log, texts=texts).details == lacking.details


def test_records_that_are_too_large_for_a_worker_are_read_here(log, on_pool, monkeypatch):
    sizes = sorted(file.stat().st_size for file in log.site.glob("records/*.json"))
    monkeypatch.setattr(pool, "USUAL_RECORDS_BYTES", sizes[-2])
    assert same_everywhere(on_pool, log.audit).verdict == "verified"


def test_a_mirror_copies_the_same_on_a_pool(log, on_pool, tmp_path):
    assert capsulelog.mirror(log.site, tmp_path / "here", log_key=log.first_key)
    with on_pool():
        assert capsulelog.mirror(log.site, tmp_path / "there", log_key=log.first_key)
    assert snapshot(tmp_path / "here") == snapshot(tmp_path / "there")
    DAMAGE["a forged text"][0](log)
    with on_pool():
        assert capsulelog.mirror(log.site, tmp_path / "no", log_key=log.vkey).verdict == "failed"


def test_a_worker_finds_a_folder_that_was_named_from_another(log, on_pool, monkeypatch):
    monkeypatch.chdir(log.site.parent)
    with on_pool():
        assert capsulelog.audit("site", log_key=log.vkey)


def test_a_worker_finds_a_folder_that_was_named_through_a_link(log, on_pool, tmp_path):
    (tmp_path / "link").symlink_to(log.site / "tile")
    with on_pool():
        assert capsulelog.audit(tmp_path / "link" / "..", log_key=log.vkey)


def test_a_worker_hands_back_none_of_a_hosts_false_records(tmp_path, on_pool):
    (log := Log(tmp_path, pages=False)).add(*(capsule() for _ in range(8)))
    with log.records() as records:
        for record in records:
            record["capsule"]["note"] = "x" * 100_000
    with on_pool() as tasks:
        assert log.audit().verdict == "failed"
    assert all(len(pickle.dumps(pool._run_on_pool(*task))) < 100_000 for task in tasks)


def test_a_bundle_that_only_a_worker_could_not_fetch_makes_no_old_trail_new(tmp_path, on_pool):
    log, capsules = Log(tmp_path, pages=False, private=True), [capsule() for _ in range(WIDTH + 3)]
    log.add(*capsules)
    options = {"texts": ledger(tmp_path / "texts.jsonl", capsules), "cache": tmp_path / "cache"}
    behind = log.copy("behind")
    (behind.site / "tile/entries/000").unlink()
    with on_pool(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(pool.Source, "of", lambda _: pool.Source(str(behind.site), 0))
        first = query(log, new=True, **options)
    assert first.verdict == "incomplete"
    second = query(log, new=True, **options)
    assert second.verdict == "verified"
    assert [len(one.details["trails"]) for one in (first, second)] == [3, WIDTH]


def test_a_capsule_with_one_unreadable_entry_does_not_pass_as_accepted(tmp_path):
    (log := Log(tmp_path, pages=False)).add(twice := capsule(by=STRANGER))
    log.add(signed(twice, THIRD))
    with log.records() as records:
        records[1] = None
    checks = log.audit(producer_keys=[PRODUCER.public.hex()]).details["checks"]
    assert [one["codes"] for one in checks if one["name"] == "producer"] == [["not_accepted"]]


def test_a_worker_that_dies_is_an_error_and_no_verdict(log, monkeypatch):
    submit = workers.Workers.submit
    monkeypatch.setattr(workers, "_cores", lambda: 2)
    monkeypatch.setattr(pool, "_WORTH_STARTING", 0)
    monkeypatch.setattr(workers.Workers, "submit", lambda self, *_: submit(self, os._exit, 1))
    with pytest.raises(capsulelog.CapsulelogError, match="a worker process died"):
        log.audit()


def test_a_worker_keeps_nothing_of_its_earlier_tasks(crossing, on_pool, shared_workers):
    with on_pool() as tasks:
        assert crossing.audit()
        assert crossing.audit()
    trees = "sum(type(one).__name__ == 'Tree' for one in __import__('gc').get_objects())"
    assert shared_workers.submit(eval, trees).result() <= 1 < len(tasks) // 4
