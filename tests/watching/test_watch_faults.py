"""A watcher that is killed, stopped, cut off from its storage, or about to fork the log."""

import gc
import json
import shutil
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import capsulelog
from capsulelog.errors import CapsulelogError, Refused
from capsulelog.storage.bucket import Bucket
from capsulelog.watching import watcher
from capsuleverify.gather.site import Site
from log.history import dying_at, ids, logged
from log.repositories import Remote
from log.stores import at
from support import COMMAND, cli, snapshot
from support.browser import pages
from support.logs import Log, another_machine, capsule, chain
from watching.watchers import add_to, lines, manifest, size_of, until, watching


@pytest.fixture(autouse=True)
def _quickly(monkeypatch):
    monkeypatch.setattr(watcher, "_TICK", 0.01)
    monkeypatch.setattr(watcher, "FIRST_RETRY", 0.02)
    monkeypatch.setattr(watcher, "_LEAST_PAUSE", 0.05)


def command(log, start=COMMAND):
    inputs = [log.home / "ledger.jsonl", "--links", log.home / "links.jsonl"]
    return [*start, "publish", log.site, *inputs, "--key", log.key, "--watch", "--json"]


def linked(log):
    return [json.loads(line)["capsule_id"] for line in (log.home / "links.jsonl").open()]


@pytest.mark.parametrize("moment", ["journal/head.json", "/checkpoint"])
def test_kill_and_restart(log, moment):
    path, capsules = log.home / "ledger.jsonl", chain(4)
    add_to(path, lines(*capsules[:3]))
    killed = subprocess.run(command(log, dying_at("os.rename", moment)), timeout=120)
    assert (killed.returncode, size_of(log.site), linked(log)) == (-signal.SIGKILL, 0, [])
    add_to(path, lines(capsules[3]))
    with watching(log, path, links=log.home / "links.jsonl") as running:
        running.reaches(4)
    assert logged(snapshot(log.site)) == linked(log) == ids(*capsules)
    assert log.audit()


def test_sigterm_lets_the_batch_finish(log):
    add_to(log.home / "ledger.jsonl", lines(*(capsules := chain(3))))
    *start, script = dying_at("os.rename", "journal/head.json")
    polite = [*start, script.replace("getpid(), 9", f"getpid(), {signal.SIGTERM:d}")]
    done = subprocess.run(command(log, polite), timeout=120, capture_output=True, text=True)
    assert (done.returncode, linked(log)) == (0, ids(*capsules)), done.stderr
    assert [json.loads(line)["added"] for line in done.stdout.splitlines()] == [3]


def test_an_outage_is_retried_with_back_off(place):
    log, (a, b, c) = place.log, chain(3)
    path = log.home / "ledger.jsonl"
    add_to(path, lines(a))
    with watching(log, path) as running:
        running.until(lambda: running.batches)
        with place.intercepted(at("checkpoint")):
            add_to(path, lines(b))
            running.warns("trying again in 0.08 s")
            add_to(path, lines(c))
        running.reaches(3)
    assert logged(place.files()) == ids(a, b, c)


def test_a_live_site_that_is_down_is_waited_for_and_one_that_forked_stops_it(log, serve):
    path, live = log.home / "ledger.jsonl", log.copy("live")
    server = serve(pages(live.site))
    checkpoint = (live.site / "checkpoint").read_bytes()
    (live.site / "checkpoint").write_text("<h1>Back soon</h1>")
    add_to(path, lines(capsule()))
    with watching(log, path, against=server.url) as running:
        running.warns("trying again")
        assert size_of(log.site) == 0
        (live.site / "checkpoint").write_bytes(checkpoint)
        running.until(lambda: running.batches)
        with another_machine():
            live.add(capsule())
        add_to(path, lines(capsule()))
        until(lambda: running.error)
    assert (type(running.error), size_of(log.site)) == (Refused, 1)


def test_a_site_that_is_put_back_stops_it(log):
    path, older = log.home / "ledger.jsonl", log.copy("older")
    add_to(path, lines(capsule()))
    with watching(log, path) as running:
        running.until(lambda: running.batches)
        shutil.rmtree(log.site)
        shutil.copytree(older.site, log.site)
        add_to(path, lines(capsule()))
        until(lambda: running.error)
    assert isinstance(running.error, Refused)
    assert "would fork the log" in str(running.error)


