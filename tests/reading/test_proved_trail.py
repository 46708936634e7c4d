"""A permalink proves its whole trail: neither a host nor a takedown can change how it ended."""

import json
import shutil
from hashlib import sha256

import pytest

import capsulelog
from capsuleverify.capsule.links import Link, links_of
from capsuleverify.log import index
from capsuleverify.log.entry import IndexRoot
from capsuleverify.tlog.tiles import WIDTH
from support import statuses
from support.forger import Forger
from support.logs import PRODUCER, STRANGER, Log, capsule, signed
from support.trails import step, story


def filler(count):
    return [capsule(by=None) for _ in range(count)]


def told(result):
    trail = result.details.get("trail", {})
    return result.verdict, trail.get("state"), trail.get("complete")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """An order that is confirmed under one root of the index, and reverted under the next."""
    log = Log(tmp_path_factory.mktemp("orders"), pages=False)
    log.order = story("asked", "approved", "sent", "confirmed", "reverted")
    log.add(*log.order[:-1], *filler(WIDTH))
    log.before = log.copy("before")
    log.add(log.order[-1], *filler(WIDTH))
    return log


@pytest.fixture
def orders(built, request):
    return built.copy(request.node.name)


def shard_of(log, one):
    return log.site / index.shard_path(one["capsule_id"][0])


def test_the_whole_trail_is_proved_as_of_the_last_entry(orders):
    assert told(orders.before.verify(orders.order[0])) == ("verified", "confirmed", True)
    result = orders.verify(orders.order[0])
    assert told(result) == ("verified", "reverted", True)
    assert result.details["as_of"]["entry"] == result.details["log"]["size"] - 1


def test_a_step_that_no_root_covers_yet_is_read_from_the_last_bundle(orders):
    orders.add(*(late := story("asked", "refused")))
    shutil.copytree(orders.before.site / "index", orders.site / "index", dirs_exist_ok=True)
    assert orders.verify(late[0]).code == "stale_index"  # An older step might be hidden.
    capsulelog.rebuild(orders.site)
    assert told(orders.verify(late[0])) == ("verified", "refused", True)


def test_a_host_cannot_drop_the_line_of_a_revert(orders):
    shard = shard_of(orders, orders.order[3])
    lines = shard.read_text().splitlines(True)
    lines.remove(f"{orders.order[3]['capsule_id']} {WIDTH + 4} superseded-by\n")
    shard.write_text("".join(lines))
    for one in orders.order[:4]:
        result = orders.verify(one)
        assert (*told(result), result.code) == ("incomplete", "unknown", False, "stale_index")
    assert not orders.audit()


@pytest.mark.parametrize("hashes_too", [False, True])
def test_a_host_cannot_serve_yesterdays_index(orders, hashes_too):
    hashes = (orders.site / "index/hashes.json").read_bytes()
    shutil.copytree(orders.before.site / "index", orders.site / "index", dirs_exist_ok=True)
    if not hashes_too:
        (orders.site / "index/hashes.json").write_bytes(hashes)
    assert told(orders.verify(orders.order[0])) == ("incomplete", "unknown", False)
    assert orders.audit().verdict == "incomplete"


def test_a_reader_whose_checkpoint_lags_still_has_a_proof(orders):
    shutil.copy(orders.before.site / "checkpoint", orders.site)
    assert told(orders.verify(orders.order[0])) == ("verified", "confirmed", True)


def test_a_stale_index_accuses_no_producer(orders):
    second = {"producer_keys": [STRANGER.public.hex()]}
    orders.add(one := capsule(), *filler(WIDTH))
    assert orders.verify(one, **second).verdict == "failed"
    stale = shard_of(orders, one).read_bytes()
    orders.add(signed(one, STRANGER), *filler(WIDTH))
    assert orders.verify(one, **second)
    shard_of(orders, one).write_bytes(stale)
    assert orders.verify(one, **second).verdict == "incomplete"


