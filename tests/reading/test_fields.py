"""`--field`, `--where` and `--values`, and the alarms of `query`."""

import csv
import io
import json
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from html import unescape

import duckdb
import pytest

import capsulelog
from capsulelog import CapsulelogError
from capsuleverify.capsule.disclosure import digests_of
from support import cli, cli_json, snapshot, statuses
from support.browser import pages
from support.logs import STRANGER
from support.trails import paid, step


@pytest.fixture
def values(tmp_path):
    return tmp_path / "values"


def ask(log, **options):
    return capsulelog.query(log.site, log_key=log.vkey, **options)


def written(log, form, **options):
    output = io.BytesIO()
    assert ask(log, output=output, format=form, **options)
    return output.getvalue()


def file_of(capsule, values):
    return values / "sha256" / f"{digests_of(capsule)['agent_input'].hex}.json"


def test_a_field_is_in_every_format_and_a_missing_one_is_counted(log, values, tmp_path):
    lost = paid(values, "7", "9.99")
    log.add(paid(values, "004417", "-2.50"), lost, paid(values, "=1+1", 0), step("sent"))
    file_of(lost, values).unlink()
    asked = {"values": values, "fields": ["input.order", "input.amount", "effect"]}
    answer = ask(log, report=tmp_path / "r.html", **asked)
    assert (answer.details["values_checked"], answer.details["values_missing"]) == (2, 1)
    assert (answer.verdict, answer.warnings) == ("verified", ["1 value is missing."])
    assert [row.fields["input.amount"] for row in answer.trails] == ["-2.50", None, 0, None]

    rows = list(map(json.loads, written(log, "jsonl", **asked).splitlines()))
    assert [row["missing"] for row in rows] == [[], ["input.order", "input.amount"], [], []]
    assert [rows[0][name] for name in ("input.order", "field.effect")] == ["004417", "refund"]
    sheet = list(csv.DictReader(io.StringIO(written(log, "csv", **asked).decode("utf-8-sig"))))
    assert [list(row) for row in sheet] == [list(row) for row in rows]
    assert [(row["input.order"], row["input.amount"]) for row in sheet] == [
        ("004417", "-2.50"), ("(missing)", "(missing)"), ("'=1+1", "0"), ("", ""),
    ]  # fmt: skip
    table = written(log, "table", **asked).decode().splitlines()
    assert ["004417" in table[1], "(missing)" in table[2]] == [True, True]
    (tmp_path / "q.parquet").write_bytes(written(log, "parquet", **asked))
    stored = duckdb.read_parquet(str(tmp_path / "q.parquet"))
    assert stored.columns == list(rows[0])
    assert stored.fetchall()[0] == tuple(rows[0].values())
    page = unescape((tmp_path / "r.html").read_text())
    for part in ("<td>004417", "<td>(missing)", "are missing</td><td>1", "--field=input.order"):
        assert part in page


def test_an_empty_answer_keeps_its_columns(log, tmp_path):
    log.add(step("sent"))
    asked = {"state": "open", "fields": "model"}
    assert written(log, "csv", **asked).endswith(b"permalink,model,missing\r\n")
    (tmp_path / "q.parquet").write_bytes(written(log, "parquet", **asked))
    assert duckdb.read_parquet(str(tmp_path / "q.parquet")).shape == (0, 14)


def test_where_finds_through_any_member_and_shows_each_value(log, values):
    asked = paid(values, "004417", "25", "asked")
    log.add(asked, paid(values, "004417", "250.00", parent=asked), paid(values, "4418", "2.50"))

    def amounts(**where):
        where = {f"input.{name}": value for name, value in where.items()}
        answer = ask(log, values=values, where=where, fields="input.amount")
        assert answer
        return [row.fields["input.amount"] for row in answer.trails] or answer.warnings

    assert amounts(order="004417") == amounts(amount=25) == [["25", "250.00"]]
    assert amounts(amount="2.5", order=["1", "4418"]) == ["2.50"]
    assert amounts(order="4417") == ["The log has the input.order “004417”."]
    assert amounts(amount=2.5) == amounts(amount=[Decimal("2.5"), 5e-05]) == ["2.50"]
    mistyped = ask(log, values=values, where={"input.ordr": "1"})
    assert "The values have input.amount, input.order." in mistyped.warnings[0]
    assert len(ask(log, where={"disposition.decision": "needs_input"}).trails) == 1


def test_where_needs_a_path_that_some_capsule_has(log):
    log.add(step("sent"), step("asked"))
    answer = ask(log, where={"efect.type": "refund"})
    assert (answer.verdict, answer.code) == ("incomplete", "no_such_field")
    assert ask(log, state="open", where={"effect.type": "refund"}).verdict == "verified"


