"""What a reader sees and can do on a permalink."""

import json
import shutil
import signal
import subprocess
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import pytest

import capsulelog
from capsuleverify.log.permalink import page_path
from support import COMMAND, cli
from support.browser import after, fragment, pages, paste, shown_checks, verdict, visit
from support.logs import PRODUCER, STRANGER, Log, another_machine, capsule, chain


@pytest.fixture
def link(log, serve):
    url = serve(pages(log.site)).url
    return lambda one, **values: url + page_path(one["capsule_id"]) + fragment(**values)


def click(page, name):
    return after(page, page.get_by_role("button", name=name).click)


def downloaded(page, name):
    with page.expect_download() as download:
        page.get_by_role("button", name=name, exact=True).click()
    return download.value.path()


def test_real_capsules_verify_from_a_plain_file_server_under_a_sub_path(
    page, serve, corpus, tmp_path
):
    server = serve(
        ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    )
    url = f"http://127.0.0.1:{server.server_port}/site/"
    vkey = cli("init", tmp_path / "site", "--url", url).stdout.strip()
    emit = (
        "import capsule_emit as e; e.seal({}, action='order', operator='acme', developer='buyer')"
    )
    subprocess.run([sys.executable, "-c", emit], cwd=tmp_path, check=True)
    published = cli("publish", tmp_path / "site", corpus / "plimsoll", tmp_path / "capsule-ledger")

    assert visit(page, published.stdout.split()[-1]) == "verified"
    assert "acme" in page.inner_text("h1")
    assert set(shown_checks(page).values()) == {"passed"}
    assert "came from the link" in page.inner_text("#banner")
    assert "came from this host" in page.inner_text("#banner")
    for file in (corpus / "plimsoll" / "capsules").iterdir():
        assert visit(page, f"{url}{page_path(file.stem)}#key={vkey}") == "verified"
        assert "only the producer's claim" in page.inner_text("article")


def test_a_false_page_is_redrawn_from_the_capsule_in_its_url(page, log, link):
    log.add(real := capsule(operator="Real Co"), other := capsule(operator="Other Co"))
    shutil.copy(*(log.site / page_path(one["capsule_id"]) for one in (other, real)))
    assert visit(page, link(real, key=log.vkey, id=other["capsule_id"])) == "verified"
    assert "Real Co" in page.inner_text("h1")
    assert "Other Co" not in page.inner_text("main")

    with log.records() as records:
        records[0]["capsule"]["operator"] = "Edited Co"
    assert visit(page, page.url) == "failed"
    assert " Co" not in page.inner_text("#story")
    assert shown_checks(page)["id"] == "failed"


def test_where_the_key_comes_from(page, log, link, tmp_path):
    log.add(one := capsule())
    assert visit(page, link(one)) == "incomplete"
    assert "anchored" not in page.inner_text("main")
    assert "Ask the organisation" in page.inner_text("#banner + #questions")
    assert paste(page, "not a key") == "incomplete"
    assert "is not a link, a record's number or a key" in page.inner_text("#banner")
    assert paste(page, f" {quote(log.vkey, safe='')}\n") == "verified"
    assert "that you gave" in page.inner_text("#banner")
    assert "Save this key" in page.inner_text("#banner")
    assert visit(page, page.url) == "incomplete"

    assert visit(page, link(one, key=log.vkey)) == "verified"
    assert click(page, "Save this key") == "verified"
    assert visit(page, link(one)) == "verified"
    assert "that you saved" in page.inner_text("#banner")

    imitations = {"https://log.example/agents": "failed", "https://renamed.example": "incomplete"}
    for url, expected in imitations.items():
        forged = Log(tmp_path / url[8:11], url)
        forged.add(one)
        shutil.copytree(forged.site, log.site, dirs_exist_ok=True)
        assert visit(page, link(one, key=forged.vkey)) == expected
        assert "NOT the key that you saved" in page.inner_text(".alarm")
    assert list(page.evaluate("JSON.parse(localStorage['capsulelog/v1']).saved").values()) == [
        log.vkey
    ]
    assert click(page, "Forget the saved key") == "verified"


def test_a_signature_is_only_a_key_until_the_reader_accepts_it(page, log, link):
    log.add(one := capsule())
    assert visit(page, link(one, key=log.vkey)) == "verified"
    assert "does not say whose key" in page.inner_text(".parties")
    for signer, expected in ((STRANGER, "failed"), (PRODUCER, "verified")):
        page.get_by_text("Producer keys that you accept").click()
        page.get_by_label("Producer keys").fill(signer.public.hex())
        assert click(page, "Save the list") == expected
    assert "a key that you accept" in page.inner_text(".parties")


