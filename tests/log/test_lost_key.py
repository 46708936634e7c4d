"""A recovery that meets a lost key's unfinished job. `test_faults` loses the key at every step."""

import json
from contextlib import suppress
from unittest import mock

import cbor2
import pytest

import capsulelog
from capsulelog import CapsulelogError, Refused
from capsulelog.keys import NoteKey
from capsulelog.log.state import load_state
from capsulelog.log.succeeding import appoint
from capsulelog.storage.directory import Directory
from capsuleverify.log.entry import IndexRoot
from capsuleverify.log.notice import HANDOVER, make_notice
from capsuleverify.text import b64, unb64
from log.history import ids, logged
from log.repositories import HUNG_UP, at_push, commit_all, git, sizes_signed
from log.stores import InDirectory, Outage, at
from support import cli, snapshot
from support.logs import PRODUCER, STRANGER, another_machine, capsule, envelope


@pytest.fixture
def dying(log, monkeypatch):
    """Runs a command up to the write of one file, on a log that has a recovery key."""
    log.recovery = log.home / "recovery.key"
    capsulelog.recovery_key(log.site, log.recovery, key=log.key)

    def run(command, outage=None):
        outage = outage or at("checkpoint")
        with InDirectory(log, monkeypatch).intercepted(outage), suppress(OSError, CapsulelogError):
            command()
        assert (log.site / "journal/head.json").exists()

    return run


def recover(log, **options):
    log.rotate("new.key", recovery_key=log.home / "recovery.key", **options)


@pytest.mark.parametrize("count", [254, 255, 300])
def test_the_job_and_the_handover_cross_a_bundle(log, dying, count):
    capsulelog.rebuild(log.site, pages=False)
    batch = [capsule(by=None) for _ in range(count)]
    dying(lambda: log.add(*batch), at("journal/head.json", after=True))
    recover(log)
    assert logged(snapshot(log.site)) == ids(*batch)
    assert log.audit()


def test_a_recovery_names_a_true_root_though_the_index_is_damaged(log, dying):
    capsulelog.rebuild(log.site, pages=False)
    log.add(*(capsule(by=None) for _ in range(256)))
    dying(
        lambda: log.add(*(capsule(by=None) for _ in range(255))),
        at("journal/head.json", after=True),
    )
    (log.site / "index/hashes.json").unlink()
    recover(log)
    assert log.audit()


def test_a_job_that_names_a_false_root_is_not_taken_over(log, dying):
    with mock.patch(
        "capsulelog.log.stage.NextIndex.root_for", return_value=IndexRoot(0, bytes(32))
    ):
        dying(lambda: log.add(capsule()), at("journal/head.json", after=True))
    with pytest.raises(Refused, match="false root"):
        recover(log)


def test_the_command_names_the_way_and_then_the_entry(log, dying):
    dying(lambda: log.add(capsule()))
    log.key.unlink()
    assert "rotate --recovery-key" in cli("rebuild", log.site, status=2).stderr
    keys = ["--new-key", log.home / "new.key", "--recovery-key", log.recovery]
    assert "The notice is entry 2." in cli("rotate", log.site, *keys).stderr
    cli("rebuild", log.site)


def test_clearing_up_needs_no_key(log, dying):
    one = capsule()
    dying(lambda: log.add(one), Outage(lambda _, *step: step == ("delete", "journal/head.json")))
    log.key.unlink()
    capsulelog.withhold(log.site, one["capsule_id"])
    assert not (log.site / "journal/head.json").exists()


def test_a_copy_that_the_lost_key_finished_is_part_of_the_history(log, dying):
    dying(lambda: log.add(capsule()))
    (finished := log.copy("finished")).add()
    recover(log, against=finished.site)
    assert log.audit(since=finished.keep_checkpoint())


def test_the_lost_key_writes_its_checkpoint_under_a_takeover(log, dying):
    dying(lambda: log.add(capsule()))
    (finished := log.copy("finished")).add()
    (log.home / "new.key").write_text(NoteKey(log.signer.vkey.name).line())
    dying(lambda: recover(log))
    (log.site / "checkpoint").write_bytes((finished.site / "checkpoint").read_bytes())
    recover(log)
    assert log.audit(since=finished.keep_checkpoint())


def test_the_recovery_key_is_the_one_that_the_job_leaves_in_force(log, dying):
    second = log.home / "second-recovery.key"
    second.write_text(NoteKey(log.signer.vkey.name).line())
    dying(lambda: capsulelog.recovery_key(log.site, second, key=log.key, replacing=log.recovery))
    before = snapshot(log.site)
    with pytest.raises(Refused, match="not the recovery key"):
        recover(log)
    assert snapshot(log.site) == before
    log.rotate("new.key", recovery_key=second)
    assert log.audit()


