"""The host's numbers are those of a query, however the log was split into appends."""

import json
import random
import re
from collections import Counter

import pytest

import capsulelog
from capsulelog.storage.directory import Directory
from capsuleverify.capsule.times import day_of
from support import snapshot
from support.logs import STRANGER, capsule
from support.trails import random_ledgers, step, story


def summary(log):
    return json.loads((log.site / "summary.json").read_text())


def assert_a_rebuild_changes_nothing(log):
    appended = snapshot(log.site)
    capsulelog.rebuild(log.site)
    assert snapshot(log.site) == appended


@pytest.mark.parametrize("seed", range(3))
def test_appends_in_any_order_count_as_a_query_and_a_rebuild_do(log, monkeypatch, seed):
    monkeypatch.setattr("capsulelog.site.summary.CHART_DAYS", 5)
    made = random_ledgers(random.Random(seed))

    def assert_counted_as_a_query_does():
        rows, counted = capsulelog.query(log.site, log_key=log.vkey).trails, summary(log)
        assert counted["totals"] == Counter(row.state for row in rows)
        assert counted["after_refusal"] == sum("effect_after_refusal" in r.findings for r in rows)
        for day, counts in counted["days"].items():
            assert counts == Counter(row.state for row in rows if day_of(row.first) == day)
        waiting = counted["totals"].get("open", 0) + counted["readings"].get("open", 0)
        assert sum(counted["open"].values()) == waiting

    for start in range(0, len(made), 8):
        log.add(*made[start : start + 8], allow_missing_parent=True)
        assert_counted_as_a_query_does()
    assert_a_rebuild_changes_nothing(log)
    capsulelog.add_producer(log.site, STRANGER.public.hex(), key=log.key)
    assert_counted_as_a_query_does()
    listed = [row[1] for row in json.loads((log.site / "open/000.json").read_text())]
    assert listed == [item["capsule_id"] for item in log.audit().details["open_items"]]
    assert_a_rebuild_changes_nothing(log)


@pytest.mark.parametrize("seed", range(4))
def test_what_is_too_large_to_count_does_not_depend_on_the_appends(log, monkeypatch, seed):
    monkeypatch.setattr("capsulelog.site.trails.LARGEST_GROUP", 4)
    made = random_ledgers(random.Random(seed))
    for start in range(0, len(made), 11):
        log.add(*made[start : start + 11], allow_missing_parent=True)
    capsulelog.add_producer(log.site, STRANGER.public.hex(), key=log.key)
    assert_a_rebuild_changes_nothing(log)


def test_added_children_take_no_alarm_off_the_home_page(log):
    capsules = story("asked", "refused", "confirmed")
    log.add(*capsules)
    log.add(*(step("noted", capsules[0], "confirms", by=STRANGER) for _ in range(260)))
    assert (summary(log)["totals"], summary(log)["after_refusal"]) == ({"unknown": 1}, 1)
    home = re.sub("<.*?>", "", (log.site / "index.html").read_text())
    assert "1 ran after a refusal" in home
    assert "1 unknown" in home


def test_the_charts_numbers_are_those_above_it(log, monkeypatch):
    monkeypatch.setattr("capsulelog.site.summary.CHART_DAYS", 1)
    long_ago = {"timestamp": "2025-01-01T00:00:00Z"}
    log.add(step("denied", **long_ago), step("asked", **long_ago), step("denied"), step("sent"))
    home = re.sub("<.*?>", "", (log.site / "index.html").read_text()).splitlines()
    assert {"4 trails", "2 refused", "1 open"} <= {*home}
    assert {"Confirmed 0", "Sent, not confirmed 1", "Refused 2", "Open 1"} <= {*home}


def test_the_feed_names_the_action_until_it_is_taken_down(log):
    log.add(order := capsule(action_id="PO-7 <b>"))
    feed = log.site / "feed.xml"
    assert ">PO-7 &lt;b&gt;: Recorded</title>" in feed.read_text()
    capsulelog.withhold(log.site, order["capsule_id"], key=log.key, reason="A court's order")
    assert ">Entry 0: Withheld</title>" in feed.read_text()
    assert "PO-7" not in feed.read_text()


