"""Notices from someone who has a log key, but not our publisher's scruples."""

import io

import pytest

import capsulelog
from capsulelog.log.state import Edge, load_state
from capsulelog.system.loop import wait
from capsuleverify.log import notice as wire
from capsuleverify.log.entry import make_signed_entry
from capsuleverify.log.notice import Takedown, make_notice
from capsuleverify.log.producers import Producers
from capsuleverify.log.succession import Succession
from capsuleverify.tlog.merkle import EMPTY_ROOT
from capsuleverify.tlog.tree import Tree
from support import statuses
from support.forger import Forger
from support.logs import PRODUCER, STRANGER, capsule


@pytest.fixture
def forger(log):
    """Entry 0 is a capsule, 1 registers its producer, and 2 forbids a field."""
    log.add(capsule())
    capsulelog.add_producer(log.site, PRODUCER.public.hex(), agents="agent 1", key=log.key)
    capsulelog.forbid_fields(log.site, "email", key=log.key)
    return Forger(log)


def failed(result):
    return [name for name, status in statuses(result).items() if status == "failed"]


def test_the_forger_can_be_honest(forger, log):
    assert log.verify(forger.capsule(capsule()))
    assert log.audit()


@pytest.mark.parametrize(
    ("members", "by"), [({}, STRANGER), ({"developer": "x"}, PRODUCER), ({"email": "x"}, PRODUCER)]
)
def test_a_capsule_that_the_logs_own_rules_refuse(forger, log, members, by):
    position = forger.capsule(capsule(**members), by)
    assert failed(log.verify(position)) == failed(log.audit()) == ["registered"]
    assert log.verify(0)
    assert log.verify(position, producer_keys=[by.public.hex()])
    trust = {"log_key": log.vkey, "producer_keys": [by.public.hex(), PRODUCER.public.hex()]}
    for form in ("jsonl", "ledger"):
        assert capsulelog.query(log.site, format=form, output=io.BytesIO(), **trust), form


@pytest.mark.parametrize("heads", [{}, {"producers": 1}])
def test_an_entry_that_hides_a_notice_fails_an_audit(forger, log, heads):
    hiding = forger.capsule(capsule(email="x"), heads=heads)
    forger.capsule(capsule())
    assert "notices" in failed(log.audit())
    assert f"entry {hiding}" in log.audit().reason


def test_a_last_entry_that_names_less_than_an_earlier_one(forger, log):
    position = forger.capsule(capsule())
    forger.capsule(capsule(), heads={"producers": 1})
    assert failed(log.verify(position)) == ["notices"]


@pytest.mark.parametrize(
    "heads", [{"producers": 0}, {"producers": 3}, {"producers": 99}, {"handover": 1}]
)
def test_a_last_entry_that_names_what_is_no_such_notice(forger, log, heads):
    forger.capsule(capsule(), heads=heads)
    assert "notices" in failed(log.verify(0))


def test_a_notice_that_is_logged_again(forger, log):
    forger.append(wait(load_state(forger.storage).site.entry(1)))
    for result in (log.verify(0), log.audit()):
        assert (failed(result), "moved or replayed" in result.reason) == (["notices"], True)


def test_a_notice_from_another_history(forger, log):
    forger.append(make_notice(Producers(), 3, bytes(32), forger.author))
    assert failed(log.verify(0)) == failed(log.audit()) == ["notices"]


@pytest.mark.parametrize("body", [Producers(), Takedown("00" * 32, "why")])
@pytest.mark.parametrize(
    "changes",
    [
        {"sign": STRANGER.sign},
        {"key": STRANGER.public, "sign": STRANGER.sign},
        {"issuer": "https://other.example/"},
    ],
)
def test_a_notice_that_the_log_did_not_sign(forger, log, body, changes):
    forger.notice(body, **changes)
    assert failed(log.audit()) == ["notices"]
    assert log.verify(0).verdict == ("failed" if body == Producers() else "verified")


def test_a_kind_of_notice_from_a_later_format(forger, log):
    forger.append(make_signed_entry(forger.author, wire.CONTENT_TYPE, "frozen", b"", {}))
    assert log.verify(0).verdict == "incomplete"
    forger.capsule(capsule(), heads={**forger.author.heads, "frozen": 3})
    for result in (log.verify(0), log.audit()):
        assert (result.verdict, "newer verifier" in result.reason) == ("incomplete", True), (
            result.reason
        )
    with pytest.raises(capsulelog.Refused, match="newer"):
        log.add(capsule())


def test_an_entry_that_is_not_understood_hides_nothing(forger, log, monkeypatch):
    capsulelog.retire_producer(log.site, PRODUCER.public.hex(), compromised=True, key=log.key)
    forger = Forger(log)
    forger.append(b"hello")
    assert "compromised" in log.verify(0).reason
    forger.append(make_signed_entry(forger.author, "text/plain", "", b"", {}))
    monkeypatch.setattr("capsuleverify.kernel.view.MAX_STEPS_BACK", 1)
    assert "not understood" in log.verify(0).reason


def test_what_a_key_signs_after_it_has_handed_over(forger, log):
    old, first = forger.key, log.vkey
    log.rotate("second.key")
    forger = Forger(log)
    by_old = forger.capsule(capsule(), key=old.public, sign=old.sign, receipt_key=forger.key)
    old_receipt = forger.capsule(capsule(), receipt_key=old)
    assert failed(log.verify(by_old)) == ["statement"]
    assert failed(log.verify(old_receipt)) == ["receipt"]
    assert failed(log.audit()) == ["statement", "receipt"]

    # The thief goes on from the true tree, so no comparison of trees can catch him.
    seen = log.keep_checkpoint()
    forger.key, forger.succession = old, Succession(old.vkey)
    forger.append(wait(load_state(forger.storage).site.entry(by_old)))
    assert "after it handed over" in log.verify(0, log_key=first).reason
    forger.capsule(capsule(), key=old.public, sign=old.sign, heads={"amendment": 2})
    result = log.verify(0, log_key=first, since=seen)
    assert (failed(result), "after it handed over" in result.reason) == (["history"], True)


def test_a_later_key_cannot_rewrite_what_came_before_its_handover(forger, log):
    first, earlier = log.vkey, log.copy("earlier")
    log.rotate("second.key")
    succession = Forger(log).succession
    rewriter = Forger(earlier)
    rewriter.edge, rewriter.lines = Edge(Tree(None, 0, EMPTY_ROOT)), []
    for _ in range(3):
        rewriter.capsule(capsule(), heads={})
    rewriter.key, rewriter.succession = log.signer, succession
    rewriter.append(succession.notices[0].data)
    assert "moved or replayed" in earlier.verify(0, log_key=first).reason