def flipped(data):
    return data[:-1] + bytes([data[-1] ^ 1])


EDITS = {
    "signature": lambda rows: rows[0].__setitem__(0, flipped(rows[0][0])),
    "id": lambda rows: rows[0].__setitem__(1, rows[1][1]),
    "text": lambda rows: rows[0].__setitem__(2, rows[1][2]),
    "envelope": lambda rows: rows[0].__setitem__(
        3, [envelope({"capsule_id": rows[0][1]}, STRANGER)]
    ),
    "order": list.reverse,
    "form": lambda rows: rows[0].__setitem__(3, 7),
    "none": list.clear,
}


@pytest.mark.parametrize("edit", EDITS)
def test_staged_entries_that_were_changed(log, dying, edit):
    dying(lambda: log.add(capsule(), capsule()), at("journal/head.json", after=True))
    [file] = log.site.glob("journal/stage-*/*")
    rows = cbor2.loads(file.read_bytes()[32:])
    EDITS[edit](rows)
    file.write_bytes(bytes(32) + cbor2.dumps(rows))
    before = snapshot(log.site)
    with pytest.raises(Refused, match=r"not as the log key left it|missing or damaged"):
        recover(log)
    assert snapshot(log.site) == before


def test_a_receipt_that_was_changed_is_issued_again(log, dying):
    dying(lambda: log.add(capsule(), capsule()))
    with log.records() as records:
        records[1]["receipt"] = b64(flipped(unb64(records[1]["receipt"])))
    recover(log)
    assert log.audit()


def test_an_entry_that_was_staged_before_the_latest_notice(log, dying):
    dying(lambda: log.add(capsule()), at("journal/head.json", after=True))
    [file] = log.site.glob("journal/stage-*/*")
    staged, job = file.read_bytes(), json.loads((log.site / "journal/head.json").read_text())
    capsulelog.add_producer(log.site, PRODUCER.public.hex(), key=log.key)
    size, root = load_state(Directory(log.site)).head
    job["job"] |= {"base": size, "base_root": root.hex(), "size": size + 1}
    file.parent.mkdir(parents=True, exist_ok=True)
    file.with_name(f"from-{size}").write_bytes(staged)
    (log.site / "journal/head.json").write_text(json.dumps(job))
    with pytest.raises(Refused, match="before the latest notice"):
        recover(log)


def plant(site, body, signer):
    """A job with a notice, as anyone who can write to the site could leave it."""
    state = load_state(Directory(site))
    size, root = state.head
    entry = b64(make_notice(body(state), size, root, state.author(signer)))
    job = {"kind": "notice", "stage": "", "base": size, "base_root": root.hex(), "size": size + 1}
    job |= {"root": "11" * 32, "time": 0, "mac": "", "entry": entry, "withhold": []}
    (site / "journal").mkdir(exist_ok=True)
    (site / "journal/head.json").write_text(json.dumps({"job": job}))


def test_a_notice_that_the_log_key_did_not_sign(log, dying):
    plant(log.site, lambda state: state.notices.producers, NoteKey("stranger"))
    with pytest.raises(Refused, match="did not sign entry 1"):
        recover(log)


@pytest.mark.parametrize("names_the_log_key", [False, True])
def test_a_false_handover_stalls_nothing_once_it_is_reverted(remote, first, names_the_log_key):
    capsulelog.recovery_key(first.site, first.home / "recovery.key", key=first.key, push=True)
    heir, forger = NoteKey("heir"), NoteKey("forger")
    if names_the_log_key:
        forger.public = first.signer.public

    def handover(state):
        return appoint(state.notices.succession, state.head, HANDOVER, heir, forger)

    plant(first.site, handover, heir)
    commit_all(first.site)
    git(first.site, "push")
    with pytest.raises(Refused, match="someone else has written"):
        first.add(capsule(), push=True)
    with pytest.raises(Refused, match="not as the log key left it"):
        recover(first, push=True)
    remote.revert("HEAD")
    first.add(capsule(), push=True)
    recover(first, push=True)
    assert first.audit()


def test_in_git_the_takeover_is_pushed_before_its_root_is_signed(remote, first):
    capsulelog.recovery_key(first.site, first.home / "recovery.key", key=first.key, push=True)
    with at_push(2, lambda push: HUNG_UP), pytest.raises(CapsulelogError, match="finish it"):
        first.add(one := capsule(), push=True)
    rescuer = remote.log("rescuer")
    with another_machine():
        with at_push(1, lambda push: HUNG_UP), pytest.raises(CapsulelogError, match="may have"):
            recover(rescuer, push=True)
        assert sizes_signed(rescuer.site) == [1, 2]
        recover(rescuer, push=True)
    assert remote.published()[1:] == ids(one)
