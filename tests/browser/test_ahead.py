"""Fetching while Python starts, and moving along a chain without starting it again."""

import json
import shutil

import pytest

import capsulelog
from capsuleverify.log.permalink import page_path
from support.browser import after, fragment, round_trips, slow_pages, verdict, visit
from support.logs import capsule, chain

SLOW_START = """Worker = class extends Worker {
  postMessage(message, ...rest) {
    if (message.kind != "request") return super.postMessage(message, ...rest);
    window.proceed = () => super.postMessage(message);
  }
}"""
PROCEED_LATE = "const later = Date.now() + 21000; Date.now = () => later; proceed()"
HELD_HINT = """{
  const real = fetch;
  window.asked = [];
  fetch = (url, options) => {
    asked.push(String(url));
    if (!String(url).endsWith("ahead/head.json")) return real(url, options);
    return new Promise((reply) => (window.give = (text) => reply(new Response(text))));
  };
}"""


@pytest.fixture
def host(log, serve):
    server = slow_pages(log.site)
    server.link = lambda one: server.url + page_path(one["capsule_id"]) + fragment(key=log.vkey)
    return serve(server)


def asked_of(host):
    return [reply.path for reply in host.replies]


def test_a_verdict_with_32_ancestors_takes_five_round_trips_and_no_file_twice(page, log, host):
    log.add(*(capsules := chain(300)))
    host.delay = 0.4
    assert visit(page, host.link(capsules[100])) == "verified"
    assert "32 earlier records checked" in page.inner_text("main")
    assert round_trips(host.replies) == 5
    asked = asked_of(host)
    assert len(asked) == len(set(asked))
    assert [path for path in asked if path.endswith(".txt")] == [
        f"index/{capsules[100]['capsule_id'][0]}.txt"
    ]


def test_round_trips_count_the_wait_for_a_connection(page, host):
    page.goto(host.url + "checkpoint")
    host.replies.clear()
    host.delay = 0.4
    page.evaluate("Promise.all(Array.from(Array(13), (_, n) => fetch(`log.json?${n}`)))")
    assert round_trips([one for one in host.replies if "log.json" in one.path]) == 3


def test_a_false_stale_or_missing_hint_changes_no_verdict(page, log, host):
    log.add(*(capsules := chain(3)))
    head = log.site / "ahead/head.json"
    stale = json.loads(head.read_text())
    log.add(capsule())
    outside = ["../outside", "%2e%2e/outside", "/outside", "a/../../outside"]
    flood = [*outside, "checkpoint", *(f"junk/{n}" for n in range(1000))]
    page.goto(host.link(capsules[2]))
    assert verdict(page) == "verified"
    for false in (stale, stale | {"files": flood, "ancestors": 1e300}, {"files": 7}, "<html>"):
        head.write_text(json.dumps(false))
        assert after(page, lambda: page.evaluate("dispatchEvent(new Event('popstate'))"))
        assert verdict(page) == "verified"
    assert not [path for path in asked_of(host) if "outside" in path]
    assert 0 < sum(path.startswith("junk/") for path in asked_of(host)) <= 128

    shutil.rmtree(log.site / "ahead")  # As in a site from before there were hints.
    assert after(page, page.get_by_role("link", name="Entry 1").first.click) == "verified"


def test_a_file_that_came_early_is_held_to_its_own_size_limit(page, log, host):
    log.add(one := capsule())
    (log.site / "tile/0/000.p/1").write_bytes(bytes(8193))
    assert visit(page, host.link(one)) == "incomplete"
    assert "larger than such a file can be" in page.inner_text("#banner")
    assert asked_of(host).count("tile/0/000.p/1") == 1


def test_after_a_slow_start_nothing_that_came_early_is_used(page, log, host):
    log.add(one := capsule())
    page.add_init_script(SLOW_START)
    with page.expect_response("**/records/000.json"):
        page.goto(host.link(one))
    page.wait_for_function("() => window.proceed")
    capsulelog.withhold(log.site, one["capsule_id"])
    page.evaluate(PROCEED_LATE)
    assert verdict(page) == "incomplete"
    assert "withheld" in page.inner_text("#banner")


def test_a_late_hint_holds_up_no_verdict_and_is_not_followed_after_a_slow_start(page, log, host):
    """Its files could be older than the checkpoint that is read again."""
    log.add(one := capsule())
    page.add_init_script(HELD_HINT + SLOW_START)
    page.goto(host.link(one))
    page.wait_for_function("() => window.proceed")
    page.evaluate(PROCEED_LATE)
    assert verdict(page) == "verified"
    asked = page.evaluate("asked")
    page.evaluate("text => give(text)", (log.site / "ahead/head.json").read_text())
    page.wait_for_timeout(200)
    assert page.evaluate("asked") == asked


def test_a_step_and_back_keep_the_worker_and_check_again(page, log, host):
    parent = capsule(operator="Parent Co")
    log.add(parent, child := capsule(parent=parent, operator="Child Co"))
    file = log.site / page_path(child["capsule_id"])
    file.write_text(file.read_text() + "<p>The host says so")
    assert visit(page, host.link(child)) == "verified"
    [worker] = page.workers

    def is_about(one, entry):
        assert page.url == host.link(one)
        assert f"Entry {entry}, record {one['capsule_id'][:12]}" in page.inner_text("#banner")
        assert "The host says so" not in page.content()
        assert page.workers == [worker]

    assert after(page, page.get_by_role("link", name="Entry 0").first.click) == "verified"
    is_about(parent, 0)
    assert "Parent Co" in page.inner_text("h1")
    assert "Child Co" not in page.inner_text("article")

    with log.records() as records:
        records[1]["capsule"]["operator"] = "Edited Co"
    assert after(page, page.go_back) == "failed"
    is_about(child, 1)
    assert " Co" not in page.inner_text("#story")


def test_a_step_keeps_tiles_and_shards_only_under_the_same_checkpoint_and_verdict(page, log, host):
    log.add(*(capsules := chain(4)))
    assert visit(page, host.link(capsules[3])) == "verified"
    assert not any("index/" in path for path in asked_of(host))  # One bundle has it all.
    log.add(*(capsule() for _ in range(256)))
    assert visit(page, host.link(capsules[3])) == "verified"

    def folders_fetched(action, expected="verified"):
        host.replies.clear()
        assert after(page, action) == expected
        return {path.partition("/")[0] for path in asked_of(host)}

    def to(entry):
        return page.get_by_role("link", name=f"Entry {entry}").first.click

    def step_reads_only_what_is_new(entry):
        """That is the capsule's own shard, unless its child's was the same."""
        own, childs = (f"index/{one['capsule_id'][0]}.txt" for one in capsules[entry : entry + 2])
        assert folders_fetched(to(entry)) - {"index"} == {"checkpoint", "ahead", "records"}
        assert {path for path in asked_of(host) if "index/" in path} == {own} - {childs}

    lasting = {"tile", "index"}
    step_reads_only_what_is_new(2)
    assert folders_fetched(lambda: page.evaluate("dispatchEvent(new Event('popstate'))")) > lasting
    log.add(capsule())
    assert folders_fetched(to(1)) > lasting
    page.evaluate("const now = Date.now; Date.now = () => now() + 121_000; 0")
    assert folders_fetched(page.go_back) > lasting
    step_reads_only_what_is_new(1)
    capsulelog.withhold(log.site, capsules[0]["capsule_id"])
    assert folders_fetched(to(0), "incomplete") > lasting
    assert asked_of(host).count("checkpoint") == 2
    assert folders_fetched(page.go_back, "incomplete") > lasting
