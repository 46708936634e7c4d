"""Explore, and the trail that a permalink leads with."""

import csv
import json
import re
import shutil
import threading
from types import SimpleNamespace

import pytest

import capsulelog
from capsuleverify.capsule.canonical import json_digest
from capsuleverify.log.permalink import page_path
from support.browser import after, drop, faults_of, fragment, verdict, visit
from support.hostile import Host
from support.logs import Log, another_machine, capsule

FILLER = 600


def order(number, decision, *, ran, **more):
    """Held for a human, decided, and perhaps carried out."""
    more |= {"action_id": f"order/{number}"}
    decided = {"decision": decision, "approver": "human", "human_disposed": True}
    effect = {"type": "write_order", "status": "confirmed", "response_digest": "a" * 64}
    trail = [capsule(verdict="hitl_dispatched", **more)]
    trail.append(capsule(None, trail[0], "supersedes", disposition=decided, **more))
    if ran:
        effect["effect_attestation"] = "gate_executed"
        trail.append(capsule(None, trail[1], "confirms", effect=effect, **more))
    return trail


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    log = Log(tmp_path_factory.mktemp("explore"))
    approved = order(101, "accept", ran=True, developer="po-agent@v1", operator="=山田商事")
    defied = order(7, "reject", ran=True, developer="po-agent@v10")
    refused = order(8, "reject", ran=False, timestamp="2026-05-01T23:30:00-02:00")
    log.add(
        *approved, *defied, *refused, *(capsule(f"x{n:o}".replace("0", "o")) for n in range(FILLER))
    )
    with Host(SimpleNamespace(honest=log.site)) as host:
        threading.Thread(target=host.serve_forever, daemon=True).start()
        yield SimpleNamespace(
            log=log,
            host=host,
            approved=approved,
            defied=defied,
            explore=lambda **terms: (
                f"{host.url}explore/index.html{fragment(**terms, key=log.vkey)}"
            ),
        )
        host.shutdown()
    shutil.rmtree(log.home)


@pytest.fixture(autouse=True)
def _honest_again(world):
    world.host.reset()


def actions(page):
    return page.locator(".trails .eyebrow bdi").all_inner_texts()


def search(page, text):
    page.get_by_label("An order number").fill(text)
    return after(page, lambda: page.keyboard.press("Enter"))


def checkbox(page, title, label):
    if not page.locator(".filters").is_visible():
        page.get_by_text("Filter by").click()
    page.locator(".filters").get_by_text(title, exact=True).click()
    return page.get_by_role("checkbox", name=label, exact=True)


def saved(page, label):
    with page.expect_download() as download:
        page.get_by_role("button", name=label).click()
    return download.value.path()


def records_read(page):
    paths = []
    page.context.on("request", lambda r: "/records/" in r.url and paths.append(r.url[-8:]))
    return paths


def test_a_permalink_leads_with_the_trail_and_offers_the_query_unless_it_is_proved(page, world):
    page.set_viewport_size({"width": 375, "height": 667})
    link = world.host.url + page_path(world.defied[0]["capsule_id"])
    assert visit(page, link + fragment(key=world.log.vkey)) == "verified"
    lead = page.locator("h1")
    assert "A human refused it, yet it went ahead" in lead.inner_text()
    assert sum(lead.bounding_box()[side] for side in ("y", "height")) < 667
    assert "after a human had refused it" in page.inner_text(".caution")
    steps = page.locator("article .timeline li")
    assert [step.get_attribute("aria-current") for step in steps.all()] == ["true", None, None]
    later = page.get_by_role("link", name="Look for later")
    assert page.inner_text(".as-of").startswith("Nothing later")
    assert later.count() == 0

    assert visit(page, f"{link}#") == "incomplete"  # With no key, the index proves nothing.
    assert "not proved here that these steps are all" in page.inner_text("article")
    assert after(page, later.click) == "incomplete"
    assert actions(page) == ["order/7"]
    page.locator(".trails").get_by_role("link", name="Entry 5").wait_for()


