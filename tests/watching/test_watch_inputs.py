"""Following files, folders and ledgers as their producers write, rotate and tear them."""

import gzip
import json
import os
import shutil
import subprocess
import time
from types import SimpleNamespace

import pytest

import capsulelog
from capsulelog.intake import folders
from capsulelog.watching import follower, intake, sources, watcher
from log.history import ids, logged, records
from support import COMMAND, snapshot
from support.logs import PRODUCER, STRANGER, bare, capsule, chain, envelope
from watching.watchers import add_to, compress, lines, manifest, rotate, size_of, until, watching


@pytest.fixture(autouse=True)
def _quickly(monkeypatch):
    monkeypatch.setattr(watcher, "_TICK", 0.01)
    monkeypatch.setattr(watcher, "PATIENCE", 0.2)
    monkeypatch.setattr(watcher, "_KEY_CHECK", 0.05)
    monkeypatch.setattr(sources, "SWEEP", 0.05)


@pytest.fixture
def read(monkeypatch):
    """Every piece that is checked."""
    seen, check = [], intake.check_in_parts

    def spy(pieces, workers):
        seen.extend(pieces := list(pieces))
        return check(pieces, workers)

    monkeypatch.setattr(intake, "check_in_parts", spy)
    return seen


def order(log):
    return logged(snapshot(log.site))


def test_only_what_is_new_is_read_even_after_a_restart(log, read):
    path, (a, b, c) = log.home / "ledger.jsonl", chain(3)
    with watching(log, path) as running:
        running.warns("there is nothing at")
        add_to(path, b"\xef\xbb\xbf" + lines(a).replace(b"\n", b"\r\n"))
        running.reaches(1)
        add_to(path, lines(b))
        running.reaches(2)
    add_to(path, lines(c))
    with watching(log, path) as running:
        running.reaches(3)
    assert [(piece.line, json.loads(piece.data)) for piece in read] == [(1, a), (2, b), (3, c)]


def test_a_backlog_is_taken_in_batches_and_in_order(log, monkeypatch):
    monkeypatch.setattr(follower, "BATCH_BYTES", 1500)
    capsules = [capsule() for _ in range(8)]
    add_to(log.home / "drop/a.jsonl", lines(*capsules[:5]))
    add_to(log.home / "drop/b.jsonl", lines(*capsules[5:]))
    with watching(log, log.home / "drop") as running:
        running.reaches(8)
    assert order(log) == ids(*capsules)
    assert len(running.batches) == 4


def test_a_line_is_taken_once_it_is_whole(log, monkeypatch):
    monkeypatch.setattr(follower, "SETTLING", 0.1)
    path, (a, b, c) = log.home / "ledger.jsonl", chain(3)
    add_to(path, lines(a) + lines(b)[:100])
    with watching(log, path) as running:
        running.warns("ledger.jsonl:2: the last line is only half written")
        add_to(path, lines(b)[100:-1])
        running.reaches(2)
        add_to(path, b"\n" + b"junk\n" + lines(c))
        running.reaches(3)
    assert [one.where for one in running.refused] == [f"{path}:3"]


def test_a_bad_capsule_is_reported_once_and_the_rest_go_on(log):
    path, (a, b, c) = log.home / "ledger.jsonl", (capsule() for _ in range(3))
    add_to(path, b'{"torn":1,\n' + lines(a, capsule() | {"operator": "changed"}))
    with watching(log, path) as first:
        first.reaches(1)
        add_to(path, lines(b))
        first.reaches(2)
    add_to(path, lines(c))
    with watching(log, path) as second:
        second.reaches(3)
    assert [one.findings[0].code for one in first.refused] == ["not_json", "capsule_id_mismatch"]
    assert not second.refused


