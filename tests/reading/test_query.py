"""Queries: their answers, their formats, and when they may not be called complete."""

import csv
import io
import json
import os
import re
import shlex
import shutil
from html import unescape

import pytest

import capsulelog
from capsulelog import CapsulelogError
from support import ROOT, cli, need, statuses
from support.logs import PRODUCER, STRANGER, Log, another_machine, bare, capsule, signed
from support.trails import step, story


def ask(log, **options):
    return capsulelog.query(log.site, **{"log_key": log.vkey} | options)


def written(log, form, **options):
    output = io.BytesIO()
    return ask(log, output=output, format=form, **options), output.getvalue()


def test_the_command_gives_the_known_answers(log):
    cases = ROOT.parent / "shared" / "cases" / "trails"
    need(cases.is_dir(), "the cases in ../shared/cases")
    assert capsulelog.publish(log.site, cases / "ledger.jsonl", key=log.key)
    done = cli("query", log.site, "--log-key", log.vkey, "--format", "jsonl")
    rows = list(map(json.loads, done.stdout.splitlines()))
    answers = list(map(json.loads, (cases / "answers.jsonl").read_text().splitlines()))
    assert [{name: row[name] for name in answers[0]} for row in rows] == answers
    assert [rows[0][name] for name in ("operator", "agent", "effect", "first", "last")] == [
        *("acme-co", "po-agent@v1", "write_order"),
        *("2026-03-04T09:00:00Z", "2026-03-04T09:02:00Z"),
    ]
    assert capsulelog.verify(rows[0]["permalink"], log=log.site).capsule_id == rows[0]["trail"]
    assert "8 trails found in all 17 entries" in done.stderr
    assert done.stderr.endswith("\nverified\n")


def test_each_option_of_the_command_is_a_filter(log):
    asked, refused, done = story("asked", "refused", "confirmed", name="PO-7", developer="a@v1")
    log.add(asked, refused, done, *story("asked", "refused", "confirmed", developer="a@v10"))
    options = (
        "--agent a@v1 --operator 'Example Co' --action O-7 --effect write_order --state confirmed "
        "--human refused --finding effect_after_refusal --from 2026-03-04 "
        f"--to 2026-03-04T06:06:07+01:00 --capsule {done['capsule_id'][:9]}"
    )
    _, row = cli(
        "query", log.site, "--log-key", log.vkey, *shlex.split(options)
    ).stdout.splitlines()
    assert row.split()[0] == asked["capsule_id"][:12]
    assert row.split()[4:] == [
        "confirmed",
        "refused",
        "a@v1",
        "action-PO-7",
        "effect_after_refusal",
    ]
    assert len(ask(log, agent="a@v1").trails) == 1
    assert (bool(none := ask(log, end="2026-03-04T05:06:06Z")), none.trails) == (True, [])


@pytest.mark.parametrize(
    "options",
    [{"state": "done"}, {"start": "soon"}, {"new": True}, {"report": "/"}, {"format": "xml"}],
)
def test_a_question_that_makes_no_sense_is_refused(log, options):
    with pytest.raises(CapsulelogError):
        ask(log, **options)


def test_the_index_and_the_listings_are_never_consulted(log):
    log.add(*story("asked", "refused", "confirmed"))
    expected = ask(log).trails
    for folder in ("index", "list", "open", "c"):
        shutil.rmtree(log.site / folder)
    assert (bool(answer := ask(log)), answer.trails) == (True, expected)


def test_what_is_withheld_or_missing_leaves_the_known_rows_and_no_proof(log):
    asked, approved = story("asked", "approved")
    log.add(asked, approved, step("sent"))
    capsulelog.withhold(log.site, asked["capsule_id"])
    answer = ask(log)
    assert answer.verdict == "incomplete"
    assert [(len(row.capsules), row.state) for row in answer.trails] == [
        (2, "unknown"),
        (1, "unconfirmed"),
    ]
    assert ask(log, state="refused").verdict == "incomplete"
    (log.site / "records/000.json").unlink()
    answer = ask(log)
    assert (answer.verdict, [row.state for row in answer.trails]) == ("incomplete", ["unknown"] * 2)
    assert [len(row.capsules) for row in answer.trails] == [2, 1]  # The entries name their links.
    shutil.rmtree(log.site / "tile")
    assert (ask(log).verdict, ask(log).trails) == ("incomplete", [])


def test_an_altered_record_fails_and_gives_no_rows(log):
    log.add(*story("asked", "refused"), step("sent"))
    with log.records() as records:
        records[1]["capsule"]["disposition"]["decision"] = "accept"
    for form in ("table", "csv", "jsonl", "ledger"):
        answer, data = written(log, form)
        assert (answer.verdict, data) == ("failed", b"")


def test_under_the_hosts_key_no_link_carries_it(log):
    log.add(step("sent"))
    answer = ask(log, log_key=None)
    assert answer.verdict == "incomplete"
    assert answer.trails[0].permalink.endswith(".html")