def test_filters_live_in_the_address_and_back_works(page, world):
    assert visit(page, world.explore()) == "verified"
    assert f"all {FILLER + 8} entries" in page.inner_text("#banner")
    assert page.inner_text(".total").startswith(f"{FILLER + 3} trails")
    assert faults_of(page) == []
    page.get_by_role("button", name="Show more").click()
    page.get_by_text(f"100 of {FILLER + 3} shown").wait_for()
    assert page.evaluate("document.activeElement.textContent") == actions(page)[50]

    read = records_read(page)
    assert after(page, page.get_by_role("link", name="A human refused 2").click) == "verified"
    assert actions(page) == ["order/8", "order/7"]
    finding = checkbox(page, "Warning sign", "Ran after a refusal")
    assert after(page, finding.click) == "verified"
    assert actions(page) == ["order/7"]
    assert "#human=refused&finding=effect_after_refusal&key=" in page.url
    assert after(page, page.go_back) == "verified"
    assert (actions(page), finding.is_checked()) == (["order/8", "order/7"], False)
    approved = checkbox(page, "Human decision", "A human approved")
    assert after(page, approved.click) == "verified"
    assert "#human=approved,refused&key=" in page.url
    assert actions(page) == ["order/8", "order/7", "order/101"]
    assert after(page, page.locator(".chart .refused rect").click) == "verified"
    assert actions(page) == ["order/8"]
    for terms, expected in (
        ({"agent": "po-agent@v1"}, ["order/101"]),
        ({"from": "2026-05-02", "to": "2026-05-02"}, ["order/8"]),
        ({"operator": "nobody"}, []),
    ):
        assert (visit(page, world.explore(**terms)), actions(page)) == ("verified", expected)
    assert read == []
    assert visit(page, world.explore(state="lost")) == "incomplete"
    assert "State is one of" in page.inner_text("#banner")


def test_the_search_box_shows_the_choices(page, world):
    assert visit(page, world.explore(q="101")) == "verified"
    assert actions(page) == ["order/101"]
    assert after(page, page.get_by_role("link", name="Entry 101 of the log").click) == "verified"
    assert actions(page)[0].startswith("action-x")
    last = world.defied[-1]["capsule_id"]
    for text in (last[:10].upper(), world.host.url + page_path(last)):
        assert (search(page, text), actions(page)) == ("verified", ["order/7"])
    assert after(page, page.get_by_role("link", name="order/7").click) == "verified"
    assert "A human refused it" in page.inner_text("article h1")


def test_downloads_are_what_the_commands_read(page, world, tmp_path):
    assert visit(page, f"{world.host.url}explore/#human=approved") == "incomplete"
    page.get_by_role("button", name="Enter the log's key").click()
    page.keyboard.insert_text(world.log.vkey)
    assert after(page, page.get_by_role("button", name="Check with this").click) == "verified"
    page.get_by_role("button", name="Share").click()
    assert page.get_by_label("The link").input_value() == page.url
    assert page.url == world.explore(human="approved")
    page.get_by_label("An order number").focus()
    tabs = (page.keyboard.press("Tab") or page.inner_text(":focus") for _ in range(8))
    assert "Spreadsheet (CSV)" in tabs
    [row] = csv.DictReader(saved(page, "CSV").read_text("utf-8-sig").splitlines())
    assert (row["trail"], row["operator"]) == (world.approved[0]["capsule_id"], "'=山田商事")
    lines = saved(page, "Signed records").read_text("utf-8").splitlines()
    assert list(map(json.loads, lines)) == world.approved
    report = saved(page, "Printable report")
    assert "order/101" in report.read_text("utf-8")
    assert world.log.audit(since=report)

    world.host.changes["records/000.json"] = None
    page.get_by_role("button", name="Signed records").click()
    page.get_by_text("Nothing was saved").wait_for()
    world.host.reset()
    audit = f"{world.host.url}verify/{fragment(audit=1, key=world.log.vkey)}"
    assert visit(page, audit) == "verified"
    assert world.log.audit(since=saved(page, "Download a report"))


