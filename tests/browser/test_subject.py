"""A verdict is about what the reader last gave, says so, and stands over checked text alone."""

import json
import shutil
import threading
from html import unescape
from types import SimpleNamespace

import pytest

import capsulelog
from capsuleverify.log.permalink import page_path
from support.browser import after, choose, drop, fragment, hold, pages, paste, verdict, visit
from support.logs import Log, capsule, chain, ledger

ADDED = "Approved by the board"


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    home = tmp_path_factory.mktemp("subject")
    log, capsules = Log(home), [*chain(2), capsule(by=None), capsule()]
    log.add(*capsules)
    for entry in (0, 3):
        capsulelog.export(entry, home / str(entry), log=log.site, log_key=log.vkey)
    evidence = (home / "0" / "evidence.json").read_text()
    with pages(log.site) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield SimpleNamespace(
            home=home,
            log=log,
            url=server.url,
            capsules=capsules,
            altered={"altered.json": evidence.replace("Example Co", "Other Co")},
            verifier=lambda **values: f"{server.url}verify/{fragment(**values, key=log.vkey)}",
            link=lambda at: (
                server.url + page_path(capsules[at]["capsule_id"]) + fragment(key=log.vkey)
            ),
        )
        server.shutdown()
    shutil.rmtree(home)


def press(page, name):
    return after(page, page.get_by_role("button", name=name, exact=True).click)


def about(page):
    return page.inner_text("#banner .about")


def test_a_dropped_file_takes_the_place_of_a_link_for_good(page, world):
    page.goto(world.verifier())
    assert paste(page, world.link(0)) == "verified"
    assert about(page) == f"Entry 0, record {world.capsules[0]['capsule_id'][:12]}…"
    assert page.evaluate("document.activeElement.id") == "banner"

    assert drop(page, "article", **world.altered) == "failed"
    assert world.capsules[0]["capsule_id"] not in page.inner_text(".held")
    assert press(page, "Check") == "failed"
    assert about(page) == "The file “altered.json”"
    assert "altered.json" in page.inner_text(".held")

    for leave in (page.reload, page.go_back):
        leave()
        page.get_by_label("Paste a link").wait_for()
        assert page.locator("#banner").is_hidden()
        assert "altered.json" not in page.inner_text("main")


def test_typing_an_id_puts_the_file_away(page, world):
    page.goto(world.verifier())
    assert drop(page, "body", **world.altered) == "failed"
    assert paste(page, "1") == "verified"
    assert "altered.json" not in page.inner_text(".held")
    assert about(page).startswith("Entry 1,")


def test_a_file_dropped_on_a_permalink_is_checked(page, world):
    assert visit(page, world.link(0)) == "verified"
    assert drop(page, "article", **world.altered) == "failed"
    assert about(page) == "The file “altered.json”"
    assert "/verify/index.html#" in page.url


def test_files_go_with_the_address_and_key_typed_before_or_after_them(page, world, tmp_path):
    capsulelog.verifier(tmp_path / "verifier.html")
    page.goto((tmp_path / "verifier.html").as_uri())
    hold(page, world.url)
    rows = "".join(json.dumps(one) + "\n" for one in world.capsules)
    assert drop(page, "body", **{"all.jsonl": rows}) == "incomplete"
    assert "key is needed" in page.inner_text(".asking")
    assert paste(page, world.log.vkey) == "verified"
    assert about(page) == "The file “all.jsonl”"
    page.get_by_role("button", name="Remove: Files").click()
    page.get_by_text("Which record").wait_for()
    assert page.locator("#banner").is_hidden()


