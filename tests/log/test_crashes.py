"""Killed processes, a full disk, and what must be on disk before a root is signed."""

import json
import os
import signal
import subprocess
import sys
from unittest import mock

import pytest

import capsulelog
from capsulelog.errors import CapsulelogError
from capsulelog.log import finish
from capsulelog.storage import directory
from log.history import Observer, dying_at, ids, logged
from log.stores import InDirectory, at
from support import COMMAND, snapshot
from support.logs import STRANGER, capsule, ledger, signed


@pytest.mark.parametrize(
    ("path", "committed"),
    [
        ("journal/head.json", False),
        ("records/000.json", True),
        ("summary.json", True),
        ("/checkpoint", True),
    ],
)
def test_sigkill(log, path, committed):
    old, victim, other, observer = capsule(), capsule(), capsule(), Observer()
    log.add(old)
    source = ledger(log.home / "victim.jsonl", [victim])
    command = [*dying_at("os.rename", path), "publish", log.site, source, "--key", log.key]
    assert subprocess.run(command, timeout=120).returncode == -signal.SIGKILL
    observer.see(snapshot(log.site))
    assert log.verify(old)
    log.add(other)
    observer.confirm(final := snapshot(log.site), log.site, log.vkey)
    assert logged(final) == ids(old, *[victim] * committed, other)


def test_sigkill_of_a_bulk_publish_leaves_no_worker_holding_the_lock(log):
    batch, other, observer = [capsule() for _ in range(1100)], capsule(), Observer()
    capsulelog.rebuild(log.site, pages=False)
    source = ledger(log.home / "bulk.jsonl", batch)
    command = [*dying_at("os.rename", "records/002.json"), "publish", log.site, source]
    assert subprocess.run([*command, "--key", log.key], timeout=120).returncode == -signal.SIGKILL
    observer.see(snapshot(log.site))
    log.add(other)
    observer.confirm(final := snapshot(log.site), log.site, log.vkey)
    assert logged(final) == ids(*batch, other)


def test_a_write_that_the_kernel_cuts_short(log):
    log.add(*(old := [capsule() for _ in range(20)]))
    source = ledger(log.home / "new.jsonl", [new := capsule()])
    limited = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (12000, 12000))"
    start = f"{limited}; from capsulelog.cli import main; main()"
    arguments = ["publish", log.site, source, "--key", log.key]
    done = subprocess.run([sys.executable, "-Bc", start, *arguments], capture_output=True)
    assert (done.returncode, done.stderr[:6]) == (2, b"error:")
    assert (log.site / "journal/head.json").exists()
    assert log.verify(old[-1])
    subprocess.run([*COMMAND, *arguments], check=True, capture_output=True)
    assert logged(snapshot(log.site)) == ids(*old, new)
    assert log.audit()


def cut_short(place, path, *capsules):
    with place.intercepted(at(path)), pytest.raises((OSError, CapsulelogError), match="No space"):
        place.log.add(*capsules)


def operations(place, work):
    seen = []
    with place.intercepted(lambda kind, path, effect: (seen.append((kind, path)), effect())[1]):
        work()
    return seen


@pytest.fixture
def folder(log, monkeypatch):
    return InDirectory(log, monkeypatch)


def test_a_full_disk_is_freed_before_more_is_staged(folder):
    cut_short(folder, "journal/head.json", capsule())
    seen = operations(folder, lambda: folder.log.add(capsule()))
    assert next(kind for kind, path in seen if "stage-" in path) == "delete"


def test_durability(folder):
    """Each step is synced before the next one relies on it."""
    seen = operations(folder, lambda: folder.log.add(capsule()))
    steps = [
        ("write", "journal/head.json"),
        ("write", "checkpoint"),
        ("delete", "journal/head.json"),
    ]
    for step in map(seen.index, steps):
        for index, (kind, path) in enumerate(seen[:step]):
            if kind == "write" and not path.startswith(".."):
                assert ("sync", os.path.dirname(path) or ".") in seen[index:step], path
            elif kind == "fill" and path.startswith("c/"):
                assert ("sync", path) in seen[index:step], path
    assert seen.index(("sync", "journal"), seen.index(steps[0])) < seen.index(
        ("write", "records/000.json")
    )


def test_a_file_is_synced_before_it_takes_its_name(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda _: synced.append((tmp_path / "a").exists()))
    directory.Directory(tmp_path).create({"a": b"1"})
    assert synced == [False]


def test_a_dead_authors_commit_is_synced_before_a_root_is_signed(folder):
    with (
        folder.intercepted(at("journal/head.json", after=True)),
        pytest.raises(OSError, match="No"),
    ):
        folder.log.add(capsule())
    seen = operations(folder, lambda: folder.log.add(capsule()))
    assert seen.index(("sync", "journal")) < seen.index(("write", "records/000.json"))


def test_upkeep_cannot_finish_an_append(place):
    cut_short(place, "checkpoint", capsule())
    with pytest.raises(CapsulelogError, match="needs the key"):
        capsulelog.rebuild(place.log.site)


def test_derived_files_lost_in_mid_append_are_all_rebuilt(place):
    place.log.add(*(old := [capsule() for _ in range(8)]))
    cut_short(place, "checkpoint", capsule())
    files = place.files()
    place.restore({p: data for p, data in files.items() if not p.startswith(("index/", "summary"))})
    assert place.log.add(*old).details["already_logged"] == 8


def test_a_summary_lost_in_mid_append_leaves_a_true_list_of_repeats(folder):
    folder.log.add(twice := capsule())
    folder.log.add(signed(twice, STRANGER))
    cut_short(folder, "checkpoint", capsule())
    (folder.log.site / "summary.json").unlink()
    # The append is finished, and the rebuild that follows it is not.
    stopped = mock.patch.object(finish, "derive_stored", side_effect=KeyboardInterrupt)
    with stopped, pytest.raises(KeyboardInterrupt):
        folder.log.add(capsule())
    audited = folder.log.audit()
    assert (audited.verdict, audited.details["counts"]["entries"]) == ("verified", 3)


def test_withhold_sweeps_text_that_a_dead_job_staged(place):
    secret = capsule("top-secret", by=None)
    place.log.add(secret)
    cut_short(place, "journal/head.json", capsule("top-secret"))
    assert any(b"top-secret" in data for path, data in place.files().items() if "stage-" in path)
    capsulelog.withhold(place.log.site, secret["capsule_id"])
    assert not [path for path, data in place.files().items() if b"top-secret" in data]


def test_the_journal_holds_no_signed_root_before_the_commit(place):
    before = place.files()
    cut_short(place, "journal/head.json", capsule())
    changed = {path for path, data in place.files().items() if before.get(path) != data}
    assert all(path.startswith("journal/stage-") or path == ".draft" for path in changed)
    if draft := place.files().get(".draft"):
        assert json.loads(draft)["job"]["kind"] == "append"


def test_a_tile_is_never_overwritten(tmp_path):
    storage = directory.Directory(tmp_path)
    storage.create({"tile/0/000": b"1"})
    storage.create({"tile/0/000": b"1"})
    with pytest.raises(CapsulelogError, match="already exists with other content"):
        storage.create({"tile/0/000": b"2"})
