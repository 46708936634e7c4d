"""A scan on several workers gives the command line's result, whatever becomes of the helpers."""

import re
import threading
from itertools import count
from types import SimpleNamespace

import pytest
from selenium.webdriver.support.wait import WebDriverWait

import capsulelog
from support import cli, cli_json
from support.browser import (
    SETTLED,
    VISIT,
    WAIT_SECONDS,
    after,
    drop,
    fragment,
    open_firefox,
    open_webkit,
    verdict,
    visit,
)
from support.hostile import Host
from support.logs import ledger
from support.spread import DAMAGE, crossing_log

CORES = """Object.defineProperties(navigator, {
  hardwareConcurrency: { value: %d, configurable: true },
  deviceMemory: { value: %s, configurable: true },
});"""
# It listens to what the page and its workers say, and has a log of any size count as large.
WATCH = """window.crew = [];
const { postMessage, terminate } = Worker.prototype;
Worker.prototype.postMessage = function (message, ...more) {
  if (!crew.includes(this)) {
    crew.push(Object.assign(this, { results: 0, ready: message.kind == "request" }));
    this.addEventListener("message", ({ data }) => {
      if (data.kind == "ready") this.ready = true;
      if (data.kind == "reply") this.results += 1;
      if (data.kind == "answer") window.answer = data.answer;
    });
  }
  if (message.sharing && !window.asShipped) message.sharing.least = 0;
  postMessage.call(this, message, ...more);
};
Worker.prototype.kill = terminate; // As a browser would, with no word to the page.
Worker.prototype.terminate = function () {
  terminate.call(Object.assign(this, { ended: true }));
};"""
ALL_READY = "() => crew.length > 1 && crew.every(one => one.ready)"
RESULTS = "crew.map(one => [one.results, one.results = 0][0])"
ENDED = "crew.map(one => Boolean(one.ended))"
OUT_OF_ORDER = "crypto.subtle.verify = () => Promise.reject(new Error('out of order')), 0"
SILENCE_MS = 10_000
_visits = count()


@pytest.fixture(scope="module")
def crossing(tmp_path_factory):
    return crossing_log(tmp_path_factory.mktemp("crossing"))


@pytest.fixture(scope="module")
def verifier(tmp_path_factory):
    capsulelog.verifier(path := tmp_path_factory.mktemp("verifier") / "verifier.html")
    return path.as_uri()


@pytest.fixture
def host(crossing, serve):
    return serve(Host(SimpleNamespace(honest=crossing.site)))


@pytest.fixture
def link(crossing, host, verifier):
    """To a question in the offline verifier. Each is new, so that it is asked again."""
    about = {"log": host.url, "key": crossing.vkey}
    return lambda **terms: verifier + fragment(**terms, **about, visit=next(_visits))


@pytest.fixture
def tab(page):
    page.add_init_script(CORES % (2, 8) + WATCH)
    return page


def warm_up(page, link):
    """The first worker could finish so small a log before a helper has started."""
    assert visit(page, link(audit=1)) == "verified"
    page.wait_for_function(ALL_READY)
    page.evaluate(f"localStorage.clear(), {RESULTS}")


def on_the_command_line(host, log):
    return cli_json("audit", host.url + fragment(key=log.vkey))


def test_audits_and_queries_of_sound_and_damaged_logs(tab, link, host, crossing, tmp_path):
    warm_up(tab, link)
    for name, (damage, expected) in DAMAGE.items():
        damage(log := crossing.copy(tmp_path / name))
        host.root = log.site
        tab.evaluate("localStorage.clear()")
        assert visit(tab, link(audit=1)) == expected, name
        assert tab.evaluate("answer.report") == on_the_command_line(host, log), name
        assert sum(map(bool, tab.evaluate(RESULTS))) > 1, name


def test_explore_finds_the_trails_that_a_query_does(tab, link, host, crossing):
    warm_up(tab, link)
    assert visit(tab, link(explore=1)) == "verified"
    assert all(tab.evaluate(RESULTS))
    with tab.expect_download() as download:
        tab.get_by_role("button", name="CSV").click()
    printed = cli("query", host.url, "--log-key", crossing.vkey, "--format", "csv").stdout
    assert download.value.path().read_text("utf-8") == printed


def test_a_dropped_ledger_is_compared_on_several_workers(tab, link, host, crossing, tmp_path):
    warm_up(tab, link)
    file = ledger(tmp_path / "ledger.jsonl", crossing.capsules[:400])
    printed = cli_json("verify", file, "--log", host.url + fragment(key=crossing.vkey))
    assert drop(tab, "main", **{file.name: file.read_text()}) == printed["verdict"]
    assert tab.evaluate("answer.report.checks") == printed["checks"]
    assert all(tab.evaluate(RESULTS))


@pytest.mark.other_engine
@pytest.mark.parametrize("open_engine", [open_firefox, open_webkit])
def test_other_engines(open_engine, verifier, link, host, crossing, tmp_path):
    with open_engine() as driver:
        run = driver.execute_script
        driver.set_script_timeout(WAIT_SECONDS)
        driver.get(verifier)
        run(CORES % (2, 8) + WATCH)
        assert driver.execute_async_script(VISIT, link(audit=1), SETTLED) == "verified"
        WebDriverWait(driver, WAIT_SECONDS).until(lambda _: run(f"return ({ALL_READY})()"))
        run(f"localStorage.clear(), {RESULTS}")
        damage, expected = DAMAGE["a forged text"]
        damage(log := crossing.copy(tmp_path / "site"))
        host.root = log.site
        assert driver.execute_async_script(VISIT, link(audit=1), SETTLED) == expected
        assert run("return answer.report") == on_the_command_line(host, log)
        assert [bool(results) for results in run(f"return {RESULTS}")] == [True, True]


