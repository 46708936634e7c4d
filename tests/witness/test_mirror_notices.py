"""A mirror of a format-2 log: handovers, a thief with an old key, and takedowns."""

import json
import shutil

import pytest

import capsulelog
from capsulelog.keys import load_log_key
from capsulelog.log import writer
from capsuleverify.tlog.checkpoint import make_checkpoint
from support import cli, snapshot, statuses
from support.logs import PRODUCER, STRANGER, another_machine, capsule, signed
from witness.parties import Witness, checkpoint_at, fork_of, shown, signers_at, write_policy


@pytest.fixture
def before(log, witness):
    """The log as it was under its first key. The witness has followed it past a handover."""
    log.add(capsule())
    assert witness.mirror(log)
    first = log.copy("before")
    log.rotate("second.key")
    log.add(capsule())
    assert witness.mirror(first, log.site).details["cosigned"]
    return first


def take_down(log, sealed):
    capsulelog.withhold(log.site, sealed["capsule_id"], reason="Erasure <1>", key=log.key)


def mentions(witness, name):
    return [path for path, data in shown(witness.top).items() if name in data]


def test_a_mirror_follows_handovers_under_any_of_the_keys(log, witness, before, serve):
    second = log.vkey
    capsulelog.recovery_key(log.site, log.home / "recovery.key", key=log.key)
    log.rotate("third.key", recovery_key=log.home / "recovery.key")
    log.add(last := capsule())
    copy, policy = witness.folder(log), write_policy(log.home, before, [witness.host(serve)])
    assert log.verify(0, policy=policy)  # The witness is a handover behind, and still counts.
    for vkey in (log.vkey, second, before.vkey):
        assert witness.mirror(log, log_key=vkey).details["cosigned"]
        assert capsulelog.audit(copy, log_key=vkey)
    assert signers_at(copy)[1:] == ["capsulelog/succession", "ada.example"]
    assert log.verify(last, policy=policy)
    assert snapshot(copy / "keys").keys() == snapshot(log.site / "keys").keys()
    settings = json.loads((copy / "log.json").read_text())
    assert (settings["format"], settings["vkey"]) == (3, log.vkey)
    assert capsulelog.withhold(copy, last["capsule_id"])
    assert capsulelog.mirror(copy, log.home / "second-hand", log_key=before.vkey)


def signs_on(log, before):
    return fork_of(before, *(capsule() for _ in range(4)))


def hands_over_to_himself(log, before):
    with another_machine():
        (thief := before.copy("thief")).rotate("thief.key")
        thief.add(capsule(), capsule())
    return thief


def signs_the_true_tree(log, before):
    key, head = load_log_key(before.key, ""), checkpoint_at(log.site)
    again = make_checkpoint(head.size, head.root, key.vkey, key.sign)
    ((thief := log.copy("thief")).site / "checkpoint").write_text(str(again))
    return thief


@pytest.mark.parametrize("memory", ["the mirror", "the key"])
@pytest.mark.parametrize("theft", [signs_on, hands_over_to_himself, signs_the_true_tree])
def test_a_thiefs_history_is_never_cosigned(log, witness, before, monkeypatch, theft, memory):
    thief = theft(log, before)
    if memory == "the key":
        shutil.rmtree(witness.top)
    else:
        monkeypatch.setenv("XDG_STATE_HOME", str(log.home / "fresh"))
    result = witness.mirror(before, thief.site)
    assert (result.verdict, result.details["cosigned"]) == ("failed", False)
    for vkey in (before.vkey, log.vkey):
        assert (
            statuses(log.verify(result.details["fork_evidence"], log_key=vkey))["fork"] == "failed"
        )
        stopped = witness.mirror(log, log_key=vkey)
        assert (stopped.verdict, stopped.details["cosigned"]) == ("failed", False)


def test_a_host_cannot_take_a_mirror_back_before_a_handover(log, witness, before):
    files = shown(witness.top)
    assert witness.mirror(before).verdict == "incomplete"
    assert shown(witness.top) == files