@pytest.mark.parametrize("named", ["ledger.jsonl", ""], ids=["file", "folder"])
@pytest.mark.parametrize("move", [shutil.move, shutil.copy])
def test_rotation_loses_nothing_and_rereads_nothing(log, read, named, move):
    folder, capsules = log.home / "drop", [capsule() for _ in range(5)]
    path, old = folder / "ledger.jsonl", folder / "ledger.jsonl.1"
    add_to(path, lines(capsules[0]))
    with watching(log, folder / named) as running:
        running.reaches(1)
    add_to(path, lines(capsules[1]))
    move(path, old)
    path.write_bytes(lines(*capsules[2:4]))
    with watching(log, folder / named) as running:
        running.reaches(4)
        add_to(old, lines(capsules[4]))  # Its producer has not opened the new file yet.
        running.reaches(5)
    assert len(read) == 5


def test_a_named_file_is_rotated_twice_and_gzipped_unseen(log, read):
    path, capsules = log.home / "ledger.jsonl", chain(4)
    add_to(path, lines(capsules[0]))
    with watching(log, path) as running:
        running.reaches(1)
    for one in capsules[1:3]:
        add_to(path, lines(one))
        rotate(path)
        compress(log.home / "ledger.jsonl.1")
    add_to(path, lines(capsules[3]))
    with watching(log, path) as running:
        running.reaches(4)
    assert (len(read), running.warnings) == (4, [])


def test_what_may_not_be_the_ledgers_is_named_and_not_read(log):
    path, (a, b, earlier, doubtful) = log.home / "ledger.jsonl", (capsule() for _ in range(4))
    add_to(log.home / "ledger.jsonl.1", lines(earlier))
    add_to(path, lines(a))
    with watching(log, path) as running:
        running.reaches(1)
        running.warns("ledger.jsonl.1 looks like an earlier part")
    rotate(path)
    compress(log.home / "ledger.jsonl.2")
    add_to(log.home / "ledger.2.jsonl", lines(doubtful))
    add_to(path, lines(b))
    with watching(log, path) as running:
        running.reaches(2)
        running.warns("ledger.jsonl.2.gz looks like an earlier part")
        running.warns("ledger.2.jsonl looks like an earlier part")
    assert order(log) == ids(a, b)


def test_what_a_folder_may_hide_is_named(log, monkeypatch):
    monkeypatch.setattr(follower, "SETTLING", 0.1)
    add_to(log.home / "drop/ledger.jsonl.1.xz", b"\xfd7zXZ\0")
    add_to(log.home / "elsewhere/ledger.jsonl", lines(capsule()))
    (log.home / "drop/more").symlink_to(log.home / "elsewhere")
    with watching(log, log.home / "drop") as running:
        running.warns("more may hold capsules")
        running.warns("ledger.jsonl.1.xz may hold capsules")
    assert size_of(log.site) == 0


def test_a_line_that_is_replaced_in_place_with_no_new_time(log, monkeypatch):
    monkeypatch.setattr(follower, "SETTLING", 0.2)
    path, capsules = log.home / "ledger.jsonl", [capsule(f"{n:02}") for n in range(13)]
    add_to(path, lines(*capsules[:12]))
    with watching(log, path) as running:
        running.reaches(12)
        before = path.stat()
        with path.open("r+b") as file:
            file.write(lines(capsules[0], capsules[12]))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        running.reaches(13)


def test_a_change_that_no_event_and_no_version_shows(log, monkeypatch):
    monkeypatch.setattr(sources._Events, "take", lambda _: [])
    monkeypatch.setattr(follower, "stamp_of", lambda _: folders.Stamp(0, "the same second"))
    monkeypatch.setattr(follower, "SETTLING", 0.1)
    clock = SimpleNamespace(monotonic=lambda: 0.0)
    monkeypatch.setattr(follower, "time", clock)
    add_to(path := log.home / "drop/ledger.jsonl", lines(capsule()))
    with watching(log, log.home / "drop") as running:
        running.reaches(1)
        add_to(path, lines(capsule()))
        clock.monotonic = lambda: 1.0
        running.reaches(2)


def test_events_are_heeded_between_sweeps(log, monkeypatch):
    monkeypatch.setattr(sources, "SWEEP", 1000)
    add_to(path := log.home / "drop/ledger.jsonl", lines(capsule()))
    with watching(log, log.home / "drop") as running:
        running.reaches(1)
        add_to(path := path.with_name("next.jsonl"), lines(capsule()))
        running.until(lambda: path.touch() or time.sleep(0.15) or size_of(log.site) == 2)


