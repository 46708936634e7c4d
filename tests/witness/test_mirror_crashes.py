"""Kills, failed writes, power cuts and rival runs."""

import os
import shutil
import subprocess
import threading
from itertools import count

import filelock
import pytest

import capsulelog
from capsulelog.keys import NoteKey, load_witness_key
from capsulelog.storage.directory import Directory
from capsulelog.witness.memory import Cosigner
from support import COMMAND, snapshot, warm
from support.logs import another_machine, capsule, chain
from witness.parties import Host, PlainLog, checkpoint_at, folder_of, shown, signers_at


def start(log, source, witness, program=None):
    options = "--log-key", log.vkey, "--witness-key", witness.key
    command = [*(program or warm.command()), "mirror", source, witness.top, *options]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL)


def kill_once_staged(log, host, witness, last_staged, stalled):
    """The host holds one file back until the run has staged another, and is killed."""
    release = threading.Event()
    host.interfere = lambda path: path == stalled and not release.wait(100)
    with start(log, host.url, witness, COMMAND) as run:
        while not (folder_of(witness.top / ".staging", log.vkey) / last_staged).exists():
            assert run.poll() is None
            release.wait(0.02)
        run.kill()
    release.set()


def test_a_killed_run_resumes(log, serve, witness):
    log.add(*(capsule(by=None) for _ in range(260)))
    host = serve(Host(log.site))
    kill_once_staged(log, host, witness, "tile/0/000", "records/001.json")
    assert not shown(witness.top)

    log.add(capsule())
    host = serve(Host(log.site))
    result = witness.mirror(log, host.url)
    assert len(result.details["new_capsules"]) == 261
    assert not {"tile/entries/000", "tile/0/000", "records/000.json"} & set(host.asked)
    assert capsulelog.audit(witness.folder(log), log_key=log.vkey)
    assert not (witness.top / ".staging").exists()


def test_a_fork_from_what_a_killed_run_saw_is_caught(plain, serve, witness):
    host = serve(Host(plain.show(1100).site))  # The last bundles are read first, for notices.
    kill_once_staged(plain, host, witness, "tile/0/001", "tile/entries/002")
    result = witness.mirror(plain.show(1200, forked_at=5))
    assert (
        capsulelog.verify(result.details["fork_evidence"], log_key=plain.vkey).verdict == "failed"
    )
    assert not witness.folder(plain).exists()


def test_the_last_bundle_can_grow_after_an_interrupted_run(log, witness):
    def interrupt(*_):
        raise InterruptedError

    log.add(capsule())
    with pytest.raises(InterruptedError):
        witness.mirror(log, progress=interrupt)
    log.add(capsule())
    assert witness.mirror(log).details["new_entries"] == 2


def test_a_failure_at_any_write_leaves_a_sound_mirror(log, witness, monkeypatch, tmp_path):
    log.add(first := capsule())
    assert witness.mirror(log)
    log.add(capsule(parent=first))
    before = shutil.copytree(witness.top, tmp_path / "before", copy_function=os.link)
    rename, outcomes = os.replace, []

    def failing_at(step):
        calls = count()

        def replace(source, target):
            if next(calls) == step:
                raise OSError("no space")
            rename(source, target)

        return replace

    monkeypatch.setattr("time.time", lambda: 1_800_000_000.0)
    for step in count():
        shutil.rmtree(witness.top)
        shutil.copytree(before, witness.top, copy_function=os.link)
        with another_machine(), monkeypatch.context() as patch:
            patch.setattr(os, "replace", failing_at(step))
            try:
                finished = witness.mirror(log)
            except OSError:
                finished = False
                assert checkpoint_at(witness.folder(log)).size == 1
                assert log.verify(first, log=witness.folder(log))
                assert witness.mirror(log).details["new_entries"] == 1
        outcomes.append({path: hash(data) for path, data in snapshot(witness.top).items()})
        if finished:
            break
    assert step > 10
    assert all(outcome == outcomes[-1] for outcome in outcomes)


def test_the_copy_is_durable_before_it_is_cosigned(log, witness, monkeypatch):
    log.add(*chain(2))
    copy, synced, signed_when = witness.folder(log), {}, []
    fsync, sign = os.fsync, NoteKey.sign

    def content(path):
        is_folder = os.path.isdir(path)
        return {n for n in os.listdir(path) if n[0] != "."} if is_folder else os.path.getsize(path)

    def watched_fsync(descriptor):
        fsync(descriptor)
        synced[os.fstat(descriptor).st_ino] = content(descriptor)

    def watched_sign(key, message):
        logged = [copy / "tile", copy / "records"]
        paths = [witness.top, copy, *logged, *(p for top in logged for p in top.rglob("*"))]
        assert [p for p in paths if synced.get(p.stat().st_ino) != content(p)] == []
        signed_when.append({path.relative_to(copy).as_posix() for path in paths[2:]})
        return sign(key, message)

    monkeypatch.setattr(os, "fsync", watched_fsync)
    monkeypatch.setattr(NoteKey, "sign", watched_sign)
    assert witness.mirror(log)
    [present] = signed_when
    assert {"tile/0/000.p/2", "tile/entries/000.p/2", "records/000.json"} <= present


def test_a_run_holds_both_the_directory_and_the_key(plain, witness):
    cosigner, held = Cosigner(load_witness_key(witness.key), "plain.example/log"), []

    def rival(*_):
        for folder in (Directory(witness.top), cosigner.memory):
            with pytest.raises(filelock.Timeout):
                folder.lock().acquire(blocking=False)
            held.append(folder)

    assert witness.mirror(plain.show(1), progress=rival)
    assert len(held) == 2


def test_concurrent_runs_make_one_copy(plain, witness):
    plain.show(3000)
    runs = [start(plain, plain.site, witness) for _ in range(3)]
    assert [run.wait() for run in runs] == [0, 0, 0]
    assert snapshot(witness.folder(plain) / "tile") == snapshot(plain.site / "tile")
    assert signers_at(witness.folder(plain)) == ["plain.example/log", "ada.example"]


@pytest.mark.parametrize("second_folder", ["ada", "elsewhere"])
def test_concurrent_runs_on_two_histories_cosign_one(plain, witness, tmp_path, second_folder):
    logs = plain.show(3000), PlainLog(tmp_path / "fork").show(3000, forked_at=1)
    runs = [start(plain, logs[0].site, witness)]
    witness.top = tmp_path / second_folder
    runs.append(start(plain, logs[1].site, witness))
    statuses = [run.wait() for run in runs]
    assert sorted(statuses) == [0, 1]
    [cosigned] = tmp_path.glob("*/[!.]*/checkpoint")
    assert checkpoint_at(cosigned.parent).root == checkpoint_at(logs[statuses.index(0)].site).root