def test_a_fork_is_kept_until_the_reader_forgets_it(page, log, link):
    log.add(one := capsule())
    twin = log.copy("twin")
    log.add(capsule())
    assert visit(page, link(one, key=log.vkey)) == "verified"
    with another_machine():
        twin.add(capsule(), capsule())
    honest = log.copy("honest")
    shutil.copytree(twin.site, log.site, dirs_exist_ok=True)
    assert [visit(page, page.url), visit(page, page.url)] == ["failed", "failed"]
    evidence = downloaded(page, "Save both checkpoints as evidence")
    assert "two histories" in capsulelog.verify(evidence, log_key=log.vkey).reason

    shutil.copytree(honest.site, log.site, dirs_exist_ok=True)
    assert visit(page, page.url) == "failed"
    page.get_by_role("button", name="Forget this fork").click()
    assert visit(page, page.url) == "verified"


def test_chain_children_disclosure_and_downloads(page, log, link):
    last = capsule(parent=(earlier := chain(40))[-1], verdict="deferred", input={"po": 7})
    log.add(*earlier, last, capsule(parent=last, relation="supersedes", by=STRANGER))
    assert visit(page, link(last, key=log.vkey)) == "verified"
    assert "The chain goes on" in page.inner_text("main")
    assert "do not have the same signer" in page.inner_text(".warnings")
    assert "Supersedes this record · verified" in page.inner_text(".timeline")
    assert capsulelog.verify(downloaded(page, "Download evidence"), log_key=log.vkey)
    page.get_by_text("Raw JSON").click()
    assert json.loads(downloaded(page, "Download").read_text())["capsule_id"] == last["capsule_id"]
    assert click(page, "Check back to the first record") == "verified"
    assert "40 earlier records checked" in page.inner_text("main")

    sent = []
    page.context.on("request", lambda request: sent.append((request.method, request.url)))
    for text, expected in (('{"po": 7}', "verified"), ('{"po": 8}', "failed")):
        page.get_by_text("Compare a private value").click()
        page.get_by_label("Paste it").fill(text)
        assert click(page, "Compare") == expected
    assert page.inner_text("h1") == "The value does not match this record"
    assert {method for method, _ in sent} == {"GET"}
    assert not [
        url for _, url in sent if "po" in url.split("/sub/path/")[-1].replace("checkpoint", "")
    ]
    assert click(page, "Check the record alone") == "verified"
    page.get_by_role("link", name="Entry 41").click()
    page.wait_for_url(lambda url: last["capsule_id"] not in url)
    assert verdict(page) == "verified"


def test_a_withheld_capsule_says_so(page, log, link):
    log.add(one := capsule())
    capsulelog.withhold(log.site, one["capsule_id"])
    assert visit(page, link(one, key=log.vkey)) == "incomplete"
    assert "withheld" in page.inner_text("#banner")


def test_without_pages_a_permalink_resolves_through_the_404_page(page, serve, tmp_path):
    log = Log(tmp_path, pages=False)
    log.add(one := capsule())
    page.goto(serve(pages(log.site)).url + page_path(one["capsule_id"]) + f"#key={log.vkey}")
    page.wait_for_url(lambda url: "/verify/index.html#" in url)
    assert verdict(page) == "verified"


def test_the_demo_serves_a_verified_and_witnessed_permalink(page):
    page.set_viewport_size({"width": 390, "height": 664})
    with subprocess.Popen(
        [*COMMAND, "demo", "--no-open"],
        stdout=subprocess.PIPE,
        text=True,
        # Tests that a shell runs in the background inherit SIGINT as ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as demo:
        try:
            links = [demo.stdout.readline().split()[-1] for _ in range(8)]
            assert visit(page, links[7]) == "verified", "the private log's"
            assert visit(page, links[1]) == "verified"
            assert visit(page, links[2]) == "verified"
            headline = page.get_by_role("heading", level=1)
            assert "A human at “Approval desk” refused it, yet" in headline.inner_text()
            box = headline.bounding_box()
            assert box["y"] + box["height"] < 664, "it is on a phone's first screen"
            assert "Signed by “Approval desk”" in page.locator(".timeline").first.inner_text()
            assert shown_checks(page)["witnesses"] == "passed"
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0
