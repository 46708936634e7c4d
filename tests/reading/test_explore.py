"""The core's side of Explore: what a search finds, what its numbers mean, and what is kept."""

import csv
import random
from urllib.parse import quote

import pytest

import capsulelog
from capsulelog.keys.signatures import verify_here
from capsulelog.storage.directory import Directory
from capsulelog.system.loop import wait
from capsuleverify.log.permalink import permalink
from capsuleverify.ports import quiet
from capsuleverify.present.explore import Explorer
from support.logs import Log, capsule
from support.trails import random_ledgers, step

URL = "https://log.example/agents/"


class Tab:
    """A browser's tab, with its own worker. `kept` is what the browser has stored."""

    def __init__(self, log, kept=""):
        self.log, self.kept, self.explorer = log, kept, Explorer()
        self.first = {"kept": kept}
        self.partials = []

    def send(self, **request):
        ports = (lambda _: Directory(self.log.site).fetch), verify_here, quiet
        return wait(self.explorer.answer(request, ports, self.partials.append, lambda: False))

    def ask(self, **terms):
        terms = {name: [one] if isinstance(one, str) else one for name, one in terms.items()}
        url = f"{URL}explore/#key={quote(self.log.vkey, safe='')}"
        answer = self.send(url=url, explore=terms, rows=500, **self.first)
        self.first, self.kept = {}, answer.get("kept") or self.kept
        return answer

    def found(self, **terms):
        return self.ask(**terms)["found"]

    def file(self, kind):
        return self.send(follow_up=kind)

    def spreadsheet(self):
        saved = self.file("csv")
        return saved["name"], list(csv.DictReader(saved["file"][1:].splitlines()))


def actions(found, rows="rows"):
    return [row["action"] for row in found[rows]]


def offered(found, kind):
    return [(one["label"], one["trails"]) for one in found[kind]]


def take_down(log, one):
    capsulelog.withhold(log.site, one["capsule_id"], reason="Erasure request", key=log.key)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    log = Log(tmp_path_factory.mktemp("shop"))
    log.capsules = [
        step("sent", action_id="PO-1002", timestamp="2026-03-04T23:30:00.25-02:00"),
        step("denied", action_id="po_1002/b", developer="Buyer 4", of="refund"),
        step("sent", action_id="run of 2026-10-02", timestamp="2026-03-05T02:00:00+02:00"),
        step("failed", action_id="Größe", operator="Acme, Inc", of="refund", epoch_id="spring"),
        step("asked", action_id="last", timestamp="yesterday"),
    ]
    log.add(*log.capsules)
    return log


@pytest.mark.parametrize(
    "text",
    ["PO-1002", "po-1002", "PO 1002", " po1002 ", "1002", "#1002", "ＰＯ－１００２"],  # noqa: RUF001
)
def test_a_search_ignores_case_and_spacing(shop, text):
    assert actions(Tab(shop).found(q=text)) == ["po_1002/b", "PO-1002"]


def test_a_search_says_how_it_was_read_and_the_command_finds_the_same(shop):
    answer = Tab(shop).ask(q="po 1002")
    assert answer["about"] == "Action id has “PO-1002” or “po_1002”"
    assert answer["command"].endswith("--action=PO-1002 --action=po_1002")
    for text, about in (
        ("ACME inc", "Acting for: “Acme, Inc”"),
        ("GRÖßE", "Action id has “Größe”"),
    ):
        answer = Tab(shop).ask(q=text)
        assert (answer["about"], actions(answer["found"])) == (about, ["Größe"])


@pytest.mark.parametrize("text", ["4", "#4"])
def test_a_number_that_is_no_order_is_only_offered_as_anything_else(shop, text):
    tab = Tab(shop)
    found = tab.found(q=text)
    assert (found["heading"], found["rows"]) == ("No trail matches", [])
    assert offered(found, "other_readings") == [("Agent: “Buyer 4”", 1), ("Entry 4 of the log", 1)]
    assert actions(tab.found(**found["other_readings"][1]["terms"])) == ["last"]
    assert actions(tab.found(q="Entry 4")) == ["last"]


def test_an_id_or_a_link_finds_its_trail(shop):
    tab, first = Tab(shop), shop.capsules[0]["capsule_id"]
    for text in (first, first[:16].upper(), permalink(URL, first, shop.vkey)):
        assert actions(tab.found(q=text)) == ["PO-1002"]
    assert tab.ask(q="f" * 64)["command"].endswith(f"--capsule={'f' * 64}")
    for text in ("https://elsewhere.example/", "PO-9", "(.*", "\x00"):
        assert tab.found(q=text)["rows"] == []
    assert "at most 1,000" in tab.ask(q="x" * 1001)["error"]


def test_an_empty_answer_shows_its_near_misses(shop):
    tab = Tab(shop)
    for terms, label, expected in (
        ({"effect": "Refund"}, "Kind of action: “refund”", ["Größe"]),
        ({"q": "PO-1020"}, "Action id has “PO-1002”", ["PO-1002"]),
        ({"q": "last", "state": "failed"}, "Without this: Action id has “last”", ["Größe"]),
    ):
        nearest = tab.found(**terms)["near_misses"][0]
        assert (nearest["label"], nearest["trails"]) == (label, len(expected))
        assert actions(tab.found(**terms | nearest["terms"])) == expected
    assert tab.found(q="last")["near_misses"] == []