def test_a_missing_value_leaves_where_unproven_and_its_trail_new(log, values, tmp_path):
    log.add(late := paid(values, "7", "1"))
    asked = {"values": values, "where": {"input.order": "7"}, "cache": tmp_path / "c", "new": True}
    file_of(late, values).rename(tmp_path / "late")
    answer = ask(log, **asked)
    assert (answer.verdict, answer.code, answer.trails) == ("incomplete", "value_missing", [])
    assert ask(log, effect="other", **asked)
    (tmp_path / "late").rename(file_of(late, values))
    assert [len(ask(log, **asked).trails) for _ in range(2)] == [1, 0]


def test_an_altered_value_is_never_shown(log, values):
    log.add(refund := paid(values, "7", "250"))
    file = file_of(refund, values)
    file.write_bytes(file.read_bytes().replace(b'"250"', b'"25"'))
    answer = ask(log, values=values, fields="input.amount")
    assert (answer.verdict, answer.code) == ("incomplete", "value_mismatch")
    assert file.name in answer.reason
    assert answer.trails[0].fields == {"input.amount": None}


def test_capsule_emits_salted_values(log, tmp_path):
    inputs = [{"order": f"00{n}", "note": None} for n in range(3)]
    script = (
        "from capsule_emit.core import _emit_capsule as emit\n"
        f"for one in {inputs}:\n"
        "    emit('refund', 'Co', 'a', agent_input=one, ledger='store', salt_digests=True)"
    )
    quiet = os.environ | {"CAPSULE_WITNESS": "off", "HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=quiet, check=True)
    assert capsulelog.publish(log.site, tmp_path / "store", key=log.key)
    assert "digest_salt" in (log.site / "records/000.json").read_text()
    (tmp_path / "v.jsonl").write_text("\n".join(map(json.dumps, reversed(inputs))))
    rows = ask(log, values=tmp_path / "v.jsonl", fields="input").trails
    assert [row.fields["input"] for row in rows] == [{"order": f"00{n}"} for n in range(3)]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"fields": "input.amount"}, "give --values"),
        ({"fields": "a..b"}, "is not a field"),
        ({"fields": "model", "format": "ledger"}, "no --field"),
        ({"silent_for": "5"}, "is not a duration"),
        ({"silent_for": "1 month"}, "is not a duration"),
        ({"silent_for": "999999w"}, "is not a duration"),
    ],
)
def test_a_question_that_makes_no_sense_is_refused(log, options, words):
    with pytest.raises(CapsulelogError, match=words):
        ask(log, **options)


def test_values_that_no_field_needs_are_not_read(log, values):
    log.add(step("sent"))
    answer = ask(log, values=values)
    assert (answer.verdict, "No value was looked at" in answer.warnings[0]) == ("verified", True)


def test_a_misspelt_keyword_is_refused(log):
    with pytest.raises(TypeError, match="efect"):
        ask(log, efect="refund")


def test_each_question_has_its_own_place_whatever_else_is_asked(log, tmp_path):
    def new(**options):
        answer = ask(log, cache=tmp_path / "c", new=True, **options)
        return [row.state for row in answer.trails]

    log.add(step("failed"), step("reverted"))
    assert (new(state="failed"), new(state="reverted")) == (["failed"], ["reverted"])
    log.add(step("failed"))
    [*_, row] = ask(log, cache=tmp_path / "c", fields="operator").trails  # It reads all again.
    assert row.fields == {"operator": "Example Co"}
    assert (new(state="reverted"), new(state="failed"), new(state="failed")) == ([], ["failed"], [])
    assert len(new(state=["failed", "reverted"])) == 3
    assert new(state=["reverted", "failed"]) == []


@pytest.mark.parametrize("still_served", [False, True])
def test_a_cache_drops_a_text_when_it_meets_the_takedown(log, tmp_path, still_served):
    secret = step("sent", action_id="Jane-Roe", note="Roe-Street")
    log.add(secret, *(step("noted") for _ in range(256)))
    asked = {"cache": tmp_path / "c", "fields": "note", "accept_withheld": True}

    def kept():
        return b"".join(snapshot(tmp_path / "c").values())

    assert ask(log, **asked)
    assert [b"Jane-Roe" in kept(), b"Roe-Street" in kept()] == [True, True]
    records = (log.site / "records/000.json").read_bytes()
    capsulelog.withhold(log.site, secret["capsule_id"], reason="<b>privacy", key=log.key)
    if still_served:
        (log.site / "records/000.json").write_bytes(records)
    answer = ask(log, report=tmp_path / "r.html", **asked)
    assert b"Roe-" not in kept()
    assert b"-Roe" not in kept()
    assert answer.trails == ask(log, **asked | {"cache": None}).trails
    page = (tmp_path / "r.html").read_text()
    assert f"{secret['capsule_id']}</td><td>&lt;b&gt;privacy" in page
    assert ("withheld, or could not be read</td><td>1" in page) is not still_served