def test_the_feed_tells_a_claim_and_an_alarm_as_such(log):
    asked = step("asked")
    refused = step("refused", cites=[asked], by=STRANGER, action_id="PO-7")
    log.add(asked, refused, step("sent", asked, "confirms", action_id="PO-7"))

    def titles():
        return re.findall(">PO-7: (.*?)</title>", (log.site / "feed.xml").read_text())

    alarm = "Sent, not confirmed (ran after a refusal)"
    assert titles() == [alarm, "Refused (another key’s claim)"]
    capsulelog.add_producer(log.site, STRANGER.public.hex(), key=log.key)
    assert titles() == [alarm, "Refused"]


def test_an_append_reads_back_only_so_much_of_a_long_trail(log, monkeypatch):
    monkeypatch.setattr("capsulelog.site.trails.LARGEST_GROUP", 3)
    long = story(*["asked"] * 9)
    log.add(capsule(), *long[:3])
    assert summary(log)["totals"] == {"recorded": 1, "open": 1}
    for part in (long[3:4], long[4:8], [long[8], step("sent", long[0])]):
        log.add(*part)
        assert (summary(log)["totals"], summary(log)["open"]) == ({"recorded": 1, "unknown": 1}, {})
    assert_a_rebuild_changes_nothing(log)


def test_an_append_reads_no_records_but_those_of_its_trails(log, monkeypatch):
    log.add(
        *(capsule() for _ in range(256)), asked := step("asked"), *(capsule() for _ in range(256))
    )
    read, original = [], Directory.read
    monkeypatch.setattr(Directory, "read", lambda *call: read.append(call[1]) or original(*call))
    log.add(step("refused", asked))
    assert "records/001.json" in read
    assert "records/000.json" not in read


def test_a_withheld_member_is_counted_as_unknown(log):
    asked, approved, done = story("asked", "approved", "confirmed")
    log.add(asked, approved)
    capsulelog.withhold(log.site, asked["capsule_id"])
    log.add(done)
    assert summary(log)["totals"] == {"unknown": 1}
    assert_a_rebuild_changes_nothing(log)


def test_a_listing_names_the_action_and_keeps_what_its_filter_needs(log):
    long = "Very " * 20 + "Long Ltd"
    log.add(step("sent", name="PO-9", operator=long, timestamp="2026-03-05T00:30:00+01:00"))
    page = (log.site / "list/000.html").read_text()
    for part in (
        "action-PO-9",
        f'data-operator="{long}"',
        "<td>2026-03-04 23:30 UTC",
        "host's word",
    ):
        assert part in page
    facets = json.loads((log.site / "list/000.json").read_text())["0"]
    assert (facets["from"], facets["operator"]) == ("2026-03-04", [long])


def test_each_figure_of_the_home_page_leads_to_its_query(log):
    log.add(*story("asked", "refused", "confirmed"), *story("asked", "refused"), step("blocked"))
    home = (log.site / "index.html").read_text()
    figures = re.findall(r'<strong>(\d+)</strong> <a href="explore/index.html#?(.*?)"', home)
    assert len(figures) == 4
    for count, terms in figures:
        wanted = dict([terms.split("=")] if terms else [])
        assert len(capsulelog.query(log.site, log_key=log.vkey, **wanted).trails) == int(count) > 0


def test_an_append_that_is_finished_after_a_crash_counts_once(log, monkeypatch):
    log.add(asked := step("asked"), step("blocked"))
    with monkeypatch.context() as patch:
        patch.setattr("capsulelog.site.summary.Summary.serialize", lambda _: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            log.add(escalated := step("escalated", asked), step("sent"))
    log.add(step("refused", escalated))
    assert summary(log)["totals"] == {"open": 1, "refused": 1, "unconfirmed": 1}
    assert_a_rebuild_changes_nothing(log)
