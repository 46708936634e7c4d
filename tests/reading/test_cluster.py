"""`--cluster`, on a real Dask scheduler and worker processes."""

import shutil
import socket
import sys
import threading
from pathlib import Path

import pytest

import capsulelog
import capsuleverify
from capsulelog.extras.server import PagesHandler
from capsulelog.reader import cluster as dask_executor
from capsulelog.reader.web import Web
from support import cli, cli_json
from support.browser import pages
from support.cluster import running_cluster
from support.logs import Log, capsule, ledger
from support.spread import DAMAGE, crossing_log


@pytest.fixture(scope="module")
def crossing(tmp_path_factory):
    return crossing_log(tmp_path_factory.mktemp("crossing"))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, _session_home):
    with running_cluster(tmp_path_factory.mktemp("dask"), workers=2) as started:
        yield started


class Watched(PagesHandler):
    def do_GET(self):
        self.server.on_request(self.path)
        super().do_GET()


def hosted(serve, log, on_request=lambda path: None):
    server = pages(log.site)
    server.RequestHandlerClass, server.on_request = Watched, on_request
    return serve(server).url


@pytest.mark.parametrize("name", ["none", "a forged text", "a takedown", "a hidden line"])
def test_an_audit_says_what_a_local_one_says(cluster, crossing, tmp_path, name):
    log = crossing.copy(tmp_path / "site")
    damage, verdict = DAMAGE[name]
    damage(log)
    shown = []
    audited = log.audit(cluster=cluster.address, progress=lambda *step: shown.append(step))
    assert (audited.verdict, audited.details) == (verdict, log.audit().details)
    size = audited.details["counts"]["entries"]
    assert shown == [("Auditing", done, size) for done in (0, 256, 512, 768, size)]


def test_the_workers_fetch_the_records_and_the_index_themselves(
    cluster, crossing, serve, monkeypatch
):
    here, there, get = [], [], Web.get
    monkeypatch.setattr(Web, "get", lambda web, url, most: here.append(url) or get(web, url, most))
    url = hosted(serve, crossing, there.append)
    assert capsulelog.audit(url, log_key=crossing.first_key, cluster=cluster.address)
    assert sum("/records/" in path for path in there) == 4
    assert any(path.endswith("/index/7.txt") for path in there)
    assert here
    assert not [url for url in here if "/records/" in url or url.endswith(".txt")]


def test_query_and_reconcile_say_what_local_ones_say(cluster, crossing, tmp_path):
    (books := tmp_path / "books.csv").write_text("action\naction-7\nnever\n")
    trust = "--log-key", crossing.vkey
    for command, rows in [
        (("query", crossing.site, *trust, "--state", "open", "--field", "timestamp"), "trails"),
        (("reconcile", crossing.site, books, *trust, "--on", "action=action_id"), "rows"),
    ]:
        answer = cli_json(*command, "--cluster", cluster.address)
        assert (answer["verdict"], bool(answer[rows])) == ("verified", True)
        assert answer == cli_json(*command)


def test_a_private_log_is_read_with_the_readers_texts(cluster, tmp_path):
    log, capsules = Log(tmp_path, private=True), [capsule(), capsule()]
    log.add(*capsules)
    for held, verdict in ((capsules, "verified"), (capsules[:1], "incomplete")):
        texts = ledger(tmp_path / "texts.jsonl", held)
        audited = log.audit(texts=texts, cluster=cluster.address)
        assert (audited.verdict, audited.details) == (verdict, log.audit(texts=texts).details)


def test_workers_read_a_bucket_with_their_own_credentials(s3, tmp_path):
    log = Log(tmp_path, site=s3, pages=False)
    log.add(capsule(), capsule())
    with running_cluster(tmp_path, workers=1) as cluster:
        audited = log.audit(cluster=cluster.address)
    assert (audited.verdict, audited.details["counts"]["capsules"]) == ("verified", 2)


def test_a_worker_that_is_killed_costs_only_time(cluster, crossing, serve):
    """Each of the two workers is in the middle of a task when one is killed."""
    asked, killed = [], threading.Event()

    def hold(path):
        if "/records/" in path:
            asked.append(path)
            if len(asked) == 2:
                cluster.kill_a_worker()
                killed.set()
            killed.wait(60)

    url = hosted(serve, crossing, hold)
    try:
        audited = capsulelog.audit(url, log_key=crossing.vkey, cluster=cluster.address)
    finally:
        cluster.add_worker()
    assert (audited.verdict, audited.details) == ("verified", crossing.audit().details)
    assert len(asked) > len(set(asked)) == 4


def test_a_scheduler_that_is_killed_is_an_error_and_no_verdict(crossing, serve, tmp_path):
    with running_cluster(tmp_path, workers=1) as cluster:
        url = hosted(serve, crossing, lambda path: "/records/" in path and cluster.scheduler.kill())
        done = cli("audit", url, "--log-key", crossing.vkey, "--cluster", cluster.address, status=2)
    assert f"error: the cluster at {cluster.address}" in done.stderr
    assert not done.stdout


def other_release(folder):
    """The same version, with one rule changed."""
    copy = shutil.copytree(Path(capsuleverify.__file__).parent, folder / "capsuleverify")
    with (copy / "ed25519.py").open("a") as file:
        file.write("admissible = lambda key, signature: True\n")
    return folder


def test_a_worker_of_another_release_is_refused(crossing, tmp_path, monkeypatch):
    with running_cluster(tmp_path, workers=0) as cluster:
        monkeypatch.setattr(dask_executor, "PATIENCE", 0.2)
        with pytest.raises(capsulelog.CapsulelogError, match="still has no worker"):
            crossing.audit(cluster=cluster.address)
        monkeypatch.undo()

        cluster.add_worker(other_release(tmp_path / "other"))
        command = "audit", crossing.site, "--log-key", crossing.vkey, "--cluster", cluster.address
        refused = cli(*command, status=2).stderr
        assert "the worker tcp://127.0.0.1:" in refused
        assert "install the same release" in refused

        async def admit_any(*_):
            return 1

        # As if it had joined once the scan was under way.
        monkeypatch.setattr(dask_executor, "_admit_workers", admit_any)
        with pytest.raises(capsulelog.CapsulelogError, match="install the same release"):
            crossing.audit(cluster=cluster.address)


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:{port}", "nonsense://x", "127.0.0.1:x", ""])
def test_an_address_with_no_scheduler_is_an_error(crossing, monkeypatch, address):
    monkeypatch.setattr(dask_executor, "PATIENCE", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(capsulelog.CapsulelogError, match="cluster"):
            crossing.audit(cluster=address.format(port=unused.getsockname()[1]))


def test_without_the_extra_it_says_what_to_install(crossing, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(capsulelog.CapsulelogError, match=r"install capsulelog\[cluster\]"):
        crossing.audit(cluster="tcp://127.0.0.1:1")
