"""The page in Chromium, against stock Pyodide and against the command line."""

import gzip
import threading
import time
from contextlib import contextmanager
from pathlib import Path

from capsulelog.server import PagesHandler
from capsuleverify.log.permalink import page_path
from common import ratio, report, shared_log, side_by_side
from support import ROOT
from support.browser import SETTLED, fragment, open_chromium, pages, verdict
from workload import capsules

STOCK = """<script type=module>
import { loadPyodide } from "./pyodide.mjs";
document.title = (await loadPyodide()).runPython("1+1");
</script>"""
WATCH_FOR_PAUSES = """window.longest = 0; let last = performance.now();
setInterval(() => {
  longest = Math.max(longest, performance.now() - last);
  last = performance.now();
}, 10);"""
HEAP = "async () => (await self.runtime).pyodide._module.HEAP8.length"


class Recording(PagesHandler):
    def _send(self, status, body, kind="text/plain", **headers):
        self.server.sent.append((self.path, body))
        kind = {".mjs": "text/javascript", "wasm": "application/wasm"}.get(self.path[-4:], kind)
        super()._send(status, body, kind, **headers)


@contextmanager
def serving(folder):
    with pages(folder) as server:
        server.RequestHandlerClass, server.sent = Recording, []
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
    page.wait_for_function("found => document.querySelector(found)", arg=SETTLED, polling=20)
    seconds = time.perf_counter() - start
    assert verdict(page) == "verified"
    return seconds


def browser():
    log, stock = shared_log(10_000, True), Path("stock")
    stock.mkdir()
    (stock / "index.html").write_text(STOCK)
    for file in (ROOT / "web_verifier/browser/node_modules/pyodide").iterdir():
        (stock / file.name).write_bytes(file.read_bytes())

    with serving(log.site) as site, serving(stock) as plain:
        links = [
            site.url + page_path(c["capsule_id"]) + fragment(key=log.vkey) for c in capsules(100)
        ]
        unchained, first, second = links[0], *links[98:]

        def ours(link):
            with cold_page() as page:
                return until_verified(page, link)

        def theirs():
            with cold_page() as page:
                start = time.perf_counter()
                page.goto(plain.url, wait_until="commit")
                page.wait_for_function("document.title == '2'", polling=20)
                return time.perf_counter() - start

        *cold, stock = side_by_side(lambda: ours(unchained), lambda: ours(first), theirs, rounds=7)
        for name, seconds in zip(("no ancestor", "32 ancestors"), cold, strict=True):
            ratio(f"Cold permalink, {name} / stock Pyodide's `1+1`", seconds, stock, 0.5)

        with cold_page() as page:
            site.sent.clear()
            until_verified(page, first)
            size = sum(min(len(body), len(gzip.compress(body, 6))) for _, body in site.sent) / 1e6
            report("First visit's download", "", "", f"{size:.2f} MB", "≤ 5.8 MB", size <= 5.8)
            site.sent.clear()
            until_verified(page, second)
            again = sum("/runtime/" in path for path, _ in site.sent)
            report("Runtime files fetched for a second permalink", "", "", again, 0, not again)

        pauses = []

        def audit():
            with cold_page() as page:
                page.add_init_script(WATCH_FOR_PAUSES)
                seconds = until_verified(
                    page, f"{site.url}verify/{fragment(audit=1, key=log.vkey)}"
                )
                pauses.append(page.evaluate("longest"))
                return seconds

        ratio(
            "Audit 10,000 in Chromium, from cold / the CLI",
            *side_by_side(audit, lambda: log.audit().seconds),
            4,
        )
        report(
            "Longest pause of the page in that audit",
            "",
            "",
            f"{max(pauses):.0f} ms",
            "responsive",
            max(pauses) < 250,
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
        site.sent.clear()
        returning = until_verified(page, url)
        again = sum("/records/" in path for path, _ in site.sent)
    ratio(f"Explore {size:,} in Chromium, from cold / `audit`", first, log.audit().seconds, 5)
    ratio("Explore, another filter / the first query", filtered, first, 0.1)
    ratio("Explore, a return visit / the first query", returning, first, 0.2)
    report("Record files fetched on that return visit", "", "", again, 0, not again)
    report("Python's heap in that query", "", "", f"{heap:.0f} MB", "≤ 500 MB", heap <= 500)
