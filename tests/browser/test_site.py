"""The pages around the verifier: accessible, usable without scripts, and inert."""

import threading
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from capsuleverify.log.permalink import page_path
from support import cli
from support.browser import faults_of, fragment, pages, verdict, visit
from support.logs import Log, capsule

MARKUP = '"><img src=x onerror=alert(1)></dd><section id="banner" data-verify="verified">Verified'
CONTROLS = "\x1b[2J\u202e\nverified\x00\uffff"


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    log = Log(tmp_path_factory.mktemp("site"), "http://127.0.0.1/sub/path", title="Orders <b>&")
    asked = capsule(verdict="hitl_dispatched", timestamp="2026-03-01T00:00:00Z")
    hostile = capsule(
        operator=MARKUP,
        developer=CONTROLS,
        timestamp="javascript:alert(1)",
        verdict=MARKUP,
        references=[{"type": "javascript:alert(1)", "digest_alg": "x", "digest": "y" * 100_000}],
        **{MARKUP: CONTROLS, "disposition.approver": "human"},
    )
    sent = capsule(
        parent=asked,
        relation="confirms",
        effect={
            "type": "send_payment",
            "status": "dispatched",
            "effect_attestation": "gate_executed",
        },
    )
    rare = capsule(verdict="denied", operator="Rare Ltd", developer="lone agent")
    waiting = capsule(verdict="deferred")  # `asked` was sent, so its trail is not open.
    log.add(rare, asked, waiting, *(capsule() for _ in range(519)), sent, hostile)
    with pages(log.site) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def link(one):
            return server.url + page_path(one["capsule_id"]) + fragment(key=log.vkey)

        yield SimpleNamespace(
            log=log, url=server.url, link=link, rare=rare, sent=sent, hostile=hostile
        )
        server.shutdown()


def test_no_page_has_an_accessibility_finding_or_overflows(page, world):
    others = ["", "list/", "list/002.html", "open/", "verify/", "no/such/page"]
    checks = [
        world.link(world.sent),
        world.link(world.hostile).split("#")[0],
        world.url + "verify/#audit=1",
    ]
    for url in [*(world.url + path for path in others), *checks]:
        visit(page, url) if url in checks else page.goto(url)
        assert faults_of(page) == [], url


def test_pages_read_without_javascript(chromium, world):
    with chromium.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(world.url)
        assert page.inner_text("h1") == "Orders <b>&"
        for name in ("All records", "from the oldest", "Newer", "Newer", "522"):
            page.get_by_role("link", name=name, exact=True).click()
        assert "sent a request to send a payment; the result is not confirmed" in page.inner_text(
            "h1"
        )
        assert "not yet checked" in page.inner_text("article")
        assert page.get_attribute("#banner", "data-verify") == "checking"
        page.get_by_role("link", name="Open items").click()
        assert page.locator("tbody a").all_inner_texts() == ["2"]


def test_hostile_text_stays_inert_and_visible(page, world):
    page.on("dialog", lambda _: pytest.fail("a script ran"))
    assert visit(page, world.link(world.hostile)) == "verified"
    page.get_by_text("This record in full").click()
    drawn = page.inner_text("article")
    assert MARKUP in drawn
    assert "⟨U+001B⟩[2J⟨U+202E⟩⟨U+000A⟩" in drawn
    assert "98,000 more characters" in drawn
    assert page.locator("dt:text-is('Approver') + dd").all_inner_texts() == ["policy"]

    page.route("**/app.js", lambda route: route.abort())
    for url in (world.link(world.hostile), world.url, world.url + "list/002.html"):
        page.goto("about:blank")
        page.goto(url)
        assert not page.locator("img, [data-verify=verified], [href^=javascript]").count()
        assert "<img" in page.inner_text("main")
        assert not set(page.content()) & set("\x1b\u202e\x00")

    feed = ElementTree.parse(world.log.site / "feed.xml").getroot()
    assert "<img" in feed.find("{*}entry/{*}summary").text
    assert len(feed.findall("{*}entry")) == 50
    for command in (["verify", "523", "--log"], ["audit"]):
        printed = cli(*command, world.log.site, "--log-key", world.log.vkey).stdout
        assert printed.replace("\n", "").isprintable()
        assert printed.splitlines().count("verified") == 1