def test_a_fork_under_the_first_key_stops_a_mirror_that_is_given_the_second(log, witness):
    thief = fork_of(log, capsule())
    log.add(capsule())
    assert witness.mirror(log)
    assert witness.mirror(thief).verdict == "failed"
    log.rotate("second.key")
    with another_machine():
        assert witness.mirror(log).verdict == "failed"


def test_a_witness_hears_of_the_handover_from_another(log, witness, before, serve):
    bob = Witness(log.home, "bob")
    policy = write_policy(log.home, before, [witness.host(serve)])
    result = bob.mirror(before, signs_on(log, before).site, policy=policy)
    assert (result.verdict, result.details["cosigned"]) == ("failed", False)


def test_each_new_notice_is_reported_once(log, witness):
    capsulelog.recovery_key(log.site, log.home / "recovery.key", key=log.key)
    assert [n["kind"] for n in witness.mirror(log).details["new_notices"]] == ["recovery"]
    assert (witness.folder(log) / "index.html").exists()
    capsulelog.add_producer(log.site, PRODUCER.public.hex(), name="Orders", key=log.key)
    log.add(sealed := capsule())
    take_down(log, sealed)
    first = log.vkey
    log.rotate("second.key")
    capsulelog.retire_producer(log.site, PRODUCER.public.hex(), compromised=True, key=log.key)

    said = cli("mirror", log.site, witness.top, "--log-key", first).stdout
    notices = [line for line in said.splitlines() if line.startswith("notice")]
    expected = ["“Orders”", "“Erasure <1>”", log.vkey, "compromised"]
    assert all(words in line for words, line in zip(expected, notices, strict=True))
    assert witness.mirror(log).details["new_notices"] == []


def test_accepting_takedowns_accepts_no_other_absence(log, witness):
    log.add(lawful := capsule(), capsule())
    take_down(log, lawful)
    result = witness.mirror(log, accept_withheld=True)
    assert (result.verdict, result.warnings) == ("verified", [])

    log.add(lost := capsule())
    capsulelog.withhold(log.site, lost["capsule_id"])
    for _ in ("when it is copied", "and afterwards"):
        result = witness.mirror(log, accept_withheld=True)
        assert (result.verdict, result.details["cosigned"]) == ("incomplete", True)
        assert result.reason.startswith("entry 3: ")
    assert witness.mirror(log)
    take_down(log, lost)
    assert witness.mirror(log, accept_withheld=True)


@pytest.mark.parametrize("told", ["from the start", "later"])
def test_a_mirror_honours_takedowns_only_when_told_to(log, witness, told):
    log.add(gone := capsule("private"), quiet := capsule("quiet"), signed(gone, STRANGER))
    assert witness.mirror(log, honour_takedowns=told == "from the start")
    take_down(log, gone)
    capsulelog.withhold(log.site, quiet["capsule_id"])
    if told == "later":
        assert witness.mirror(log)
        assert log.verify(gone, log=witness.folder(log))

    assert witness.mirror(log, honour_takedowns=True).details["honoured"] == [gone["capsule_id"]]
    assert not mentions(witness, b"action-private")
    assert "Erasure" in log.verify(gone, log=witness.folder(log)).reason
    assert log.verify(quiet, log=witness.folder(log))
    assert capsulelog.audit(witness.folder(log), log_key=log.vkey, accept_withheld=True)
    assert witness.mirror(log, honour_takedowns=True).details["honoured"] == []


def test_a_text_that_was_taken_down_is_not_copied_from_a_host_that_still_has_it(log, witness):
    log.add(gone := capsule("private"))
    with log.records() as records:
        text = records[0]["capsule"]
    take_down(log, gone)
    with log.records() as records:
        records[0]["capsule"] = text
    assert witness.mirror(log, honour_takedowns=True)
    assert witness.mirror(log)
    assert not mentions(witness, b"action-private")


def test_a_takedown_that_is_cut_short_is_finished_before_the_next_copy(log, witness, monkeypatch):
    log.add(gone := capsule("private"))
    assert witness.mirror(log)
    take_down(log, gone)
    with monkeypatch.context() as patch:
        patch.setattr(writer, "finish_refresh", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            witness.mirror(log, honour_takedowns=True)
    log.rotate("second.key")
    assert witness.mirror(log)
    assert not mentions(witness, b"action-private")