@pytest.mark.parametrize("named", ["ledger.jsonl", ""], ids=["file", "folder"])
def test_a_ledger_that_is_a_link(log, named):
    target, link = log.home / "spool/real.jsonl", log.home / "drop/ledger.jsonl"
    add_to(target, lines(capsule()))
    link.parent.mkdir()
    link.symlink_to(target)
    with watching(log, link.parent / named) as running:
        running.reaches(1)
        add_to(target, lines(capsule()))
        running.reaches(2)


def test_a_link_that_is_pointed_at_the_next_file(log):
    first, second, link = (log.home / name for name in ("monday", "tuesday", "ledger.jsonl"))
    add_to(first, lines(capsule()))
    link.symlink_to(first)
    with watching(log, link) as running:
        running.reaches(1)
    add_to(first, lines(capsule()))
    add_to(second, lines(capsule()))
    link.unlink()
    link.symlink_to(second)
    with watching(log, link) as running:
        running.reaches(3)


def test_a_gzip_file_is_waited_for_and_named_if_it_stays_cut_short(log, monkeypatch):
    path, packed = log.home / "drop/ledger.jsonl.1.gz", gzip.compress(lines(*chain(3)))
    add_to(path, packed[:-4])
    with watching(log, path.parent) as running:
        running.reaches(3)
        add_to(path, packed[-4:] + gzip.compress(lines(capsule())))
        running.reaches(4)
        assert not running.refused
        monkeypatch.setattr(follower, "SETTLING", 0.1)
        add_to(path.with_name("ledger.jsonl.2.gz"), packed[:40])
        running.until(lambda: running.refused)
    assert [one.findings[0].code for one in running.refused] == ["bad_gzip"]


def test_a_neighbour_of_a_named_file_stays_private(log):
    path, (a, b, secret) = log.home / "ledger.jsonl", (capsule() for _ in range(3))
    add_to(path, lines(a))
    with watching(log, path) as running:
        running.reaches(1)
    add_to(log.home / "ledger.jsonl.private", lines(secret))
    add_to(log.home / "ledger.jsonl.copy", lines(a, secret))
    add_to(path, lines(b))
    with watching(log, path) as running:
        running.reaches(2)
    assert order(log) == ids(a, b)
    assert "ledger.jsonl.private looks like an earlier part" in str(running.warnings)


def test_a_file_that_is_truncated_and_refilled(log):
    path, capsules = log.home / "ledger.jsonl", [capsule(name) for name in "abcde"]
    add_to(path, lines(*capsules[:2]))
    with watching(log, path) as running:
        running.reaches(2)
        path.write_bytes(lines(capsules[0], *capsules[2:4]))
        running.reaches(4)
        path.write_bytes(lines(capsules[4]))
        running.reaches(5)
    assert order(log) == ids(*capsules)


def test_a_capsule_emit_store_gains_segments(log):
    store, (a, b, c), secret = log.home / "agents/one", chain(3), capsule()
    (log.home / "agents").mkdir()
    with watching(log, log.home / "agents") as running:
        add_to(store / "manifest.json", manifest("1.jsonl"))
        add_to(store / "segments/1.jsonl", lines(a))
        running.reaches(1)
        add_to(store / "segments/unlisted.jsonl", lines(secret))
        add_to(store / "private.jsonl", lines(secret))
        add_to(log.home / "agents/.hidden/ledger.jsonl", lines(secret))
        (store / "manifest.json").write_bytes(manifest("1.jsonl", "2.jsonl"))
        add_to(store / "segments/1.jsonl", lines(b))
        running.reaches(2)
        add_to(store / "segments/2.jsonl", lines(c))
        running.reaches(3)
    assert order(log) == ids(a, b, c)