def test_names_are_offered_from_the_records_and_a_filter_takes_several(shop):
    found = Tab(shop).found(state=["failed", "refused"], agent=["agent 1", "Buyer 4", "gone"])
    assert actions(found) == ["Größe", "po_1002/b"]
    options = {one["term"]: [value for value, _ in one["options"]] for one in found["controls"]}
    assert options["agent"] == ["Buyer 4", "agent 1", "gone"]
    assert (options["epoch"], options["ran"], "model" in options) == (["spring"], ["yes"], False)
    assert found["action_ids"][:2] == ["last", "Größe"]
    assert actions(Tab(shop).found(ran="yes", effect="refund")) == ["Größe"]


def test_a_time_that_cannot_be_read_might_be_in_any_period(shop):
    found = Tab(shop).found(**{"from": "2026-03-05"})
    assert actions(found) == ["run of 2026-10-02", "PO-1002"]
    assert actions(found, "possible_rows") == ["last"]


@pytest.mark.parametrize(("seed", "bars"), [(0, 92), (2, 3)])
def test_every_number_is_what_its_link_finds(log, monkeypatch, seed, bars):
    monkeypatch.setattr("capsuleverify.present.found._MAX_BARS", bars)
    made = random_ledgers(random.Random(seed))
    log.add(*made, step("sent", timestamp="2026-04-01T00:00:00Z"), allow_missing_parent=True)
    take_down(log, made[20])
    tab, followed = Tab(log), 0
    for terms in (
        {},
        {"state": ["refused", "open"], "from": ["2026-03-04T12:00"], "to": ["2026-03-08"]},
        {"finding": ["signer_changed"], "human": ["none", "refused"]},
    ):
        terms["takedowns"] = ["accept"]
        found = tab.found(**terms)
        chart = found["chart"]
        links = [*found["counts"], *(series["state"] for series in chart["series"])]
        links += [
            {"terms": series["state"]["terms"] | period["terms"], "trails": count}
            for series in chart["series"]
            for period, count in zip(chart["periods"], series["counts"], strict=True)
            if count
        ]
        for link in links:
            assert tab.found(**terms | link["terms"])["trails"] == link["trails"], (terms, link)
        followed += len(links)
    assert followed > 20
    last = tab.found(takedowns="accept")["chart"]["periods"][-1]
    assert last["label"] == ("2026-04-01" if bars == 92 else "2026-04")


def test_a_spreadsheets_times_sort(shop):
    (tab := Tab(shop)).ask(state=["unconfirmed", "open"])
    name, rows = tab.spreadsheet()
    assert (name, "caveat" in rows[0]) == ("trails.csv", False)
    times = [row["first"] for row in rows]
    assert times == ["2026-03-05T01:30:00Z", "2026-03-05T00:00:00Z", "yesterday"]


def test_the_files_of_a_partial_answer_say_so(log):
    log.add(one := capsule("here"), capsule("lost"))
    with log.records() as records:
        del records[1]
    tab = Tab(log)
    for terms, count in (({}, 2), ({"capsule": "f" * 64}, 1), ({"capsule": one["capsule_id"]}, 1)):
        assert tab.ask(**terms)["report"]["verdict"] == "incomplete"
        name, rows = tab.spreadsheet()
        assert (name, len(rows)) == ("trails-incomplete.csv", count)
        assert all(row["caveat"].startswith("Not fully checked.") for row in rows)
    assert tab.file("ledger")["name"] == "capsules-incomplete.jsonl"


def test_withheld_records_are_listed_and_counted_and_a_notice_can_be_accepted(log):
    log.add(gone := capsule("gone"), capsule("silent"), capsule("here"))
    take_down(log, gone)
    tab = Tab(log)
    answer = tab.ask(human="none")
    found = answer["found"]
    assert (answer["report"]["verdict"], actions(found)) == (
        "incomplete",
        ["action-here", "action-silent"],
    )
    assert actions(found, "possible_rows") == ["Entry 0"]
    assert found["unread"]["summary"] == "1 record is taken down, with a notice in the log."
    assert "for the reason “Erasure request”" in found["unread"]["listed"][0]["why"]
    assert found["unread"]["offer"]

    answer = tab.ask(q="gone", takedowns="accept")
    assert answer["report"]["verdict"] == "verified"
    assert "but not the text of 1 record" in answer["meaning"]
    assert answer["found"]["heading"] == "No trail is known to match"
    assert "--accept-withheld" in answer["command"]
    for text, verdict in (
        ("gone", "incomplete"),
        ("entry 0", "incomplete"),
        ("entry 2", "verified"),
    ):
        assert tab.ask(q=text)["report"]["verdict"] == verdict

    with log.records() as records:
        records[1]["capsule"] = None
    answer = Tab(log).ask(takedowns="accept")
    assert answer["report"]["verdict"] == "incomplete"
    assert [one["label"] for one in answer["found"]["unread"]["listed"]] == ["Entry 0", "Entry 1"]
    assert "1 record is withheld or unreadable" in answer["found"]["unread"]["summary"]