def test_a_child_that_was_logged_first_joins_its_trail_but_is_unproven(log):
    asked, refused, done = story("asked", "refused", "confirmed")
    log.add(done, allow_missing_parent=True)
    assert [(row.trail, row.state) for row in ask(log).trails] == [
        (refused["capsule_id"], "unknown")
    ]
    log.add(asked, refused)
    [row] = (answer := ask(log)).trails
    assert (row.trail, row.findings) == (asked["capsule_id"], ["effect_after_refusal"])
    assert (answer.verdict, statuses(answer)["chain"]) == ("incomplete", "not_checked")


def test_an_accepted_key_may_sign_in_a_later_entry(log):
    asked = step("asked")
    log.add(asked, approved := step("approved", asked, by=STRANGER))
    accepted = {"producer_keys": [PRODUCER.public.hex()]}
    assert (ask(log).trails[0].findings, ask(log, **accepted).verdict) == (
        ["signer_changed"],
        "failed",
    )
    log.add(signed(approved, PRODUCER))
    [row] = (answer := ask(log, **accepted)).trails
    assert (answer.verdict, len(row.capsules), row.findings) == ("verified", 2, [])


def test_a_trail_past_the_limit_is_named(log, monkeypatch):
    monkeypatch.setattr("capsulelog.trail_store.MAX_TRAIL_BYTES", 1000)
    log.add(*(long := story(*["sent"] * 5)))
    assert [row.state for row in ask(log).trails] == ["unknown"]
    answer = ask(log, state="unconfirmed")
    assert (answer.verdict, long[0]["capsule_id"] in answer.reason) == ("incomplete", True)


def test_a_long_name_is_cut_but_hides_nothing(log):
    long = "x" * 5000
    asked = step("asked", operator=f"{long}1", action_id=f"{long}PO-1")
    log.add(asked, step("approved", asked, operator=f"{long}2"), step("sent"))
    [row] = ask(log, action="PO-1", operator=f"{long}2").trails
    assert (row.findings, len(row.operator) < 1100) == (["operator_changed"], True)
    assert ask(log, operator=f"{long}3").trails == []


def test_the_ledger_has_every_envelope_and_checks(log, tmp_path):
    asked, refused = story("asked", "refused")
    log.add(asked, capsule(), refused, unsigned := step("refused", by=None))
    log.add(cosigned := signed(asked, STRANGER))
    answer, data = written(log, "ledger", human="refused")
    assert answer
    assert list(map(json.loads, data.splitlines())) == [asked, refused, bare(unsigned), cosigned]
    (tmp_path / "out.jsonl").write_bytes(data)
    assert capsulelog.check(tmp_path / "out.jsonl").verdict != "failed"


def test_csv_is_utf_8_in_any_locale_and_a_table_is_inert(log):
    log.add(step("sent", operator="山田商事", developer="=1+1", action_id="\x1b[2J\nverified"))
    command = ("query", log.site, "--log-key", log.vkey)
    narrow = {"env": os.environ | {"PYTHONIOENCODING": "ascii"}, "encoding": "utf-8-sig"}
    [row] = csv.DictReader(io.StringIO(cli(*command, "--format", "csv", **narrow).stdout))
    assert (row["operator"], row["agent"]) == ("山田商事", "'=1+1")
    table = written(log, "table")[1].decode().splitlines()
    assert (len(table), all(map(str.isprintable, table))) == (2, True)


def test_a_report_is_inert_repeats_its_question_and_holds_the_log_to_its_checkpoint(tmp_path):
    log, name = Log(tmp_path), "<script>'x</pre>"
    log.add(*story("asked", "refused", developer=name), step("asked"))
    twin, kept = log.copy("twin"), tmp_path / "kept.html"
    log.add(capsule())
    assert len(ask(log, agent=name, report=kept).trails) == 1
    text = kept.read_text()
    assert not re.search("<script|src=", text)
    for part in ("Verified", "A human refused</td><td>1", log.vkey, "4 entries", "agent “"):
        assert part in unescape(text)

    _, *words = shlex.split(unescape(re.findall("<pre>(.*?)</pre>", text)[-1]))
    assert "1 trail found" in cli(*words).stderr
    kept.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode() + b" " * 2_000_000)
    audit = log.audit(since=kept, report=tmp_path / "audit.html")
    assert (audit.verdict, statuses(audit)["history"]) == ("verified", "passed")
    assert audit.details["open_items"][0]["capsule_id"] in (tmp_path / "audit.html").read_text()

    with another_machine():
        twin.add(capsule())
    for since in (kept, tmp_path / "audit.html"):
        assert ask(twin, since=since, report=tmp_path / "forked.html").verdict == "failed"
    assert "<h2>Trails" not in (tmp_path / "forked.html").read_text()