def test_an_absent_id_is_proved_absent(orders):
    one = capsule()
    assert orders.verify(one).code == "absent"
    shard_of(orders, one).write_text("")
    assert orders.verify(one).code == "stale_index"


def test_an_empty_records_file_is_only_incomplete(orders):
    (orders.site / "records/000.json").write_text("[]")
    assert orders.verify(orders.order[1]).verdict == "incomplete"


# Evidence


def evidence_of(log, one):
    folder = log.site.with_suffix(".export")
    capsulelog.export(one["capsule_id"], folder, log=log.site, log_key=log.vkey)
    return json.loads((folder / "evidence.json").read_text())


def test_evidence_tells_the_same_story_and_cannot_be_cut_short(orders):
    evidence = evidence_of(orders, orders.order[0])
    assert told(capsulelog.verify(evidence, log_key=orders.vkey)) == ("verified", "reverted", True)

    proof = evidence["index"]
    cut = {
        prefix: "".join(line for line in text.splitlines(True) if f" {WIDTH + 4}" not in line)
        for prefix, text in proof["shards"].items()
    }
    unreverted = evidence | {"entries": evidence["entries"][:-1]}
    for damaged in (
        unreverted,
        unreverted | {"index": proof | {"shards": cut}},
        unreverted | {"index": proof | {"shards": {}}},
        {name: part for name, part in unreverted.items() if name != "index"},
        {n: part for n, part in unreverted.items() if n not in ("index", "notices", "as_of")},
    ):
        result = capsulelog.verify(damaged, log_key=orders.vkey)
        assert told(result) == ("incomplete", "unknown", False)


def test_old_evidence_beside_the_log_tells_what_came_later(orders):
    evidence = evidence_of(orders.before, orders.order[0])
    assert told(capsulelog.verify(evidence, log_key=orders.vkey))[1] == "confirmed"
    result = capsulelog.verify(evidence, log=orders.site, log_key=orders.vkey)
    assert told(result) == ("verified", "reverted", True)


def test_old_evidence_gains_a_signature_from_the_log(log):
    log.add(one := capsule())
    evidence = evidence_of(log, one)
    log.add(signed(one, STRANGER))
    trust = {"log_key": log.vkey, "producer_keys": [STRANGER.public.hex()]}
    assert capsulelog.verify(evidence, log=log.site, **trust)


# Takedowns


def query(log, **question):
    return capsulelog.query(log.site, log_key=log.vkey, **question)


@pytest.mark.parametrize(
    ("kinds", "gone"),
    [(("asked", "refused"), 1), (("sent", "confirmed", "reverted"), 2)],
)
def test_a_withheld_step_keeps_its_place(log, kinds, gone):
    log.add(*(steps := story(*kinds)), other := step("confirmed"))
    capsulelog.withhold(log.site, steps[gone]["capsule_id"], reason="a court order", key=log.key)
    result = log.verify(steps[0])
    assert (*told(result), result.code) == ("incomplete", "unknown", False, "withheld")
    assert steps[gone]["capsule_id"] in result.details["trail"]["capsules"]

    found = query(log, finding="effect_after_refusal", accept_withheld=True)
    assert [(one.trail, one.state) for one in found.trails] == [(steps[0]["capsule_id"], "unknown")]
    assert not query(log, capsule=steps[0]["capsule_id"])

    # What it cannot belong to is not spoilt.
    assert told(log.verify(other)) == ("verified", "confirmed", True)
    assert query(log, capsule=other["capsule_id"])
    assert capsulelog.verify([other], log=log.site, log_key=log.vkey)


def test_a_cached_records_file_after_a_takedown_fails_nothing(log):
    log.add(*(steps := story("asked", "refused")))
    cached = json.loads((log.site / "records/000.json").read_text())
    capsulelog.withhold(log.site, steps[1]["capsule_id"], reason="a court order", key=log.key)
    with log.records() as records:
        records[:2] = cached
    assert log.audit(accept_withheld=True)