def test_nothing_that_the_host_wrote_stands_under_a_verdict(page, world):
    def add_text(route):
        html = route.fetch().text()
        for place, markup in {
            "</title>": f"{ADDED}</title><style>main::after {{content: '{ADDED}'}}</style>",
            "<nav>": f"<nav>{ADDED}",
            "<main>": f"<div title='{ADDED}'>{ADDED}<main><p>{ADDED}</p>",
            "<li>An operator": f"<li>{ADDED}<li>An operator",
            "</article>": f"<p>{ADDED}</article>",
            "</main>": f"</main></div>{ADDED}<dialog open>{ADDED}</dialog>",
        }.items():
            html = html.replace(place, markup)
        html = html.replace("<html lang=en>", f'<html title="{ADDED}"><head title="{ADDED}">')
        route.fulfill(body=html.replace('"og:title" content="', f'"og:title" content="{ADDED}'))

    def add_rules(route):
        rules = f"h1::after {{content: '{ADDED}'}} article {{display: none}} :root {{{colours}}}"
        route.fulfill(body=route.fetch().text() + rules, content_type="text/css")

    def style(selector, name, part=None):
        script = "(one, [name, part]) => getComputedStyle(one, part)[name]"
        return page.locator(selector).first.evaluate(script, [name, part])

    page.route("**/site.css", add_rules)
    page.route(lambda url: "/c/" in url or url.endswith("/verify/"), add_text)
    themes = {  # A colour is taken only if every word can still be read.
        world.verifier(id=0): ("--link: #7a1fa2; --good: #000", "rgb(122, 31, 162)"),
        world.link(0): ("--link: #7a1fa2; --card: #1b1f24", "rgb(26, 86, 184)"),
    }
    for url, (colours, link_colour) in themes.items():  # noqa: B007
        assert visit(page, url) == "verified"
        assert ADDED not in page.content()
        assert (style("h1", "content", "::after"), style("article", "display")) == ("none", "block")
        assert style("nav a", "color") == link_colour
        assert style("#banner", "backgroundColor") == "rgb(19, 102, 58)"
    # The script has its own copy of the limits, which must say what the static page says.
    static = unescape((world.log.site / page_path(world.capsules[0]["capsule_id"])).read_text())
    assert "<li>".join(page.locator("#limits li").all_inner_texts()) + "</ul>" in static


def test_an_unsigned_record_says_that_nobody_signed(page, world):
    assert visit(page, world.link(2)) == "verified"
    assert "Nobody signed" in page.inner_text("#banner")
    assert "Nobody signed" in page.inner_text(".parties")


def test_the_box_for_a_complete_store_makes_a_missing_capsule_fail(page, world):
    page.goto(world.verifier())
    assert choose(page, ledger(world.home / "cut.jsonl", world.capsules[:3])) == "verified"
    assert "3 of the log's 4" in page.inner_text("#banner")
    assert page.inner_text("#banner h2") == "Verified, but records are left out"
    assert after(page, page.get_by_label("should hold all").click) == "failed"


def test_two_evidence_files_are_both_judged(page, world):
    page.goto(world.verifier())
    sound = {f"{at}.json": (world.home / at / "evidence.json").read_text() for at in "03"}
    assert drop(page, "body", **sound) == "verified"
    assert about(page) == "2 files: “0.json”, “3.json”"
    assert drop(page, "body", **sound, **world.altered) == "failed"


def test_a_capsule_that_is_not_in_the_log_yet_is_tried_again(page, log, serve):
    log.add(capsule())
    late = capsule()
    url = serve(pages(log.site)).url + "verify/" + fragment(id=late["capsule_id"], key=log.vkey)
    page.clock.install()
    assert visit(page, url) == "incomplete"
    assert "will try again" in page.inner_text("#banner")
    assert page.inner_text("article h1") == "This record is not in the log yet"
    page.route("**/checkpoint", lambda route: route.abort())
    with page.expect_event("requestfailed"):
        page.clock.fast_forward(6_000)
    page.unroute("**/checkpoint")
    log.add(late)
    assert "will try again" in page.inner_text("#banner")
    page.evaluate("banner.removeAttribute('data-verify')")
    page.clock.fast_forward(11_000)
    assert verdict(page) == "verified"


def test_a_dropped_folder_is_read_and_an_emptied_address_is_respected(page, world, tmp_path):
    (tmp_path / "store" / "segments").mkdir(parents=True)
    for at in (0, 2):
        ledger(tmp_path / "store" / "segments" / f"{at}.jsonl", world.capsules[at : at + 2])
    capsulelog.verifier(offline := tmp_path / "verifier.html")
    page.goto(offline.as_uri() + fragment(log=world.url, key=world.log.vkey))
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(tmp_path / "store")], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 9, "y": 99, "data": data})
    assert verdict(page) == "verified"
    assert about(page) == "2 files: “store/segments/0.jsonl”, “store/segments/2.jsonl”"
    assert "4 of the log's 4" in page.inner_text("#banner")

    assert press(page, "Remove: Log") == "incomplete"
    assert "Which log is this from" in page.inner_text(".asking")
    assert paste(page, world.link(0)) == "verified"
    assert about(page).startswith("2 files")


def test_another_logs_evidence_has_no_link_into_this_log(page, world, tmp_path):
    other = Log(tmp_path, "https://other.example")
    other.add(*chain(2))
    capsulelog.export(1, tmp_path / "out", log=other.site, log_key=other.vkey)
    page.goto(world.verifier())
    assert choose(page, world.home / "0" / "evidence.json") == "verified"
    assert page.locator("#columns a").count() > 0
    assert choose(page, tmp_path / "out" / "evidence.json") == "incomplete"
    assert paste(page, other.vkey) == "verified"
    assert page.locator("#columns a").count() == 0