def test_a_folder_that_is_replaced(log):
    folder = log.home / "drop"
    add_to(folder / "a.jsonl", lines(capsule()))
    with watching(log, folder) as running:
        running.reaches(1)
        shutil.rmtree(folder)
        add_to(folder / "b.jsonl", lines(capsule()))
        running.reaches(2)
        add_to(folder / "b.jsonl", lines(capsule()))
        running.reaches(3)


def test_a_document_is_read_when_it_is_whole_or_abandoned(log, monkeypatch):
    folder, text = log.home / "drop", json.dumps([capsule(), capsule()], indent=2).encode()
    add_to(folder / "a.json", text[:200])
    add_to(folder / "b.jsonl", lines(capsule()))
    with watching(log, folder) as running:
        running.reaches(1)
        add_to(folder / "a.json", text[200:])
        running.reaches(3)
        assert not running.refused
        monkeypatch.setattr(follower, "SETTLING", 0.1)
        add_to(folder / "c.json", text[:200])
        running.until(lambda: running.refused)
    assert [one.findings[0].code for one in running.refused] == ["not_json"]


def test_children_wait_for_their_parent_across_a_restart(log):
    folder, (a, b, c) = log.home / "drop", chain(3)
    add_to(folder / "late.jsonl", lines(c))
    with watching(log, folder) as first:
        first.warns("1 capsule waits for a parent")
        add_to(folder / "late.jsonl", lines(b, other := capsule()))
        first.reaches(1)
    with watching(log, folder) as second:
        add_to(folder / "early.jsonl", lines(a))
        second.reaches(4)
    assert order(log) == ids(other, a, b, c)
    assert not first.refused + second.refused
    assert log.verify(c).details["signers"]


def test_a_parent_that_another_publisher_logs(log):
    path, (a, b) = log.home / "ledger.jsonl", chain(2)
    add_to(path, lines(b))
    with watching(log, path) as running:
        running.warns("waits for a parent")
        log.add(a)
        running.reaches(2)


def test_an_orphan_that_is_allowed_still_waits_a_while(log, monkeypatch):
    monkeypatch.setattr(watcher, "PATIENCE", 1000)
    path, (a, b), (_, orphan, its_child) = log.home / "ledger.jsonl", chain(2), chain(3)
    add_to(path, lines(its_child, orphan, b))
    with watching(log, path, allow_missing_parent=True) as running:
        running.warns("for a parent")
        add_to(path, lines(a))
        running.reaches(2)
    monkeypatch.setattr(watcher, "PATIENCE", 0)
    with watching(log, path, allow_missing_parent=True) as running:
        running.reaches(4)
    assert order(log) == ids(a, b, orphan, its_child)


def test_an_envelope_before_or_after_its_capsule(log):
    folder, early, late = log.home / "drop", capsule(), capsule()
    add_to(folder / "early.cose", envelope(early))
    add_to(folder / "late.json", json.dumps(bare(late)).encode())
    with watching(log, folder) as running:
        running.reaches(1)
        add_to(folder / "early.json", json.dumps(bare(early)).encode())
        running.reaches(2)
        add_to(folder / "envelopes.txt", envelope(late).hex().encode() + b"\n")
        running.reaches(3)
    assert [len(record["envelopes"]) for record in records(snapshot(log.site))] == [0, 1, 1]
    assert order(log) == ids(late, early, late)


def test_an_envelope_for_a_withheld_capsule_is_set_aside(log):
    path, secret = log.home / "ledger.jsonl", capsule()
    log.add(secret)
    capsulelog.withhold(log.site, secret["capsule_id"])
    add_to(path, lines(envelope(secret, STRANGER).hex(), capsule()))
    with watching(log, path) as running:
        running.reaches(2)
    assert running.warnings == [f"an envelope is set aside, since {ids(secret)[0]} is withheld"]


def test_a_capsule_waits_for_the_signature_that_is_required(log):
    path, (a, b) = log.home / "ledger.jsonl", chain(2)
    add_to(path, lines(bare(a), b))
    with watching(log, path, producer_keys=[PRODUCER.public.hex()]) as running:
        running.until(lambda: running.refused)
        add_to(path, lines(envelope(a, STRANGER).hex(), other := capsule()))
        running.reaches(1)
        add_to(path, lines(envelope(a).hex()))
        running.reaches(3)
    assert order(log) == ids(other, a, b)
    assert [one.capsule_id for one in running.refused] == ids(a, b)