def test_notes_about_another_log_are_not_believed(log):
    path = log.home / "ledger.jsonl"
    add_to(path, lines(capsule()))
    with watching(log, path) as running:
        running.reaches(1)
    shutil.rmtree(log.site)
    with watching(Log(log.home / "new", site=log.site), path) as running:
        running.reaches(1)


def test_mistakes_in_the_command_are_not_retried(log):
    path = log.home / "ledger.jsonl"
    for inputs, text in ((["-"], "not standard input"), ([log.home], "keep them apart")):
        with pytest.raises(CapsulelogError, match=text), watching(log, *inputs):
            pass
    with watching(log, path) as first:
        first.warns("nothing at")
        with watching(log, path) as second:
            until(lambda: second.error)
    assert "already watching" in str(second.error)
    log.key.unlink()
    assert "there is no key" in cli(*command(log, []), status=2).stderr
    assert "--watch" in cli("publish", log.site, path, "--interval", "1", status=2).stderr


def test_push(tmp_path):
    remote, path, capsules = Remote(tmp_path), tmp_path / "ledger.jsonl", chain(2)
    log = remote.start()
    add_to(path, lines(capsules[0]))
    with watching(log, path, push=True, links=tmp_path / "links.jsonl") as running:
        running.until(lambda: running.batches)
        remote.hook("pre-receive", "exit 1")
        add_to(path, lines(capsules[1]))
        running.warns("trying again")
        assert linked(log) == ids(capsules[0])
        remote.hook("pre-receive", "exit 0")
        running.until(lambda: len(linked(log)) == 2)
    assert logged(snapshot(remote.log("fresh").site)) == ids(*capsules)


def test_from_one_bucket_to_another(s3, tmp_path):
    log, drop, (a, b, c, d) = Log(tmp_path, site=f"{s3}/site"), Bucket(f"{s3}/drop"), chain(4)
    with watching(log, drop) as running:
        running.warns("there is nothing at")
        drop.replace({"two/ledger.jsonl": lines(b)})
        running.warns("waits for a parent")
        drop.replace({"one/manifest.json": manifest("1.jsonl"), "one/segments/1.jsonl": lines(a)})
        running.reaches(2)
        drop.replace({"two/ledger.jsonl": lines(b, c, d)})
        running.reaches(4)
    assert sum(batch.already_logged for batch in running.batches) == 0
    assert capsulelog.audit(log.site, log_key=log.vkey)


def test_a_witness_that_hangs_delays_no_append(log, serve):
    asked, answer = threading.Event(), threading.Event()

    class Silent(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.set()
            answer.wait()

    port = serve(ThreadingHTTPServer(("127.0.0.1", 0), Silent)).server_port
    vkey = capsulelog.witness_key("slow.example", log.home / "witness.key")
    policy, path = log.home / "policy", log.home / "ledger.jsonl"
    policy.write_text(f"witness slow {vkey} http://127.0.0.1:{port}\nquorum slow\n")
    with watching(log, path, policy=policy) as running:
        running.until(asked.is_set)
        add_to(path, lines(capsule()))
        running.reaches(1)
        assert not [warning for warning in running.warnings if "slow" in warning]
        answer.set()


def test_a_mirror_is_asked_again_until_it_has_caught_up(log, serve):
    key, copy, path = log.home / "witness.key", log.home / "mirror", log.home / "ledger.jsonl"
    vkey = capsulelog.witness_key("mirror.example", key)
    log.add(capsule())
    capsulelog.mirror(log.site, copy, log_key=log.vkey, witness_key=key)
    (policy := log.home / "policy").write_text(
        f"witness m {vkey} {serve(pages(copy)).url}\nquorum m\n"
    )
    add_to(path, lines(capsule()))
    with watching(log, path, policy=policy) as running:
        running.reaches(2)
        running.warns("has not caught up")
        capsulelog.mirror(log.site, copy, log_key=log.vkey, witness_key=key)
        running.until(lambda: "mirror.example" in (log.site / "checkpoint").read_text())
    assert size_of(log.site) == 2


def test_what_a_batch_read_does_not_outlive_it(log, tmp_path):
    (ledger := tmp_path / "ledger.jsonl").touch()
    gc.disable()  # As good as the command's own threshold, for so few objects.
    try:
        with watching(log, ledger) as running:
            for size in range(1, 11):
                add_to(ledger, lines(capsule()))
                running.reaches(size)
            assert sum(type(held) is Site for held in gc.get_objects()) < 10
    finally:
        gc.enable()
