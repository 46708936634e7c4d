"""One table of hostile hosts, with the same verdicts from the CLI and three browsers."""

import threading
import time

import pytest

import capsulelog
from support import cli_json, hostile_notices
from support.browser import SETTLED, VISIT, WAIT_SECONDS, fragment, open_firefox, open_webkit, visit
from support.hostile import CASES, LATER, Host, build_world

OTHER_ENGINES = [pytest.param(one, marks=pytest.mark.other_engine) for one in ("firefox", "webkit")]


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with Host(build_world(tmp_path_factory.mktemp("world"))) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def host_with_notices(tmp_path_factory):
    with Host(hostile_notices.build_world(tmp_path_factory.mktemp("notices"))) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def verifier(tmp_path_factory):
    path = tmp_path_factory.mktemp("verifier") / "verifier.html"
    capsulelog.verifier(path)
    return path.as_uri()


class CommandLine:
    def __init__(self, home):
        self.held, self.since = home / "held", []

    def forget(self):
        self.since = []

    def remember(self, host):
        self.held.write_bytes(host.read("checkpoint"))
        self.since = ["--since", self.held]

    def verify(self, host):
        link = (
            f"{host.url}verify/{fragment(id=host.world.subject['capsule_id'], key=host.world.vkey)}"
        )
        return cli_json("verify", link, *self.since)["verdict"]

    def audit(self, host):
        since = self.held if self.since else None
        return capsulelog.audit(host.url, log_key=host.world.vkey, since=since).verdict

    def query(self, host):
        return capsulelog.Verifier(host.url, log_key=host.world.vkey).query().verdict


class Browser:
    def __init__(self, verifier, visit, run):
        self._verifier, self._visit, self._run, self._visits = verifier, visit, run, 0

    def forget(self):
        self._run("localStorage.clear()")

    def remember(self, host):
        assert self.verify(host) == "verified"

    def _open(self, host, **values):
        self._visits += 1
        values |= {"log": host.url, "key": host.world.vkey, "visit": self._visits}
        return self._visit(self._verifier + fragment(**values))

    def verify(self, host):
        return self._open(host, id=host.world.subject["capsule_id"])

    def audit(self, host):
        return self._open(host, audit=1)

    def query(self, host):
        return self._open(host, explore=1)


@pytest.fixture(scope="module", params=["cli", "chromium", *OTHER_ENGINES])
def reader(request, verifier, tmp_path_factory):
    if request.param == "cli":
        yield CommandLine(tmp_path_factory.mktemp("reader"))
    elif request.param == "chromium":
        page = request.getfixturevalue("chromium").new_page()
        page.goto(verifier)
        yield Browser(verifier, lambda url: visit(page, url), page.evaluate)
        page.close()
    else:
        with {"firefox": open_firefox, "webkit": open_webkit}[request.param]() as driver:

            def go(url):
                return driver.execute_async_script(VISIT, url, SETTLED)

            driver.set_script_timeout(WAIT_SECONDS)
            driver.get(verifier)
            yield Browser(verifier, go, driver.execute_script)


@pytest.mark.parametrize("name", [*CASES, *LATER])
def test_verdicts(host, reader, name):
    run_case(host, reader, (CASES | LATER)[name], remembered=name in LATER)


@pytest.mark.parametrize("name", [*hostile_notices.CASES, *hostile_notices.LATER])
def test_verdicts_on_notices(host_with_notices, reader, name):
    case = (hostile_notices.CASES | hostile_notices.LATER)[name]
    run_case(host_with_notices, reader, case, remembered=name in hostile_notices.LATER)


def run_case(host, reader, case, *, remembered):
    misbehave, *expected = case
    host.reset()
    reader.forget()
    if remembered:
        reader.remember(host)
    misbehave(host)
    assert [reader.verify(host), reader.audit(host)] == expected


def test_a_query_is_verified_only_once_every_record_has_been_read(host, reader):
    reader.forget()
    for name in ("records dropped", "unrelated capsule edited", "honest"):
        host.reset()
        misbehave, _, expected = CASES[name]
        misbehave(host)
        assert reader.query(host) == expected, name


def test_a_host_without_cors_is_not_checked_and_the_page_says_why(host, verifier, page):
    host.reset()
    host.cors = False
    assert visit(page, verifier + fragment(log=host.url, id=0, key=host.world.vkey)) == "incomplete"
    assert "CORS" in page.inner_text("#banner")


def trickle():
    while True:
        time.sleep(0.05)
        yield b" "


def test_a_response_that_never_finishes_times_out(host, verifier, page, monkeypatch):
    host.reset()
    host.changes["checkpoint"] = trickle
    monkeypatch.setattr("capsulelog.reader.web.TIMEOUT", 0.3)
    assert "too long" in capsulelog.verify(0, log=host.url, log_key=host.world.vkey).reason
    assert visit(page, verifier + fragment(log=host.url, id=0, key=host.world.vkey)) == "incomplete"
    assert "too long" in page.inner_text("#banner")