def test_a_report_has_the_witnesses(log, tmp_path, serve):
    log.add(step("sent"))
    vkey = capsulelog.witness_key("witness.example", key := tmp_path / "w.key")
    assert capsulelog.mirror(log.site, tmp_path / "m", log_key=log.vkey, witness_key=key)
    url = serve(pages(tmp_path / "m")).url
    policy = f"log {log.vkey}\nwitness near {vkey} {url}\nquorum near\n"
    assert capsulelog.query(log.site, policy=policy, report=tmp_path / "r.html")
    assert f"<td>near</td><td>{vkey}</td><td>1 entry</td>" in (tmp_path / "r.html").read_text()


def ago(**span):
    return f"{datetime.now(UTC) - timedelta(**span):%Y-%m-%dT%H:%M:%SZ}"


def test_who_is_silent(log, tmp_path, monkeypatch):
    old = step("asked", developer="old", timestamp=(then := ago(hours=3)))
    claim = step("noted", old, "confirms", by=STRANGER, developer="old", timestamp=ago())
    log.add(old, claim, step("sent", developer="ahead", timestamp=ago(days=-9)))

    def silent(duration, **options):
        return [one[:2] for one in ask(log, silent_for=duration, **options).silent]

    assert ask(log, silent_for="1h 30m").silent == [("agent", "old", then, old["capsule_id"])]
    assert silent(timedelta(hours=4)) == []
    assert silent("1h", agent=["ahead", "absent"]) == [("agent", "absent")]
    assert silent("1h", effect="Refund") == [("trails", "--effect=Refund")]
    assert silent("1h", effect="write_order") == []
    once = {"cache": tmp_path / "c", "new": True}
    assert [silent("1h", **once) for _ in range(2)] == [[("agent", "old")], []]

    later = datetime.now(UTC).timestamp() + 2 * 3600
    monkeypatch.setattr("capsulelog.reader.questions.time.time", lambda: later)
    assert silent("1h", **once) == [("log", "log.example/agents"), ("agent", "ahead")]


def test_the_exit_code_tells_a_scheduler(log, tmp_path):
    log.add(sent := step("sent", timestamp=ago(days=2)))
    command = ("query", log.site, "--log-key", log.vkey, "--exit-code")
    cli(*command, "--state", "open")
    cli(*command, "--state", "open", "--state", "unconfirmed", status=4)
    cli(*command, "--silent-for", "3d")
    assert "agent" in cli(*command, "--silent-for", "1d", status=4).stdout
    assert json.loads(cli(*command, "--json", status=4).stdout)["to_report"] == 1
    cli("query", log.site, "--exit-code", status=3)

    mirror = ("mirror", log.site, tmp_path / "m", "--log-key", log.vkey, "--exit-code")
    cli(*mirror)
    capsulelog.withhold(log.site, sent["capsule_id"], reason="privacy", key=log.key)
    cli(*mirror, status=4)
    cli(*mirror)


def test_json_has_the_rows_and_the_near_misses(log):
    log.add(step("sent", of="refund", epoch_id="e1", model_attestation={"model_id": "m"}))
    command = ("query", log.site, "--log-key", log.vkey, "--origin", "log.example/agents")
    found = cli_json(*command, "--ran", "--model", "m", "--epoch", "e1", "--where", "model=m")
    assert (found["matches"], [row["model"] for row in found["trails"]]) == (1, ["m"])
    none = cli_json(*command, "--effect", "Refund")
    assert none["near_misses"] == [{"term": "effect", "value": "refund", "trails": 1}]
    assert (none["trails"], "“refund”" in none["warnings"][0]) == ([], True)


def test_export_has_a_readers_options(log, tmp_path):
    log.add(step("sent"))
    command = ("export", "0", "--log", log.site, "--log-key", log.vkey, "-o", tmp_path / "out")
    assert cli_json(*command, "--producer-key", STRANGER.public.hex())["verdict"] == "failed"
    assert not (tmp_path / "out").exists()
    done = cli_json(*command, "--since", log.site / "checkpoint")
    assert (statuses(done)["history"], "evidence.json" in done["files"]) == ("passed", True)