def test_a_capsule_is_logged_once_its_producer_is_registered(log):
    path = log.home / "ledger.jsonl"
    capsulelog.add_producer(log.site, PRODUCER.public.hex(), key=log.key)
    add_to(path, lines(early := capsule(by=STRANGER)))
    with watching(log, path, links=log.home / "links.jsonl") as running:
        running.until(lambda: running.refused)
        capsulelog.add_producer(log.site, STRANGER.public.hex(), key=log.key)
        running.reaches(3)
    assert [one.capsule_id for one in running.refused] == ids(early)
    assert json.loads((log.home / "links.jsonl").read_text())["entry"] == 2


@pytest.mark.parametrize("restart", [False, True], ids=["running", "restarted"])
@pytest.mark.parametrize("code", ["producer_not_allowed", "field_forbidden"])
def test_a_refusal_is_tried_again_once_its_cause_is_mended(log, code, restart):
    path, parent = log.home / "ledger.jsonl", capsule(developer="agent 2", note="x")

    def rule(*, mended):
        if code == "field_forbidden":
            capsulelog.forbid_fields(log.site, "note", lift=mended, key=log.key)
        else:
            agents = ["agent 1", "agent 2"] if mended else ["agent 1"]
            capsulelog.add_producer(log.site, PRODUCER.public.hex(), agents=agents, key=log.key)

    rule(mended=False)
    add_to(path, lines(parent, capsule(parent=parent)))
    with watching(log, path) as running:
        running.until(lambda: running.refused)
        assert running.refused[0].findings[-1].code == code
        if not restart:
            rule(mended=True)
            running.reaches(4)
    if restart:
        with watching(log, path) as running:
            running.warns(f"1 capsule is still set aside; the first is {path}:1")
        rule(mended=True)
        with watching(log, path) as running:
            running.reaches(4)


def test_the_new_key_is_taken_up_from_the_settings(log):
    settings, path = log.home / "capsulelog.toml", log.home / "ledger.jsonl"
    settings.write_text(f"site = '{log.site}'\ninputs = 'ledger.jsonl'\nkey = '{log.key}'\n")
    add_to(path, lines(capsule()))
    command = [*COMMAND, "publish", "--watch"]
    with subprocess.Popen(command, cwd=log.home, stderr=subprocess.PIPE, text=True) as process:
        try:
            until(lambda: process.poll() is not None or size_of(log.site) == 1)
            settings.write_text(settings.read_text().replace(str(log.key), "next.key"))
            capsulelog.rotate(log.site, log.home / "next.key", key=log.key)
            add_to(path, lines(capsule()))
            until(lambda: process.poll() is not None or size_of(log.site) == 3)
        finally:
            process.terminate()
        said = process.stderr.read()
    assert (process.returncode, size_of(log.site)) == (0, 3), said
    assert "the log has a new key" in said


def test_after_a_handover_it_stops_and_goes_on_with_the_new_key(log):
    path, links, (a, b) = log.home / "ledger.jsonl", log.home / "links.jsonl", chain(2)
    add_to(path, lines(a))
    with watching(log, path, links=links) as running:
        running.until(lambda: running.batches)
        capsulelog.rotate(log.site, log.home / "next.key", key=log.key)
        until(lambda: running.error)
    add_to(path, lines(b))
    with watching(log, path, links=links) as again:
        until(lambda: again.error)
    for error in (running.error, again.error):
        assert (error.exit_code, "handed over" in str(error), size_of(log.site)) == (2, True, 2)
    log.key = log.home / "next.key"
    with watching(log, path, links=links) as running:
        running.reaches(3)
    assert [json.loads(line)["entry"] for line in links.read_text().splitlines()] == [0, 2]
    assert capsulelog.status(log.site, ledger=path, offline=True).details["ledger"]["waiting"] == 0
