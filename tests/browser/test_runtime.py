"""The shipped bundle: what it computes, loads and asks for."""

import gzip
import hashlib
import json
import re
from base64 import b64decode
from functools import partial
from pathlib import Path

import pytest

import capsulelog
from capsuleverify.text import b64
from support import ROOT, cli, vectors
from support.browser import after, fragment, pages, verdict, visit
from support.logs import PRODUCER, capsule

IN_WORKER = """async ([source, packed]) => {
  const { pyodide, host, bridge } = await self.runtime;
  pyodide.runPython(source);
  return pyodide.globals.get("run")(packed, bridge.verifier(host));
}"""
IN_PYTHON = "async source => (await self.runtime).pyodide.runPython(source)"
UPSTREAM = ROOT / "web_verifier" / "browser" / "node_modules" / "pyodide"


@pytest.fixture
def link(log, serve):
    log.add(one := capsule())
    page = f"c/{one['capsule_id'][:2]}/{one['capsule_id']}.html"
    return serve(pages(log.site)).url + page + fragment(key=log.vkey)


def audit_of(link):
    return re.sub(r"c/\w\w/\w+\.html#", "verify/index.html#audit=1&", link)


def test_every_public_vector_gives_its_expected_result(page, link, corpus):
    assert visit(page, audit_of(link)) == "verified"
    [worker] = page.workers
    source = Path(vectors.__file__).read_text()
    vectors.check(worker.evaluate(IN_WORKER, [source, vectors.pack(corpus)]))


def test_the_webassembly_is_upstreams_and_its_hash_is_published(log):
    upstream = (UPSTREAM / "pyodide.asm.wasm").read_bytes()
    [file] = (log.site / "verify" / "runtime").glob("wasm-*")
    offline = (log.site / "verify" / "capsulelog-verifier.html").read_text()
    assert gzip.decompress(file.read_bytes()) == upstream
    assert f'id="{file.name}">{b64(file.read_bytes())}<' in offline

    version = json.loads((UPSTREAM / "package.json").read_text())["version"]
    notice = (log.site / "verify" / "NOTICE.txt").read_text()
    for text in (notice, offline, (ROOT / "docs" / "reader.md").read_text()):
        assert hashlib.sha256(upstream).hexdigest() in text
        assert f"pyodide@{version}" in text
    assert f"verify/runtime/{file.name}" in notice


def test_python_compiles_source_and_patterns_with_its_own_functions(page, link):
    assert visit(page, link) == "verified"
    assert page.workers[0].evaluate(
        IN_PYTHON,
        """import collections, dataclasses, re
"eval" not in vars(collections) and "exec" not in vars(dataclasses) and (
    re._compiler.compile.__module__ == "re._compiler")""",
    )


def test_a_failure_to_check_a_signature_is_no_verdict(page, link, log):
    log.add(*(capsule() for _ in range(150)))
    assert visit(page, audit_of(link)) == "verified"
    [worker] = page.workers

    with log.records() as records:
        receipt = b64decode(records[99]["receipt"])
        records[99]["receipt"] = b64(receipt[:-9] + bytes([receipt[-9] ^ 1]) + receipt[-8:])
    again = partial(page.evaluate, "dispatchEvent(new Event('popstate'))")
    assert after(page, again) == "failed"
    assert "ntry 99: the receipt's signature is not valid" in page.inner_text("#banner")

    worker.evaluate("crypto.subtle.verify = () => Promise.reject(new Error('out of order')), 0")
    assert after(page, again) == "unable"
    assert "ut of order" in page.inner_text("#banner")
    assert after(page, again) == "failed"


def test_the_collector_runs_as_usual_once_python_has_started(page, link):
    """A question's files are held in cycles, and WebAssembly's memory never shrinks."""
    assert visit(page, link) == "verified"
    assert page.workers[0].evaluate(
        IN_PYTHON, "import gc; gc.isenabled() and gc.get_threshold()[0] < 5000"
    )


def test_no_request_leaves_the_site_and_the_policy_is_never_broken(page, link):
    asked, complaints = [], []
    page.context.on("request", lambda request: asked.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    assert visit(page, link) == "verified"
    site = link.split("c/")[0]
    assert any(url.endswith("/checkpoint") for url in asked)
    assert [url for url in asked if not url.startswith((site, "blob:"))] == []
    assert complaints == []
    inline = "s = document.createElement('script'); try { s.text = 'ran = 1' } catch {}"
    assert page.evaluate(f"{inline}; document.head.append(s); window.ran") is None


@pytest.mark.parametrize("part", ["wasm", "python", "worker"])
def test_an_altered_runtime_is_not_run(page, link, log, part):
    [file] = (log.site / "verify" / "runtime").glob(f"{part}-*")
    file.write_bytes(file.read_bytes()[:-1])
    assert visit(page, link) == "unable"
    assert "missing or altered" in page.inner_text("#banner")
    assert "not yet checked" in page.inner_text("article")


def test_the_runtime_is_within_its_budget_and_is_fetched_once_for_all_questions(page, link, log):
    capsulelog.add_producer(log.site, PRODUCER.public.hex(), key=log.key)
    log.rotate("next.key")
    asked = []
    page.on("request", lambda request: asked.append(request.url.rpartition("/")[2]))
    assert visit(page, link) == "verified"
    assert "key changed" in page.inner_text("main")
    parts = [name for name in asked if name.endswith(".bin")]
    assert sum((log.site / "verify/runtime" / name).stat().st_size for name in parts) < 5_500_000

    assert after(page, page.get_by_role("button", name="Audit the whole").click) == "verified"
    assert after(page, page.get_by_role("link", name="Explore this log").click) == "verified"
    assert len([name for name in asked if name.endswith(".bin")]) == len(parts)


def test_a_browser_without_webcrypto_is_unable(page, link):
    page.add_init_script("delete Crypto.prototype.subtle")
    page.goto(link)
    assert verdict(page) == "unable"


def test_a_worker_that_fails_while_the_runtime_loads_is_reported(page, link):
    page.add_init_script("""Worker = class extends Worker {
      constructor(url) {
        super(url);
        setTimeout(() => this.dispatchEvent(new ErrorEvent("error")));
      }
    }""")
    page.goto(link)
    assert verdict(page) == "unable"
    assert "worker did not start" in page.inner_text("#banner")


def test_the_offline_verifier_is_the_one_that_sites_offer(log, tmp_path):
    printed = cli("verifier", "-o", tmp_path / "v.html").stdout.split()[0]
    data = (tmp_path / "v.html").read_bytes()
    assert printed == hashlib.sha256(data).hexdigest() == capsulelog.verifier(tmp_path / "again")
    assert (log.site / "verify" / "capsulelog-verifier.html").read_bytes() == data
    assert printed in (log.site / "verify" / "index.html").read_text()