# The log's own lies


def hiding(log, one, **lie):
    """The log adds a capsule that its own index will not show."""
    Forger(log).capsule(one, **lie)
    return log.audit()


def test_a_false_root_fails_an_audit_with_evidence(log):
    log.add(*filler(2))
    audit = hiding(log, capsule(), index_root=IndexRoot(2, sha256(b"false").digest()))
    assert (audit.verdict, audit.code) == ("failed", "false_root")
    claim = audit.details["false_claim"]
    assert capsulelog.verify(claim, log_key=log.vkey).verdict == "failed"
    assert capsulelog.verify(claim | {"earlier": []}, log_key=log.vkey).verdict == "incomplete"
    assert capsulelog.verify(claim | {"earlier": []}, log=log.site, log_key=log.vkey).code == (
        "false_root"
    )
    assert capsulelog.verify(claim).verdict == "incomplete"  # Anyone can lie with their own key.


def test_false_links_fail_an_audit_with_evidence(log):
    log.add(*(steps := story("sent", "confirmed")))
    audit = hiding(log, step("reverted", steps[-1]), links=lambda _: ())
    assert (audit.verdict, audit.code) == ("failed", "false_links")
    assert capsulelog.verify(audit.details["false_claim"], log_key=log.vkey).code == "false_links"


@pytest.mark.parametrize("last", [True, False])
def test_a_log_of_format_3_may_not_go_back_to_naming_no_links(log, last):
    log.add(*(steps := story("sent", "confirmed")))
    lie = {} if last else {"index_root": None}
    assert hiding(log, step("reverted", steps[-1]), links=lambda _: None, **lie).verdict == "failed"
    assert not log.verify(steps[0])


def test_a_root_that_the_readers_witnesses_have_not_seen_proves_nothing(orders):
    key, mirror = orders.site.with_suffix(".key"), orders.site.with_suffix(".mirror")
    witness = capsulelog.witness_key("witness.example", key)

    def verify_once_witnessed(log):
        assert capsulelog.mirror(log.site, mirror, log_key=log.vkey, witness_key=key)
        [cosigned] = mirror.glob("*/checkpoint")
        kept = orders.site / "witnessed" / sha256(witness.encode()).hexdigest()
        kept.mkdir(parents=True, exist_ok=True)
        shutil.copy(cosigned, kept)
        return orders.verify(orders.order[0], policy=policy)

    policy = orders.site.with_suffix(".policy")
    policy.write_text(f"log {orders.vkey}\nwitness w {witness}\nquorum w\n")
    result = verify_once_witnessed(orders.before)
    assert (statuses(result)["witnesses"], result.details["trail"]["complete"]) == ("passed", False)
    assert "have not yet seen the proof" in str(result.warnings)
    assert told(verify_once_witnessed(orders)) == ("verified", "reverted", True)
    orders.add(capsule())  # It names the same root.
    assert told(orders.verify(orders.order[0], policy=policy)) == ("verified", "reverted", True)


def test_links_aimed_at_an_id_fill_no_shard(log, monkeypatch):
    monkeypatch.setattr(index, "SHARD_LINES", 4)
    victim = step("confirmed")
    near = [{"capsule_id": f"{victim['capsule_id'][:16]}{n:048x}"} for n in range(100)]
    flood = step("noted", cites=near, by=STRANGER)
    assert links_of(flood)[0] == Link(near[0]["capsule_id"], "responds_to")
    log.add(flood)
    log.add(victim, *filler(WIDTH))
    deepest = log.site / index.shard_path(victim["capsule_id"][: index.MAX_DEPTH])
    assert deepest.read_text().splitlines()[4:] == [f"{victim['capsule_id']} 1"]
    assert told(log.verify(victim, producer_keys=[PRODUCER.public.hex()])) == (
        "verified",
        "unknown",
        False,
    )
    assert log.audit()
    assert [one.state for one in query(log, capsule=victim["capsule_id"]).trails] == ["confirmed"]
