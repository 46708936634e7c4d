"""The core's side of Explore: what a search finds, what its numbers mean, and what is kept."""

import csv
import json
import random
from urllib.parse import quote

import pytest

import capsulelog
from capsulelog.keys.signatures import verify_here
from capsulelog.storage.directory import Directory
from capsulelog.system.loop import wait
from capsuleverify.capsule.canonical import json_digest
from capsuleverify.gather.site import Site
from capsuleverify.log.permalink import permalink
from capsuleverify.ports import quiet
from capsuleverify.present.explore import Explorer
from capsuleverify.text import b64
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
        ports = (lambda _: Site(Directory(self.log.site).fetch)), verify_here, quiet
        return wait(self.explorer.answer(request, ports, self.partials.append, lambda: False))

    def ask(self, **terms):
        terms = {name: [one] if isinstance(one, str) else one for name, one in terms.items()}
        url = f"{URL}explore/#key={quote(self.log.vkey, safe='')}"
        answer = self.send(url=url, explore=terms, rows=500, **self.first)
        self.first, self.kept = {}, answer.get("kept") or self.kept
        return answer

    def found(self, **terms):
        return self.ask(**terms)["found"]

    def drop(self, files):
        """These take the place of any that were held."""
        given = [{"name": name, "data": b64(text.encode())} for name, text in files.items()]
        return self.send(follow_up="files", files=given, added=len(given))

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


@pytest.mark.parametrize("accept", [[], ["accept"]])
@pytest.mark.parametrize("returning", [True, False])
def test_a_browser_forgets_a_text_that_is_taken_down(log, returning, accept):
    log.add(secret := capsule("secret", operator="Secret Ltd"), *(capsule() for _ in range(256)))
    tab = Tab(log)
    assert "Secret Ltd" in str(tab.ask(takedowns=accept))
    take_down(log, secret)
    tab = Tab(log, tab.kept) if returning else tab
    tab.partials.clear()
    answer = tab.ask(takedowns=accept)
    seen = [answer, tab.partials, tab.kept, *map(tab.file, ("csv", "report", "ledger"))]
    assert "secret" not in str(seen).lower()
    assert answer["report"]["verdict"] == ("verified" if accept else "incomplete")


def refund(order, amount, **more):
    """A capsule, and the file of its input."""
    value = {"order": order, "amount": amount, "to": {"name": "<b>Ann</b>"}}
    digests = {"compute_attestation": {"agent_input_digest": json_digest(value)}}
    made = step("sent", action_id=f"refund-{order}", model_attestation=digests, **more)
    return made, json.dumps(value)


def test_a_folder_of_values_gives_columns(log):
    (first, one), (second, two), (third, _) = (refund(f"A-{n}", f"{n}9.90") for n in range(3))
    log.add(first, second, third)
    tab = Tab(log)
    assert "drop that on this page" in tab.ask(where="input.order=A-1")["error"]
    files = {"values/1.json": one, "values/2.json": two, "values/.DS_Store": "x"}
    assert tab.drop(files) == {"contents": "2 files of values"}
    answer = tab.ask()
    assert answer["report"]["verdict"] == "verified"
    assert "1 value is missing." in answer["report"]["warnings"]
    missing, _, row = answer["found"]["rows"]
    assert missing["fields"] == [["Its values", "(missing)", True]]
    assert {name: text for name, text, _ in row["fields"]} == {
        "input.order": "A-0", "input.amount": "09.90", "input.to.name": "<b>Ann</b>",
    }  # fmt: skip

    answer = tab.ask(field="input.amount")
    assert answer["command"].endswith("--values=VALUES --field=input.amount")
    assert [row["input.amount"] for row in tab.spreadsheet()[1]] == ["09.90", "19.90", "(missing)"]
    assert "19.90" in tab.file("report")["file"]
    assert "19.90" not in tab.kept

    answer = tab.ask(where="input.amount=19.9")
    assert (answer["report"]["verdict"], actions(answer["found"])) == ("incomplete", ["refund-A-1"])
    answer = tab.ask(where="input.order=a 1", q="A-1")
    assert answer["report"]["verdict"] == "verified"
    nearest = answer["found"]["near_misses"][0]
    assert (nearest["label"], nearest["terms"]) == (
        "input.order is “A-1”",
        {"where": ["input.order=A-1"]},
    )


def test_a_value_that_is_not_the_logged_one_is_never_shown(log):
    made, value = refund("A-1", "19.90")
    log.add(made)
    digest = json_digest(json.loads(value))
    (tab := Tab(log)).drop({f"values/sha256/{digest}.json": value.replace("19.90", "91.90")})
    answer = tab.ask(field="input.amount")
    assert answer["report"]["verdict"] == "incomplete"
    assert "91.90" not in str(answer)


def test_other_files_are_not_taken(log):
    log.add(one := capsule())
    tab = Tab(log)
    assert "neither a ledger nor" in tab.drop({"scan.pdf": "%PDF-1.4"})["error"]
    assert "ledger.jsonl is empty" in tab.drop({"ledger.jsonl": ""})["error"]
    assert "not JSON" in tab.drop({"v.json": '{"amount": }'})["error"]
    assert tab.drop({"v.json": '{"action_id": "PO-1"}'}) == {"contents": "1 file of values"}
    evidence = json.dumps({"evidence": "capsulelog/capsule/v1"})
    assert tab.drop({"e/capsule.json": json.dumps(one), "e/evidence.json": evidence})["for_verify"]
    assert tab.ask()["report"]["verdict"] == "verified"


def test_a_ledger_gives_a_private_log_its_texts_and_none_is_stored(tmp_path):
    log = Log(tmp_path, private=True)
    made, value = refund("Secret-1", "19.90")
    rest = [capsule() for _ in range(257)]
    log.add(made, *rest)
    tab = Tab(log)
    answer = tab.ask(q="secret")
    assert (answer["report"]["verdict"], answer["lacks_texts"]) == ("incomplete", True)
    assert (answer["found"], "Ask its operator" in answer["meaning"]) == (None, True)

    def ledger(*capsules):
        lines = "".join(json.dumps(one) + "\n" for one in capsules)
        return {"l/manifest.json": "{}", "l/segments/1.jsonl": lines, "v/1.json": value}

    held = tab.drop(ledger(made, *rest))
    assert held == {"contents": "a ledger of 258 records and 1 file of values"}
    tab.partials.clear()
    answer = tab.ask(q="secret")
    assert (answer["report"]["verdict"], actions(answer["found"])) == (
        "verified",
        ["refund-Secret-1"],
    )
    assert ["input.amount", "19.90", False] in answer["found"]["rows"][0]["fields"]
    assert [one["kept"] for one in (answer, *tab.partials) if one["kept"]] == []
    assert json.loads(tab.file("ledger")["file"]) == made

    tab.drop(ledger(*rest))
    answer = tab.ask(q="secret")
    assert (answer["report"]["verdict"], actions(answer["found"])) == ("incomplete", [])
    assert answer["found"]["unread"]["summary"] == "1 record is not in your ledger."
    tab.drop(ledger(made | {"operator": "Edited"}, *rest))
    answer = tab.ask()
    assert (answer["report"]["verdict"], answer["found"]) == ("failed", None)

    tab.drop(ledger(made, *rest))
    tab.ask()
    tab.drop({})
    assert "secret" not in str([tab.ask(), tab.kept]).lower()