def test_the_tasks_of_a_helper_that_fails_or_dies_go_to_the_others(tab, link, host, crossing):
    expected = on_the_command_line(host, crossing)
    tab.clock.install()
    warm_up(tab, link)
    tab.workers[1].evaluate(OUT_OF_ORDER)
    assert visit(tab, link(audit=1)) == "verified"
    assert tab.evaluate("answer.report") == expected
    assert (tab.evaluate(ENDED), tab.evaluate(RESULTS)[1]) == ([False, True], 0)

    tab.evaluate("crew.pop()")
    warm_up(tab, link)
    tab.evaluate("crew[1].kill()")
    tab.evaluate("banner.removeAttribute('data-verify')")
    tab.goto(link(audit=1))
    tab.wait_for_function("() => crew[0].results == 2")
    assert tab.locator(SETTLED).count() == 0
    tab.clock.fast_forward(SILENCE_MS)
    assert verdict(tab) == "verified"
    assert tab.evaluate("answer.report") == expected


@pytest.mark.parametrize(
    "trouble",
    [
        "throw new Error('one worker is enough')",
        "setTimeout(() => this.dispatchEvent(new ErrorEvent('error')))",
        "this.postMessage = message => super.postMessage({ ...message, parts: [] })",
    ],
)
def test_a_helper_that_cannot_start_is_done_without(tab, link, host, crossing, trouble):
    tab.goto(link())
    tab.evaluate(f"""() => {{
      window.made = 0;
      Worker = class extends Worker {{
        constructor(url) {{ super(url); if (crew.length) {{ made += 1; {trouble} }} }}
      }};
    }}""")
    assert visit(tab, link(audit=1)) == "verified"
    assert tab.evaluate("answer.report") == on_the_command_line(host, crossing)
    tab.wait_for_function("() => crew.slice(1).every(one => one.ended && !one.results)")
    assert tab.evaluate("made") == 1


def test_stop_ends_the_helpers_and_explore_goes_on_from_there(tab, link, host):
    warm_up(tab, link)
    release = threading.Event()
    host.changes["records/002.json"] = lambda: [b""] * release.wait(60)
    tab.goto(link(explore=1))
    tab.get_by_text("Reading: 512 of").wait_for()
    tab.get_by_text("trails so far").wait_for()
    assert after(tab, tab.get_by_role("button", name="Stop").click) == "incomplete"
    assert "You stopped the query" in tab.inner_text("#banner")
    assert tab.evaluate(ENDED) == [False, True]

    held = host.changes.pop("records/002.json")
    read = []
    tab.context.on("request", lambda one: read.append(one.url.removeprefix(host.url)))
    assert after(tab, tab.get_by_role("button", name="Read on").click) == "verified"
    assert "records/002.json" in read
    assert "records/001.json" not in read

    host.changes["records/002.json"] = held
    tab.goto(link(audit=1))
    tab.get_by_text("Auditing: 512 of").wait_for()
    assert after(tab, tab.get_by_role("button", name="Stop").click) == "incomplete"
    release.set()
    assert tab.evaluate(ENDED) == [True, True, True]


def test_helpers_take_turns_at_a_slow_host_and_are_not_ended_for_it(tab, link, host):
    tab.clock.install()
    warm_up(tab, link)
    release = threading.Event()
    host.changes["slow"] = lambda: [b""] * release.wait(60)
    tab.evaluate("""url => {
      const real = fetch;
      Object.assign(window, { fetched: 0, fetch: (...request) => (fetched++, real(...request)) });
      for (let ticket = -20; ticket < 0; ticket++)
        crew[1].onmessage({ data: { kind: "download", ticket, url, limit: 1 } });
    }""", f"{host.url}slow")  # fmt: skip
    tab.clock.fast_forward(SILENCE_MS)
    assert (tab.evaluate("fetched"), tab.evaluate(ENDED)) == (8, [False, False])
    release.set()
    tab.wait_for_function("() => fetched == 20")


def test_helpers_are_started_only_where_they_pay_and_end_when_idle(tab, link):
    tab.clock.install()
    tab.goto(link())
    tab.evaluate("window.asShipped = true")
    for question in (link(id=700), link(audit=1)):
        assert visit(tab, question) == "verified"
    modules = (
        "async () => (await self.runtime).pyodide.runPython('import sys; str([*sys.modules])')"
    )
    assert not re.search("pickle|'tasks'", tab.workers[0].evaluate(modules))

    tab.evaluate("window.asShipped = false")
    for cores, gigabytes in ((1, 8), (8, 0.5)):
        tab.evaluate(CORES % (cores, gigabytes) + "0")
        assert visit(tab, link(audit=1)) == "verified"
    assert tab.evaluate(RESULTS) == [0]

    tab.evaluate(CORES % (8, 2) + "0")
    warm_up(tab, link)
    assert tab.evaluate(ENDED) == [False, False]
    tab.clock.fast_forward(SILENCE_MS)
    assert tab.evaluate(ENDED) == [False, True]
