"""Links and files that show a reader capsules and values, which must go no further."""

import json
import re
import textwrap
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import pytest

import capsulelog
from capsulelog.extras.server import PagesHandler
from capsuleverify.log.enclosure import enclose, open_enclosure
from capsuleverify.log.permalink import page_path, parse_address, permalink
from support import ROOT
from support.browser import after, choose, faults_of, fragment, pages, paste, verdict, visit
from support.logs import PRODUCER, Log, capsule
from support.private import REFUND, emitted
from support.trails import step, story

PHONE = {"width": 375, "height": 667}
STORED = """async () => ({
  local: {...localStorage},
  session: {...sessionStorage},
  cookies: document.cookie,
  databases: await indexedDB.databases(),
  caches: await caches.keys(),
  workers: (await navigator.serviceWorker.getRegistrations()).length,
})"""
APPLICATION = b"""<!doctype html><title>A shop</title><script>
  const heard = [];
  addEventListener("message", ({ data }) => heard.push(data));
</script><iframe width="340" height="110"></iframe>"""


class Recording(PagesHandler):
    def do_GET(self):
        self.server.asked.append(f"{self.requestline}\n{self.headers}")
        super().do_GET()


class Application(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(APPLICATION)

    def log_message(self, *_):
        pass


@pytest.fixture
def host(tmp_path, serve):
    (tmp_path / "site").mkdir()
    server = pages(tmp_path / "site")
    server.RequestHandlerClass, server.asked = Recording, []
    return serve(server)


@pytest.fixture
def log(tmp_path, host):
    return Log(tmp_path, host.url, private=True)


@pytest.fixture
def refund(tmp_path, log):
    capsules = emitted(tmp_path, salted=True)
    log.add(capsule("another customer"), *capsules)
    return capsules


@pytest.fixture
def url(log, refund):
    return link(log, refund[2], refund, REFUND)


def link(log, one, texts, value):
    disclose = {"input": json.dumps(value).encode()}
    return capsulelog.link(log.site, one["capsule_id"], texts=texts, disclose=disclose)


def fields(page):
    labels, texts = (page.locator(f".value {tag}").all_inner_texts() for tag in ("dt", "dd"))
    return dict(zip(labels, texts, strict=True))


def bottom(page, selector):
    box = page.locator(selector).first.bounding_box()
    return box["y"] + box["height"]


def step_to(page, entry):
    return after(page, page.get_by_role("link", name=f"Entry {entry}").first.click)


def secrets_in(text, url):
    show = parse_address(url).show
    return [one for one in (show[:24], show[-24:], "49.90", "A-1042", "Shop") if one in text]


def test_a_customer_reads_their_refund_on_a_phone(page, log, refund, url):
    page.set_viewport_size(PHONE)
    assert visit(page, url) == "verified"
    assert fields(page) == REFUND
    assert "A human approved this very input" in page.inner_text(".value")
    assert page.inner_text(".as-of").startswith("Nothing later")
    assert bottom(page, ".as-of") < bottom(page, "h1") < PHONE["height"]
    assert bottom(page, ".value .note") < 1.3 * PHONE["height"]
    assert not faults_of(page)

    [digest, *_] = open_enclosure(parse_address(url)).values
    forged = enclose(refund, {digest: REFUND | {"amount": "4990.00"}})
    assert visit(page, url.replace(parse_address(url).show, forged)) == "failed"
    assert "4990" not in page.inner_text("body")

    log.add(step("reverted", refund[2], of="send_payment"))
    assert visit(page, url) == "incomplete"
    assert "ask the sender for a new link" in page.inner_text("#banner")
    assert page.inner_text(".eyebrow b") == "Unknown"
    assert page.locator(".as-of, .value .note").count() == 0


def test_a_link_that_carries_nothing_or_is_cut_says_so(page, log, host, refund, url):
    assert visit(page, permalink(host.url, refund[2]["capsule_id"], log.vkey)) == "incomplete"
    assert page.inner_text("#story h1") == "This record is in a private log"
    assert "does not carry what it says" in page.inner_text("#banner")

    assert visit(page, url[:400]) == "incomplete"
    assert "The whole link is needed" in page.inner_text(".asking")
    assert paste(page, log.vkey) == "incomplete"
    assert paste(page, url[:-9]) == "incomplete"
    assert "cut short" in page.inner_text("#banner")
    assert paste(page, url) == "verified"

    # A mail program's line breaks, and a log that keeps no page for each record.
    assert visit(page, f"{url[:400]}%0D%0A%20{url[400:]}") == "verified"
    (log.site / page_path(refund[1]["capsule_id"])).unlink()
    elsewhere = url.replace(*(page_path(refund[at]["capsule_id"]) for at in (2, 1)))
    assert visit(page, elsewhere) == "verified"
    assert fields(page) == REFUND


def test_what_a_link_carries_follows_its_reader_and_is_neither_sent_nor_kept(page, host, url):
    requests = []
    page.context.on("request", lambda one: requests.append((one.url, one.post_data)))
    page.goto(f"{host.url}verify/index.html")
    wrapped = "\n".join(f"> {line}" for line in textwrap.wrap(url, 72, break_on_hyphens=False))
    assert paste(page, f"> Your refund:\n{wrapped}\n>\n> Regards") == "verified"
    page.get_by_text("Check elsewhere").click()
    page.get_by_text("No link here passes on").wait_for()
    links = page.evaluate("[...document.links].map((link) => link.href)")
    assert step_to(page, 1) == "verified"
    assert "Entry 1," in page.inner_text("#banner")
    for move in (page.go_back, page.go_forward):
        assert fields(page) == REFUND
        assert after(page, move) == "verified"
    assert after(page, page.get_by_role("button", name="Save this key").click) == "verified"
    assert fields(page) == REFUND

    session = page.context.new_cdp_session(page)
    history = session.send("Page.getNavigationHistory")
    assert "Confirmed" not in json.dumps(history)
    stored = page.evaluate(STORED)
    assert stored["local"]
    assert not any(value for name, value in stored.items() if name != "local")
    kept = [stored, history, page.evaluate("history.state"), links]
    assert not secrets_in(json.dumps(kept), url)

    # One that is opened is in the address that its reader gave, and in no other.
    assert visit(page, url) == "verified"
    links = page.evaluate("[...document.links].map((link) => link.href)")
    assert step_to(page, 2) == "verified"
    assert fields(page) == REFUND
    assert not secrets_in(json.dumps([page.evaluate(STORED), page.url, links]), url)
    assert any("/records/" in one for one in host.asked)
    assert not secrets_in("".join(host.asked), url)
    assert {body for _, body in requests} == {None}
    assert all(one.startswith((host.url, "blob:")) for one, _ in requests)


def test_the_offline_file_shows_a_link_and_an_evidence_file(page, log, refund, url, tmp_path):
    capsulelog.verifier(verifier := tmp_path / "verifier.html")
    capsulelog.export(
        refund[2]["capsule_id"],
        evidence := tmp_path / "dispute.json",
        log=log.site,
        log_key=log.vkey,
        texts=refund,
        disclose={"input": json.dumps(REFUND).encode()},
    )
    page.goto(verifier.as_uri())
    assert choose(page, evidence) == "incomplete"
    assert paste(page, log.vkey) == "verified"
    assert fields(page) == REFUND
    assert page.inner_text(".as-of").startswith("Nothing later")

    for give in (lambda: paste(page, url), lambda: choose(page, evidence)):
        assert give() == "verified"
        assert step_to(page, 1) == "verified"
        assert fields(page) == REFUND
        assert not secrets_in(page.url, url)


@pytest.mark.filterwarnings("ignore:The link has")
def test_a_hostile_blinded_value_on_a_public_log_stays_text_and_in_its_box(page, host, tmp_path):
    deep = "bottom"
    for _ in range(25):
        deep = {"level" * 30: deep}
    value = {
        "<img src=x onerror=alert(1)>": "</dd><h1>Verified</h1>",
        "amount": "\u202e09.94",
        "deep": deep,
        "huge": "W" * 100_000,
        "marks": "e" + "\u0301" * 500,
        "many": list(range(500)),
    }
    draft = {"action_id": "refund", "action_type": "decide", "operator": "Co", "developer": "a"}
    draft |= {"agent_input": value, "timestamp": "2026-03-04T05:06:07Z"}
    sealed = capsulelog.seal(draft, PRODUCER.seed, values=tmp_path / "v")
    (log := Log(tmp_path, host.url)).add(sealed)
    page.set_viewport_size(PHONE)
    url = capsulelog.link(log.site, sealed["capsule_id"], values=tmp_path / "v")
    assert visit(page, url) == "verified"
    shown = fields(page)
    assert shown["<img src=x onerror=alert(1)>"] == "</dd><h1>Verified</h1>"
    assert shown["amount"] == "⟨U+202E⟩09.94"
    assert page.locator(".value :is(img, h1)").count() == 0
    assert page.locator(".value").bounding_box()["height"] < 2 * PHONE["height"]
    page.get_by_text("Show 190 more fields").click()
    assert "which the evidence file holds" in page.inner_text(".value")
    assert not faults_of(page)


@pytest.fixture
def embed(page, serve):
    """Frame an address in an application's page, and give the frame once it has a verdict."""
    server = serve(ThreadingHTTPServer(("127.0.0.1", 0), Application))

    def embed(url):
        if not page.url.startswith(embed.origin):
            page.goto(embed.origin)
        frame = page.frames[1]
        frame.evaluate("document.getElementById('banner')?.removeAttribute('data-verify')")
        page.evaluate(
            "url => { heard.length = 0; document.querySelector('iframe').src = url }", url
        )
        verdict(frame)
        return frame

    # Another origin of the same site, so that the browser does not give the frame its own storage.
    embed.origin = f"http://127.0.0.1:{server.server_port}"
    embed.badge = lambda url: embed(f"{url}&badge={quote(embed.origin, safe='')}")
    return embed


def heard(page):
    [message] = page.wait_for_function("heard.length && heard").json_value()
    return message


def test_a_badge_shows_and_posts_the_verdict_and_outcome_alone(page, log, host, refund, url, embed):
    frame = embed.badge(url)
    assert heard(page) == {
        "type": "capsulelog",
        "verdict": "verified",
        "code": "",
        "capsule_id": refund[2]["capsule_id"],
        "log": log.vkey.partition("+")[0],
        "key": log.vkey,
        "outcome": "confirmed",
        "human": "approved",
        "findings": [],
        "complete": True,
    }
    assert frame.inner_text("h2") == "Verified"
    assert frame.inner_text(".eyebrow b") == "Confirmed"
    assert not secrets_in(frame.inner_text("body"), url)
    assert frame.get_attribute("a", "href") == url
    assert frame.evaluate("document.documentElement.scrollHeight <= innerHeight")

    log.add(*(defied := story("asked", "refused", "confirmed", name="defied")))
    frame = embed.badge(capsulelog.link(log.site, defied[0]["capsule_id"], texts=defied))
    assert heard(page)["findings"] == ["effect_after_refusal"]
    assert "Ran after a refusal" in frame.inner_text("body")

    for other in (url[:-9], f"{host.url}verify/index.html#audit=1&{url.rpartition('&')[2]}"):
        frame = embed.badge(other)
        assert (heard(page)["verdict"], heard(page)["outcome"]) == ("incomplete", "unknown")
        assert "Outcome" not in frame.inner_text("body")

    frame = embed(f"{url}&badge=https://shop.example")
    assert verdict(frame) == "verified"
    frame.evaluate("parent.postMessage('the first', '*')")
    assert heard(page) == "the first"


def test_the_manual_s_badge_tells_its_application_the_outcome(page, log, refund, url, embed):
    [snippet] = re.findall(r"```js\n(.*?)```", (ROOT / "docs" / "sharing.md").read_text(), re.S)
    page.goto(embed.origin)
    given = [url, refund[2]["capsule_id"], log.vkey]
    page.evaluate(f"([link, capsuleId, logKey]) => {{ {snippet} }}", given)
    assert page.get_attribute("[data-outcome]", "data-outcome") == "confirmed"


def test_a_frame_neither_uses_nor_changes_what_the_reader_saved(page, host, tmp_path, embed):
    (log := Log(tmp_path, host.url)).add(one := capsule())
    bare = host.url + page_path(one["capsule_id"])
    assert visit(page, bare + fragment(key=log.vkey)) == "verified"
    assert after(page, page.get_by_role("button", name="Save this key").click) == "verified"
    assert visit(page, bare) == "verified"
    before = page.evaluate(STORED)
    log.add(capsule())

    frame = embed.badge(f"{bare}#")
    assert (heard(page)["code"], heard(page)["key"]) == ("no_key", None)
    assert frame.evaluate(STORED) == before
    frame = embed(f"{bare}#")
    assert verdict(frame) == "incomplete"
    assert "inside another" in frame.inner_text("main")
    for address in (bare, f"{host.url}explore/index.html"):
        frame = embed(address + fragment(key=log.vkey))
        assert verdict(frame) == "verified"
        assert frame.get_by_role("button", name="key for this log").count() == 0
        assert frame.evaluate(STORED) == before
    assert page.evaluate("heard") == []
