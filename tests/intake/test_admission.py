"""What `publish` lets into the log, and in what order."""

import json
from unittest import mock

import pytest

import capsulelog
from capsulelog.log import stage
from capsulelog.storage.directory import Directory
from capsulelog.system import scratch, workers
from capsuleverify.log.entry import MAX_ENTRIES
from support import cli, snapshot
from support.logs import PRODUCER, STRANGER, capsule, chain, ledger, signed


def logged(log):
    return [
        record["capsule"]["action_id"]
        for record in json.loads((log.site / "records/000.json").read_text())
    ]


@pytest.fixture(params=["in memory", "spilt to disk"], autouse=True)
def _shelves(request, monkeypatch):
    if request.param != "in memory":
        monkeypatch.setattr(scratch, "IN_MEMORY", 1)


def test_parents_go_first_and_otherwise_the_order_is_kept(log):
    a, b, c = chain(3)
    x, y = capsule(), capsule()
    log.add(x, c, y, a, b, x)
    assert logged(log) == [one["action_id"] for one in (x, a, b, c, y)]


def test_one_bad_capsule_refuses_the_batch_and_touches_nothing(log, tmp_path):
    log.add(capsule())
    before = snapshot(log.site)
    source = ledger(tmp_path / "l.jsonl", [capsule(), capsule() | {"operator": "edited"}])
    done = cli("publish", log.site, source, "--key", log.key, status=1)
    assert "l.jsonl:2" in done.stderr
    assert "check 2, capsule_id_mismatch" in done.stderr
    assert snapshot(log.site) == before


@pytest.fixture
def signs(monkeypatch):
    """Watches entries being signed, in parts of one capsule and in this process."""
    monkeypatch.setattr(scratch, "PART_BYTES", 1)
    monkeypatch.setattr(workers, "_WORTH_STARTING", 100)
    monkeypatch.setattr(stage, "make_statement", spy := mock.Mock(wraps=stage.make_statement))
    return spy


def test_a_late_refusal_stops_the_signing_and_no_entry_reaches_the_site(log, signs):
    rows = [capsule() for _ in range(12)]
    rows[6], rows[11] = (capsule(parent=capsule()) for _ in range(2))
    with mock.patch.object(Directory, "replace", autospec=True) as writes:
        result = log.publish(*rows)
    assert (len(result.details["refused"]), result.details["added"]) == (2, 0)
    assert 0 < signs.call_count <= 6
    assert log.site not in [call.args[0].root for call in writes.call_args_list]


def test_nothing_is_signed_for_a_batch_that_ends_in_an_unsound_capsule(log, signs):
    sound, edited = [capsule() for _ in range(6)], capsule() | {"operator": "edited"}
    assert log.publish(*sound, edited).verdict == "failed"
    assert not signs.called
    assert log.publish(*sound, edited, keep_going=True).details["added"] == signs.call_count == 6


def test_keep_going_logs_the_rest_and_lists_the_descendants(log):
    a, b, c, d = chain(4)
    good, foreign = capsule(), capsule(by=STRANGER)
    rows = [d, a, b | {"operator": "edited"}, c, good, foreign, capsule(parent=foreign)]
    result = log.publish(*rows, keep_going=True, producer_keys=[PRODUCER.public.hex()])
    assert result.verdict == "failed"
    findings = [found for refused in result.details["refused"] for found in refused["findings"]]
    assert [found["code"] for found in findings if found["severity"] == "error"] == [
        *["chain_parent_refused"] * 2,
        "capsule_id_mismatch",
        "producer_not_accepted",
        "chain_parent_refused",
    ]
    assert logged(log) == [a["action_id"], good["action_id"]]
    assert log.audit()


def test_publishing_again_changes_nothing(log):
    capsules = [*chain(3), capsule(by=None)]
    first = log.add(*capsules)
    assert first.warnings == ["1 capsule is unsigned; --producer-key would refuse those"]
    before, again = snapshot(log.site), log.add(*capsules)
    assert (again.details["added"], again.details["already_logged"]) == (0, 4)
    assert again.details["permalink"] == first.details["permalink"]
    assert snapshot(log.site) == before


def test_a_new_envelope_adds_an_entry_and_rewrites_no_page(log):
    log.add(one := capsule())
    pages = snapshot(log.site / "c")
    assert log.add(one, signed(one, STRANGER)).details["further_entries"] == 1
    assert log.add(signed(one, STRANGER)).details["size"] == 2
    assert len(log.verify(one).details["signers"]) == 2
    assert snapshot(log.site / "c") == pages


def test_a_capsule_gains_only_as_many_entries_as_a_reader_will_check(log, monkeypatch):
    assert MAX_ENTRIES > 1
    monkeypatch.setattr("capsulelog.log.plan.MAX_ENTRIES", 1)
    log.add(one := capsule())
    assert "too_many_entries" in log.publish(signed(one, STRANGER)).reason


def test_a_parent_must_be_in_the_batch_or_the_log(log):
    a, b, c, d = chain(4)
    log.add(a)
    log.add(b)
    assert "chain_parent_missing" in log.publish(d).reason
    assert "stay incomplete" in log.add(d, allow_missing_parent=True).warnings[0]
    assert log.verify(d).verdict == log.audit().verdict == "incomplete"
    assert log.add(d).details["already_logged"] == 1
    assert c["capsule_id"][:12] in log.audit().reason


def test_a_lost_index_shard_does_not_let_a_withheld_capsule_back_in(log):
    capsules = [capsule(name) for name in "ab"]
    assert capsules[0]["capsule_id"][0] != capsules[1]["capsule_id"][0]
    log.add(*capsules)
    capsulelog.withhold(log.site, capsules[0]["capsule_id"])
    (log.site / "index" / f"{capsules[0]['capsule_id'][0]}.txt").unlink()
    assert log.add(*capsules).details["size"] == 2


def test_a_false_index_line_does_not_keep_a_capsule_out(log):
    log.add(capsule())
    new = capsule()
    with (log.site / "index" / f"{new['capsule_id'][0]}.txt").open("a") as shard:
        shard.write(f"{new['capsule_id']} 0\n")
    assert log.add(new).details["added"] == 1
    assert capsulelog.audit(log.site, log_key=log.vkey)
