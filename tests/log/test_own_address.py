"""With no flag, whatever signs compares the site with the log that is live at its own address."""

import shutil
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import capsulelog
from capsulelog.errors import Outage, Refused
from capsulelog.keys import NoteKey
from capsulelog.log import compare
from log.repositories import commit_all, git, sizes_signed
from log.stores import InDirectory, at
from support import cli, snapshot
from support.logs import PRODUCER, Log, another_machine, capsule, ledger


class Host(ThreadingHTTPServer):
    """It serves one checkpoint, or fails."""

    def __init__(self):
        self.answer, self.asked = (404, b""), 0
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/log"

    def deploy(self, log):
        self.answer = 200, (log.site / "checkpoint").read_bytes()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked += 1
        status, body = self.server.answer
        self.send_response(status if self.path.startswith("/log/checkpoint") else 404)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def host(serve):
    return serve(Host())


@pytest.fixture
def log(tmp_path, host):
    return Log(tmp_path, host.url)


@pytest.fixture
def backup(log, host):
    """A copy of the log at two entries. The log has three, and is live."""
    log.add(one := capsule())
    capsulelog.recovery_key(log.site, log.home / "recovery.key", key=log.key)
    copy = log.copy("backup")
    copy.first = one["capsule_id"]
    log.add(capsule())
    host.deploy(log)
    return copy


SIGNING = {
    "publish": lambda log: log.add(capsule()),
    "open": lambda log: capsulelog.Log.open(log.site, key=log.key),
    "withhold": lambda log: capsulelog.withhold(log.site, log.first, reason="Why", key=log.key),
    "producers": lambda log: capsulelog.add_producer(log.site, PRODUCER.public.hex(), key=log.key),
    "rotate": lambda log: log.rotate("next.key"),
    "recover": lambda log: log.rotate("next.key", recovery_key=log.home / "recovery.key"),
}


def refused(log, reason, command="publish", error=Refused):
    before = snapshot(log.site)
    with pytest.raises(error, match=reason):
        SIGNING[command](log)
    assert snapshot(log.site) == before


@pytest.mark.parametrize("command", SIGNING)
def test_a_restored_copy_on_a_new_machine(backup, host, command):
    with another_machine():
        refused(backup, f"has 2 entries, but this key has already signed 3 at {host.url}", command)


def test_a_live_log_that_has_forked_stops_even_the_machine_with_the_mark(log, backup, host):
    host.answer = 404, b""
    with another_machine():
        backup.add(capsule(), first_deployment=True)
    host.deploy(backup)
    refused(log, "differs from the 3 entries")


def test_the_latest_copy_goes_on_anywhere(log, backup):
    with another_machine():
        assert not log.add(capsule()).warnings


@pytest.mark.parametrize("answer", [(404, b""), (403, b""), (200, b"<html>Back soon")])
def test_an_address_that_cannot_be_read(log, backup, host, answer):
    host.answer = answer
    [warning] = log.add(capsule()).warnings
    assert "not compared with its address" in warning
    with another_machine():
        for _ in range(2):  # A refusal leaves no mark that would vouch the next time.
            refused(backup, "cannot be compared .*--against.*--first-deployment", error=Outage)
        with pytest.raises(Refused, match="already signed 4"):
            backup.add(capsule(), against=log.site)
        assert "not compared" in log.add(capsule(), against=log.site).warnings[0]
        log.add(capsule())


def test_a_takedown_passes_the_warning_on(log):
    log.add(one := capsule())
    done = cli("withhold", log.site, one["capsule_id"], "--reason", "Why", "--key", log.key)
    assert "warning: the site was not compared" in done.stderr


def test_a_mark_vouches_only_for_the_site_as_this_machine_left_it(log, backup, host):
    with another_machine():
        log.add(capsule())
        newer = log.copy("newer")
        log.add(capsule())
    host.answer = 404, b""
    refused(newer, "did not sign its latest root", error=Outage)


@pytest.mark.parametrize("stopped_at", ["records/000.json", "summary.json"])
def test_a_crash_during_an_outage_strands_nothing(log, monkeypatch, stopped_at):
    with InDirectory(log, monkeypatch).intercepted(at(stopped_at)), suppress(OSError):
        log.add(capsule())
    assert log.add(capsule()).details["size"] == 2


def test_a_new_log_needs_a_flag_only_away_from_its_init(log):
    source = ledger(log.home / "in.jsonl", [capsule()])
    elsewhere = ["publish", log.copy("elsewhere").site, source, "--key", log.key]
    assert "it has no checkpoint" in cli("publish", log.site, source, "--key", log.key).stderr
    with another_machine():
        cli(*elsewhere, status=1)
        cli(*elsewhere, "--first-deployment")


