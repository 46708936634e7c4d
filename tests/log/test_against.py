"""`--against`, and the witnesses that a site names."""

import json
import shutil
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import capsulelog
from capsulelog.errors import Outage, Refused
from capsulelog.extras.server import PagesServer
from capsulelog.log import compare
from capsuleverify.tlog.checkpoint import origin_hash
from log.stores import InDirectory, at
from support import cli, snapshot
from support.logs import Log, another_machine, capsule, ledger


def refused(log, reason, error=Refused, **options):
    before = snapshot(log.site)
    with another_machine(), pytest.raises(error, match=reason):
        log.add(capsule(), **options)
    assert snapshot(log.site) == before


@pytest.fixture
def answering(serve):
    """The address of a host that has one answer to everything."""

    def start(status, body=b"", delay=0):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                time.sleep(delay)
                self.send_response(status)
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        server = serve(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        return f"http://127.0.0.1:{server.server_port}"

    return start


@pytest.fixture
def backup(log):
    """A copy of the log at one entry. The log itself has two."""
    log.add(capsule())
    copy = log.copy("backup")
    log.add(capsule())
    return copy


@pytest.fixture(params=["url", "directory"])
def live(request, log, serve):
    return serve(PagesServer(log.site, 0)).url if request.param == "url" else log.site


def test_a_site_that_is_behind(backup, live):
    refused(backup, "has 1 entries, but this key has already signed 2 at ", against=live)
    refused(backup, "signed 2 at ", against=[backup.site, live], first_deployment=True)


@pytest.mark.parametrize("added", [1, 2])
def test_a_site_that_has_forked(log, backup, live, added):
    with another_machine():
        backup.add(*(capsule() for _ in range(added)))
    refused(backup, "differs from the 2 entries", against=live)
    if added == 2:
        refused(log, "signed 3 at ", against=backup.site)


def test_a_live_site_that_is_older_or_the_same(log, backup, live):
    assert not log.add(capsule(), against=[backup.site, live]).warnings
    warned = log.add(capsule(), against=live, first_deployment=True).warnings
    assert "leave out --first-deployment" in warned[0]


def test_a_bucket(tmp_path, memory):
    log = Log(tmp_path, site="s3://logs/site")
    old = dict(memory.files)
    log.add(capsule(), against=log.site)
    (tmp_path / "checkpoint").write_bytes(memory.files["checkpoint"])
    memory.files = old
    with another_machine(), pytest.raises(Refused, match="signed 1 at "):
        log.add(capsule(), against=tmp_path)


@pytest.mark.parametrize(
    ("status", "body"),
    [(200, b"<html>Back soon</html>"), (200, b""), (200, b"x" * 300_000), (403, b""), (503, b"")],
    ids=["maintenance", "empty", "endless", "403", "503"],
)
def test_an_outage_is_never_a_first_deployment(log, answering, status, body):
    address = answering(status, body)
    refused(log, "cannot be compared", Outage, against=address, first_deployment=True)


def test_a_host_that_does_not_answer(log, tmp_path):
    with PagesServer(tmp_path, 0) as server:
        address = server.url
    refused(log, "cannot be compared", Outage, against=address, first_deployment=True)


def test_a_first_deployment_must_be_declared(log, answering, tmp_path):
    for address in (answering(404), tmp_path / "absent", Log(tmp_path / "predecessor").site):
        refused(log, "(no|another key's) checkpoint.*--first-deployment", against=address)
        assert not log.add(capsule(), against=address, first_deployment=True).warnings


@pytest.mark.parametrize("review", [0, 1000])
def test_a_first_deployment_ends_when_the_log_is_live(log, tmp_path, monkeypatch, review):
    monkeypatch.setattr("capsulelog.log.writer.REVIEW", review)
    live = tmp_path / "live"
    with capsulelog.Log.open(log.site, key=log.key, against=live, first_deployment=True) as opened:
        opened.append([capsule()])
        shutil.copytree(log.site, live)
        opened.append([capsule()])
        shutil.rmtree(live)
        with pytest.raises(Outage, match="no checkpoint"):
            opened.append([capsule()])


def test_a_checkpoint_that_was_edited(log, backup):
    checkpoint = backup.site / "checkpoint"
    checkpoint.write_bytes(checkpoint.read_bytes().replace(b"\n1\n", b"\n2\n"))
    refused(log, "bad signature", against=backup.site, first_deployment=True)


def test_an_unfinished_append_is_held_to_it_too(log, monkeypatch):
    log.add(capsule())
    rival, outage = log.copy("rival"), at("journal/head.json", after=True)
    with InDirectory(log, monkeypatch).intercepted(outage), pytest.raises(OSError, match="space"):
        log.add(capsule())
    finished = log.copy("finished")
    for site, capsules in ((rival, [capsule()]), (finished, [])):
        with another_machine():
            site.add(*capsules)
    refused(log, "signed 2 at ", against=rival.site)
    assert log.add(against=finished.site).details["size"] == 2


def name_witnesses(log, *urls):
    settings = json.loads((log.site / "log.json").read_text())
    witnesses = [{"vkey": "", "url": url} for url in urls]
    (log.site / "log.json").write_text(json.dumps(settings | {"witnesses": witnesses}))


def test_a_fresh_machine_asks_the_witnesses(log, backup, serve, tmp_path):
    (folder := tmp_path / "witness" / origin_hash("log.example/agents")).mkdir(parents=True)
    shutil.copy(log.site / "checkpoint", folder)
    name_witnesses(backup, None, serve(PagesServer(folder.parent, 0)).url)
    refused(backup, "signed 2 at the witness")


def test_no_witness_can_stop_an_honest_append(log, answering, tmp_path, monkeypatch):
    monkeypatch.setattr(compare, "_WITNESS_SECONDS", 1)
    (stranger := Log(tmp_path / "stranger")).add(capsule())
    forged = (stranger.site / "checkpoint").read_bytes()
    answers = [(404,), (200, forged), (200, b"junk"), (200, b"", 2)]
    name_witnesses(log, *(answering(*answer) for answer in answers))
    assert sum("with the witness" in warning for warning in log.add(capsule()).warnings) >= 2
    assert not log.add(capsule()).warnings, "a machine with a mark waits for no witness"


@pytest.mark.parametrize("count", [1, 4])
def test_a_retired_key_cannot_stop_the_log_through_a_witness(log, answering, count):
    """An outside witness takes the old key's word until it is told of the new one."""
    thief = log.copy("thief")
    log.add(capsule(), capsule())
    log.rotate("second.key")
    with another_machine():
        thief.add(*(capsule() for _ in range(count)))
    name_witnesses(log, answering(200, (thief.site / "checkpoint").read_bytes()))
    with another_machine():
        assert "a key that has handed over" in str(log.add(capsule()).warnings)


def test_the_command_line(log, backup, tmp_path):
    source = ledger(tmp_path / "in.jsonl", [capsule()])
    options = ["--key", log.key, "--against", tmp_path / "absent", "--against", log.site]
    with another_machine():
        done = cli("publish", backup.site, source, *options, "--first-deployment", status=1)
    assert f"signed 2 at {log.site}" in done.stderr