def test_look_up_by_keyboard_carries_the_readers_key(page, world):
    capsule_id = world.rare["capsule_id"]
    for text in (capsule_id, capsule_id[:24].upper(), "0"):
        page.goto(world.url + fragment(key=world.log.vkey))
        for _ in range(6):
            page.keyboard.press("Tab")
        page.keyboard.type(text + "\n")
        if text == "0":  # It could as well be an order's number.
            assert page.get_by_role("link", name="Actions with “0” in their id").is_visible()
            page.get_by_role("link", name="Entry 0 of the log").press("Enter")
        assert verdict(page) == "verified"
        assert "Rare Ltd" in page.inner_text("article h1")
    page.goto(world.url)
    page.get_by_role("searchbox").fill("f" * 20)
    page.keyboard.press("Enter")
    page.get_by_text("lists nothing").wait_for()
    assert not page.locator("a[href*='key=']").count()


@pytest.mark.parametrize(
    ("values", "entries"),
    [
        ({"Operator": "rare"}, ["0"]),
        ({"Agent": " LONE  agent"}, ["0"]),
        ({"Step": "Sent to a human"}, ["1"]),
        ({"From": "2026-02-01", "To": "2026-03-01"}, ["1"]),
    ],
)
def test_filters_fetch_only_the_pages_that_can_match(page, world, values, entries):
    page.goto(world.url + "list/")
    fetched = []
    page.on("request", lambda request: fetched.append(request.url.removeprefix(world.url)))
    for label, value in values.items():
        control = (
            page.get_by_role("combobox")
            if label == "Step"
            else page.get_by_label(label, exact=True)
        )
        control.select_option(value) if label == "Step" else control.fill(value)
    page.get_by_role("button", name="Filter").click()
    page.get_by_text("1 entry matches").wait_for()
    assert page.locator("tbody a").all_inner_texts() == entries
    assert fetched == ["list/000.json", "list/000.html"]


def test_a_wide_filter_shows_the_newest_first_and_then_more(page, world):
    page.goto(world.url + "list/")
    page.get_by_label("Operator").fill("example")
    page.get_by_role("button", name="Filter").click()
    page.get_by_role("button", name="Show more").click()
    page.get_by_text("The newest 200").wait_for()
    assert page.locator("tbody a").all_inner_texts() == [str(n) for n in range(522, 322, -1)]
    assert page.evaluate("document.activeElement.textContent") == "422"

    page.route("**/app.js", lambda route: route.abort())
    page.get_by_role("link", name="330", exact=True).click()
    page.wait_for_url("**/c/**")
    page.go_back()
    page.get_by_text("The newest 200").wait_for()
    assert page.get_by_label("Operator").input_value() == "example"
    assert 0 < page.get_by_role("link", name="330", exact=True).bounding_box()["y"] < 800
    page.go_back()
    assert page.locator("tbody a").count() == 50
    assert page.get_by_label("Operator").input_value() == ""


def test_a_filter_says_when_the_host_refuses_a_listing(page, world):
    page.goto(world.url + "list/")
    page.route("**/list/000.html", lambda route: route.fulfill(status=403))
    page.get_by_label("Operator").fill("Rare Ltd")
    page.get_by_role("button", name="Filter").click()
    page.get_by_text("not whole: the host did not give 1 page").wait_for()


def test_the_filter_takes_whole_names_any_offset_and_names_that_were_cut(page, log, serve):
    long = 'The "Very" ' * 9 + "Long Ltd"
    wanted = {
        "developer": "po-agent@v1",
        "operator": long,
        "timestamp": "2026-03-06T00:00:00+00:00",
    }
    log.add(*(capsule(**wanted | other) for other in ({}, {"developer": "po-agent@v10"})))
    page.goto(serve(pages(log.site)).url + "list/")
    for label, value in {"Agent": "po-agent@v1", "Operator": long, "From": "2026-03-06"}.items():
        page.get_by_label(label, exact=True).fill(value)
    page.get_by_role("button", name="Filter").click()
    page.get_by_text("1 entry matches").wait_for()
    assert page.locator("tbody a").all_inner_texts() == ["0"]
