"""A host whose cache ignores the query string, as that of GitHub Pages does."""

import shutil
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from capsulelog.errors import Outage, Refused
from capsulelog.log import compare
from support.logs import Log, another_machine, capsule


class CachingHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        host = self.server
        if host.age >= host.lifetime:
            host.cached, host.age = host.live, 0
        self.send_response(200 if host.cached else 404)
        self.send_header("Age", str(host.age))
        self.send_header("Cache-Control", host.cache_control)
        self.end_headers()
        self.wfile.write(host.cached)

    def log_message(self, *_):
        pass


@pytest.fixture
def host(serve, monkeypatch):
    """Its clock runs only while a publisher waits."""
    host = serve(ThreadingHTTPServer(("127.0.0.1", 0), CachingHandler))
    host.url, host.cache_control = f"http://127.0.0.1:{host.server_port}/log", "max-age=600"
    host.live, host.cached, host.age, host.lifetime = b"", b"", 500, 600

    def sleep(seconds):
        host.age += seconds

    monkeypatch.setattr(compare, "time", SimpleNamespace(sleep=sleep))
    return host


@pytest.fixture
def log(tmp_path, host):
    log = Log(tmp_path, host.url)
    log.add(capsule())
    host.live = host.cached = (log.site / "checkpoint").read_bytes()
    return log


@pytest.mark.parametrize("named", [False, True])
def test_an_old_copy_does_not_pass_on_an_old_answer(log, host, tmp_path, named):
    shutil.copytree(log.site, tmp_path / "backup")
    log.add(capsule())
    assert host.age == 500, "a machine with a mark does not wait"
    host.live, log.site = (log.site / "checkpoint").read_bytes(), tmp_path / "backup"
    with another_machine(), pytest.raises(Refused, match="already signed 2"):
        log.publish(capsule(), against=[host.url] * named)


def test_a_new_machine_says_that_it_waits_and_then_goes_on(log):
    tasks = []
    with another_machine():
        assert log.publish(capsule(), progress=lambda task, *_: tasks.append(task))
    assert "cache" in tasks[0]


def test_a_cache_that_never_expires_is_an_outage_unless_it_revalidates(log, host):
    host.lifetime = 10**6
    with another_machine(), pytest.raises(Outage, match="a cache answers for it"):
        log.publish(capsule())
    host.cache_control = "no-cache"
    with another_machine():
        assert log.publish(capsule())