def test_rows_appear_early_and_a_stopped_query_goes_on_from_there(page, world, tmp_path):
    release = threading.Event()
    world.host.changes["records/002.json"] = lambda: [b""] * release.wait(60)
    capsulelog.verifier(tmp_path / "v.html")
    terms = fragment(explore=1, log=world.host.url, human="refused", key=world.log.vkey)
    page.goto((tmp_path / "v.html").as_uri() + terms)
    page.get_by_text("Reading: 512 of 608").wait_for(timeout=90_000)
    page.get_by_text("2 trails so far").wait_for()
    checkbox(page, "Outcome", "Refused").click()
    page.get_by_text("1 trail so far").wait_for()
    assert after(page, page.get_by_role("button", name="Stop").click) == "incomplete"
    release.set()
    assert "only 512 of the log's 608" in page.inner_text("#banner")
    assert actions(page) == ["order/8"]

    world.host.reset()
    read = records_read(page)
    assert visit(page, page.url) == "verified"
    assert read == ["002.json"]
    assert after(page, page.get_by_role("button", name="Read it all again").click) == "verified"
    assert sorted(read) == ["000.json", "001.json", "002.json", "002.json"]


def test_a_missing_record_is_incomplete_and_a_false_one_fails_with_no_rows(page, world):
    world.host.changes["records/001.json"] = None
    assert visit(page, world.explore(human="refused")) == "incomplete"
    assert actions(page)[:3] == ["order/8", "order/7", "Entry 511"], "an unread one might match"
    assert "Apart from what could not be checked" in page.inner_text("#banner")
    assert page.inner_text(".possible h2") == "256 trails that might match"
    assert visit(page, world.explore()) == "incomplete"
    assert page.locator(".chart p", has_text="Unknown 256").is_visible()
    true = world.host.read("records/001.json")
    world.host.changes["records/001.json"] = true.replace(b"Example Co", b"Other Co", 1)
    assert visit(page, page.url) == "failed"
    assert actions(page) == []


def test_a_return_visit_sees_what_was_added_and_fails_on_a_fork(page, log, serve):
    log.add(capsule("first"))
    twin, host = log.copy("twin"), serve(Host(SimpleNamespace(honest=log.site)))
    url = f"{host.url}explore/{fragment(key=log.vkey)}"
    assert visit(page, url) == "verified"
    log.add(capsule("second"))
    assert visit(page, url) == "verified"
    assert actions(page) == ["action-second", "action-first"]
    with another_machine():
        twin.add(capsule(), capsule())
    host.root = twin.site
    page.evaluate("localStorage.clear()")
    page.reload()
    assert verdict(page) == "failed"
    assert actions(page) == []
    assert page.get_by_role("button", name="Save both checkpoints").is_visible()


def test_a_private_logs_ledger_and_values_reach_neither_the_address_nor_storage(
    page, tmp_path, serve
):
    log, value = Log(tmp_path / "private", private=True), {"amount": "49.90"}
    digests = {"compute_attestation": {"agent_input_digest": json_digest(value)}}
    made = [*order("Secret", "reject", ran=False, model_attestation=digests), capsule("other")]
    log.add(*made)
    url = f"{serve(Host(SimpleNamespace(honest=log.site))).url}explore/index.html"
    assert visit(page, url + fragment(key=log.vkey)) == "incomplete"
    assert "Ask its operator for the ledger" in page.inner_text("#banner")
    files = {"ledger.jsonl": "\n".join(map(json.dumps, made)), "input.json": json.dumps(value)}
    assert drop(page, "main", **files) == "verified"
    assert actions(page) == ["action-other", "order/Secret"]
    assert after(page, page.get_by_role("link", name="A human refused 1").click) == "verified"
    assert (search(page, "secret"), actions(page)) == ("verified", ["order/Secret"])
    assert page.inner_text(".fields").split() == ["input.amount", "49.90"]
    assert faults_of(page) == []

    assert page.url == url + fragment(key=log.vkey)
    stored = [page.context.storage_state(indexed_db=True), page.evaluate("history.state")]
    assert not re.search(r"secret|49\.90", json.dumps(stored), re.IGNORECASE)
    page.get_by_role("button", name="Share").click()
    assert "q=secret" in page.get_by_label("The link").input_value()
    assert after(page, page.go_back) == "verified"
    assert page.inner_text("#banner .about") == "Human decision: A human refused"
    assert after(page, page.get_by_role("button", name="Remove").click) == "incomplete"
    assert "Secret" not in page.content()
