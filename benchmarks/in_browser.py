"""The page in Chromium, against stock Pyodide and against the command line."""

import gzip
import statistics
import threading
import time
from contextlib import contextmanager
from pathlib import Path

from capsuleverify.log.permalink import page_path
from common import ratio, report, shared_log, side_by_side
from support import ROOT
from support.browser import (
    SETTLED,
    SlowHandler,
    fragment,
    open_chromium,
    round_trips,
    slow_pages,
    verdict,
)
from workload import capsules

STOCK = """<script type=module>
import { loadPyodide } from "./pyodide.mjs";
document.documentElement.dataset.verify = (await loadPyodide()).runPython("1+1");
</script>"""
WATCH_FOR_PAUSES = """window.longest = 0; let last = performance.now();
setInterval(() => {
  longest = Math.max(longest, performance.now() - last);
  last = performance.now();
}, 10);"""
# Polling would take processor time from what is measured.
UNTIL_SHOWN = """selector => new Promise(done => {
  const look = () => document.querySelector(selector) && done();
  new MutationObserver(look).observe(document, { subtree: true, attributeFilter: ["data-verify"] });
  look();
})"""
CLICK = "name => [...document.links].find(link => link.textContent == name).click()"
SLOW = 0.1  # seconds added to every reply
COUNTING = 0.4  # and while round trips are counted, so that each stands apart
ROOT_OF_CHAIN, DEEP, PAST_AN_EDGE = 9000, 9100, 9230
HEAP = "async () => (await self.runtime).pyodide._module.HEAP8.length"


class WithModules(SlowHandler):
    """Stock Pyodide needs two content types that a site does not have."""

    def _send(self, status, body, kind="text/plain", **headers):
        kind = {".mjs": "text/javascript", "wasm": "application/wasm"}.get(self.path[-4:], kind)
        super()._send(status, body, kind, **headers)


@contextmanager
def serving(folder):
    with slow_pages(folder) as server:
        server.RequestHandlerClass = WithModules
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def cold_page():
    """A browser of its own, so that no compiled code is left from another round."""
    with open_chromium(as_shipped=True) as browser:
        page = browser.new_page()
        time.sleep(1)
        yield page


def until_verified(page, url):
    start = time.perf_counter()
    page.goto(url, wait_until="commit")
    page.evaluate(UNTIL_SHOWN, SETTLED)
    seconds = time.perf_counter() - start
    assert verdict(page) == "verified"
    return seconds


def step_to(page, entry):
    start = time.perf_counter()
    page.evaluate(CLICK, f"Entry {entry:,}")
    page.wait_for_function("found => document.querySelector(found)", arg=SETTLED, polling=10)
    seconds = time.perf_counter() - start
    assert verdict(page) == "verified"
    assert f"Entry {entry:,}," in page.inner_text("#banner")
    return seconds


def browser():
    log, stock = shared_log(10_000, True), Path("stock")
    stock.mkdir()
    (stock / "index.html").write_text(STOCK)
    for file in (ROOT / "web_verifier/browser/node_modules/pyodide").iterdir():
        (stock / file.name).write_bytes(file.read_bytes())

    with serving(log.site) as site, serving(stock) as plain:
        ids = [one["capsule_id"] for one in capsules(PAST_AN_EDGE + 1)]
        unchained, deep, second, across = (
            site.url + page_path(ids[entry]) + fragment(key=log.vkey)
            for entry in (ROOT_OF_CHAIN, DEEP, DEEP + 1, PAST_AN_EDGE)
        )
        steps = []

        def alone():
            with cold_page() as page:
                return until_verified(page, unchained)

        def chained():
            with cold_page() as page:
                seconds = until_verified(page, deep)
                steps.append(step_to(page, DEEP - 1))
                return seconds

        def theirs():
            with cold_page() as page:
                start = time.perf_counter()
                page.goto(plain.url, wait_until="commit")
                page.evaluate(UNTIL_SHOWN, "[data-verify='2']")
                return time.perf_counter() - start

        for network, delay, rounds in (("", 0, 5), (", slow network", SLOW, 3)):
            site.delay = plain.delay = delay
            steps.clear()
            *cold, bare = side_by_side(alone, chained, theirs, rounds=rounds)
            for name, seconds in zip(("no ancestor", "32 ancestors"), cold, strict=True):
                measure = f"Cold permalink, {name}{network} / stock Pyodide's `1+1`"
                ratio(measure, seconds, bare, 0.5)
            measure = f"A step to the parent's page{network} / a cold permalink"
            ratio(measure, statistics.median(steps), cold[1], 0.3)

        site.delay = COUNTING
        for name, link, most in (
            ("no ancestor", unchained, 6),
            ("32 ancestors", deep, 8),
            ("32 ancestors in two bundles", across, 8),
        ):
            with cold_page() as page:
                site.replies.clear()
                until_verified(page, link)
                trips = round_trips(site.replies)
                result = f"{trips}, for {len(site.replies)} requests"
                measure = f"Round trips to a cold verdict over HTTP/1.1, {name}"
                report(measure, "", "", result, f"≤ {most}", trips <= most)
                bodies = (reply.body for reply in site.replies)
                size = sum(min(len(body), len(gzip.compress(body, 6))) for body in bodies)
                measure = f"First visit's download, {name}"
                report(measure, "", "", f"{size / 1e6:.2f} MB", "≤ 5.5 MB", size <= 5.5e6)
                if link == deep:
                    site.replies.clear()
                    until_verified(page, second)
                    again = sum("/runtime/" in reply.path for reply in site.replies)
        report("Runtime files fetched for a second permalink", "", "", again, 0, not again)
        site.delay = 0

        whole_log = f"{site.url}verify/{fragment(audit=1, key=log.vkey)}"

        def audit():
            with cold_page() as page:
                return until_verified(page, whole_log)

        ratio(
            "Audit 10,000 in Chromium, from cold / the CLI",
            *side_by_side(audit, lambda: log.audit().seconds),
            2,
        )
        with cold_page() as page:  # Apart from the timed rounds, since watching takes time too.
            page.add_init_script(WATCH_FOR_PAUSES)
            until_verified(page, whole_log)
            pause = page.evaluate("longest")
        report(
            "Longest pause of the page in that audit",
            "",
            "",
            f"{pause:.0f} ms",
            "responsive",
            pause < 250,
        )


def explore(size=50_000):
    """At the size of log that the page says it suits."""
    log = shared_log(size, False)
    with serving(log.site) as site, cold_page() as page:
        page.set_default_timeout(900_000)
        url = f"{site.url}explore/{fragment(key=log.vkey)}"
        first = until_verified(page, url)
        heap = page.workers[0].evaluate(HEAP) / 1e6
        page.evaluate("banner.removeAttribute('data-verify')")
        filtered = until_verified(page, f"{url}&state=confirmed")
        page.goto("about:blank")
        site.replies.clear()
        returning = until_verified(page, url)
        again = sum(reply.path.startswith("records/") for reply in site.replies)
    ratio(f"Explore {size:,} in Chromium, from cold / `audit`", first, log.audit().seconds, 5)
    ratio("Explore, another filter / the first query", filtered, first, 0.1)
    ratio("Explore, a return visit / the first query", returning, first, 0.2)
    report("Record files fetched on that return visit", "", "", again, 0, not again)
    report("Python's heap in that query", "", "", f"{heap:.0f} MB", "≤ 500 MB", heap <= 500)