def test_a_second_init_with_the_same_key(log, host):
    def again(**options):
        return capsulelog.init(log.home / "again", host.url, key=log.key, **options)

    with pytest.raises(Refused, match="may have started a log already"):
        again()
    log.add(capsule())
    with another_machine():
        with pytest.raises(Refused, match="may have started a log already"):
            again()
        host.deploy(log)
        with pytest.raises(Refused, match=f"1 entries at {host.url}"):
            again(first_deployment=True)
    assert not (log.home / "again").exists()


def test_a_key_that_was_made_apart_starts_a_log_on_its_owners_word(tmp_path, host):
    (key := tmp_path / "key").write_text(NoteKey(host.url.removeprefix("http://")).line())
    command = ["init", tmp_path / "site", "--url", host.url, "--key", key]
    cli(*command, status=1)
    cli(*command, "--first-deployment")
    assert capsulelog.publish(tmp_path / "site", [capsule()], key=key)


def test_a_log_that_is_held_open_asks_now_and_then(log, host, monkeypatch):
    rival = log.copy("rival")
    with capsulelog.Log.open(log.site, key=log.key) as opened:
        assert "not compared" in opened.append([capsule()]).warnings[0]
        assert (opened.append([capsule()]).warnings, host.asked) == ([], 1)
        with another_machine():
            rival.add(capsule(), first_deployment=True)
        host.deploy(rival)
        monkeypatch.setattr(opened, "_review_at", 0.0)
        with pytest.raises(Refused, match="differs from the 1 entries"):
            opened.append([capsule()])


def test_a_copy_that_was_moved_is_still_held_to_the_old_address(backup, host):
    capsulelog.rebuild(backup.site, address=host.url.replace("/log", "/new"))
    with another_machine(), pytest.raises(Refused, match="already signed 3 at"):
        backup.add(capsule(), first_deployment=True)


def test_a_fresh_clone_after_a_forced_push(remote, host):
    remote.folder = "site"
    remote.first = log = Log(remote.home, host.url, site=remote.clone("first") / "site")
    log.add(capsule(), push=True)
    log.add(capsule(), push=True)
    host.deploy(log)
    git(remote.path, "update-ref", "refs/heads/main", "main~2")
    with another_machine(), pytest.raises(Refused, match="already signed 2 at"):
        remote.log("runner").add(capsule(), push=True)


@pytest.mark.parametrize(
    ("host", "reserved"),
    [
        *((name, True) for name in ("example.org", "Log.Example.COM.", "a.example:8", "a.test")),
        *((name, False) for name in ("myexample.org", "example.org.uk", "latest", "localhost")),
    ],
)
def test_which_names_are_reserved(host, reserved):
    assert compare.is_reserved(f"https://{host}/log.example") == reserved


def test_a_reserved_name_is_never_asked(tmp_path, monkeypatch):
    monkeypatch.setattr(compare, "_download", lambda base, max_age: pytest.fail(f"asked {base}"))
    log = Log(tmp_path, "https://example.org/log")
    with another_machine():
        assert not log.add(capsule()).warnings
    with pytest.raises(Outage, match="reserved for examples"):
        log.add(capsule(), against="https://example.org/log")


@pytest.mark.parametrize("offline", [False, True])
def test_a_checkout_whose_upstream_holds_the_log_must_choose(remote, first, offline):
    git(first.site, "switch", "--create", "topic")
    if offline:
        shutil.move(remote.path, remote.home / "away")
    for command in ("publish", "producers"):
        refused(first, "origin holds this log.*--push.*--no-push", command)
    assert sizes_signed(first.site) == [1]
    source = ledger(first.home / "in.jsonl", [capsule()])
    cli("publish", first.site, source, "--key", first.key, status=1)
    cli("publish", first.site, source, "--key", first.key, "--no-push")


def test_the_settings_can_say_to_push(remote, first):
    ledger(first.home / "in.jsonl", [capsule()])
    settings = 'site = "first/site"\ninputs = "in.jsonl"\nkey = "log.key"\npush = true'
    (first.home / "capsulelog.toml").write_text(settings)
    cli("publish", cwd=first.home)
    assert len(remote.published()) == 2


def test_a_checkout_whose_upstream_holds_no_log_need_not(remote):
    log = remote.start()
    (log.site.parent / "README").write_text("Hello")
    git(log.site.parent, "add", "README")
    git(log.site, "commit", "--message", "Start")
    git(log.site, "push", "origin", "main")
    commit_all(log.site)
    assert not log.add(capsule()).warnings
