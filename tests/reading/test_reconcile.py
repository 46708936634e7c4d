"""`reconcile`: the log against the books."""

import io
import json
import re
import shlex
import sys
from decimal import Decimal
from hashlib import sha256
from html import unescape

import duckdb
import pytest

import capsulelog
from capsulelog import CapsulelogError
from capsulelog.reader.analysis import Analysis
from capsulelog.reader.books import Books
from capsuleverify.capsule.disclosure import digests_of
from capsuleverify.inputs import attempts
from capsuleverify.inputs.reconciling import is_same, numbers_in
from support import cli
from support.logs import STRANGER
from support.trails import paid, step

COLUMNS = {"on": {"order": "input.order"}, "compare": {"amount": "input.amount"}}


@pytest.fixture
def values(tmp_path):
    return tmp_path / "values"


@pytest.fixture
def reconcile(log, values, tmp_path):
    def reconcile(*rows, **options):
        (books := tmp_path / "books.csv").write_text("\n".join(["order,amount", *rows]))
        return capsulelog.reconcile(
            log.site, books, log_key=log.vkey, values=values, **COLUMNS | options
        )

    return reconcile


def results(answer):
    return [" ".join([row["key"] or "-", row["result"], *row["notes"]]) for row in answer.rows]


def test_one_of_each(log, values, reconcile):
    refused, done = paid(values, "6", "1", "refused"), paid(values, "7", "1")
    log.add(paid(values, "004417", "2.50"), paid(values, "2", 30), paid(values, "4", "1"))
    log.add(paid(values, "5", "1", "refused"), refused, paid(values, "6", "1", parent=refused))
    log.add(done, paid(values, "7", "-1", "reverted", parent=done), paid(values, "8", "1", "asked"))
    log.add(paid(values, "9", "1", "refused"), paid(values, "", "1"))
    answer = reconcile("004417,2.5", "2,3", "3,1", "5,1", "6,1", "7,1", "8,1", ",1")
    assert results(answer) == [
        "004417 matched",
        "2 differs other_value",
        "3 not_logged",
        "4 not_in_books",
        "5 differs refused",
        "6 matched refused",
        "7 differs reverted",
        "8 differs not_run",
        "- not_logged no_key",
        "- not_in_books no_key",
    ]
    assert (answer.verdict, answer.to_report, answer.details["not_expected"]) == ("verified", 9, 1)
    assert [answer.rows[1][name] for name in ("line", "books.amount", "input.amount")] == [
        3,
        "3",
        30,
    ]


def test_one_payment_never_explains_two_rows(log, values, reconcile):
    log.add(paid(values, "parts", "1"), paid(values, "parts", "2"), paid(values, "booked", "1"))
    log.add(paid(values, "paid", "1"), paid(values, "paid", "1"))
    log.add(paid(values, "retried", "1", "failed"), paid(values, "retried", "1"))
    answer = reconcile("parts,2", "parts,1", "booked,1", "booked,1", "paid,1", "retried,1")
    assert results(answer) == [
        "booked matched repeated_key",
        "booked not_logged repeated_key",
        "paid matched repeated_key",
        "paid not_in_books repeated_key",
        *["parts matched repeated_key"] * 2,
        "retried matched",
    ]


def test_the_books_are_held_to_what_ran_and_a_stranger_has_no_say(log, values, reconcile):
    asked, other = paid(values, "1", "25", "asked"), paid(values, "2", "9", "asked")
    log.add(asked, paid(values, "1", "250", parent=asked))
    log.add(other, paid(values, "3", "9", parent=other, by=STRANGER))
    assert results(reconcile("1,25", "3,9")) == [
        "1 differs other_value",
        "2 not_in_books not_run unsettled",
        "3 not_logged",
    ]
    assert results(reconcile("1,250"))[0] == "1 matched"


def chained(values, *steps, relation="confirms"):
    """Each step is like "A 10 failed", and answers the one before."""
    capsules = []
    for one in steps:
        parent = capsules[-1] if capsules else None
        capsules.append(paid(values, *one.split(), parent=parent, relation=relation))
    return capsules


@pytest.mark.parametrize(
    ("steps", "books", "expected"),
    [
        (["A 10", "B 20 failed"], [], ["A not_in_books several_keys"]),
        (
            ["A 10", "B 20 failed"],
            ["A,10", "B,20"],
            ["A matched several_keys", "B differs several_keys failed"],
        ),
        (["A 10 failed", "B 20"], ["B,20"], ["B matched several_keys"]),
        (["A 1", "B 2"], ["A,1", "B,2"], ["A matched several_keys", "B matched several_keys"]),
        (["A 1", "B 2", "A 1 reverted"], [], ["B not_in_books several_keys"]),
        (["A 1", "A 2", "A 1 reverted"], ["A,2"], ["A matched"]),
        (["A 1", "B 2 reverted"], [], ["A not_in_books reverted"]),
        (["A 10", "A 10 failed"], [], ["A not_in_books"]),
        (["A 25 failed", "A 20"], ["A,20"], ["A matched"]),
        (["A 25 failed", "A 20"], ["A,25"], ["A differs other_value"]),
        (["A 10 sent", "A 10 sent", "A 10"], ["A,10"], ["A matched"]),
        (["A 10 sent", "A 10 failed"], [], []),
        (["A 10", "A 10"], ["A,10"], ["A matched repeated_key", "A not_in_books repeated_key"]),
        (["A 10", "A 5 sent"], ["A,10"], ["A matched repeated_key", "A not_in_books repeated_key"]),
    ],
)
def test_each_attempt_in_a_trail_stands_alone(log, values, reconcile, steps, books, expected):
    log.add(*chained(values, *steps))
    assert results(reconcile(*books)) == expected


def test_a_failure_cannot_supersede_a_payment_away(log, values, reconcile):
    log.add(*chained(values, "A 10", "A 10 failed", relation="supersedes"))
    assert results(reconcile()) == ["A not_in_books failed"]
    assert results(reconcile("A,10")) == ["A matched failed"]


def test_paid_twice_and_booked_once(log, values, reconcile):
    def referring(order, *refs):
        parent = None
        for ref in refs:
            effect = step("confirmed", of="refund")["effect"] | {"external_ref": ref}
            yield (parent := paid(values, order, "10", parent=parent, effect=effect))

    held = paid(values, "held", "10", "asked")
    log.add(held, *(paid(values, "held", "10", parent=held, relation="confirms") for _ in range(2)))
    log.add(*referring("other", "re_1", "re_2"), *referring("same", "re_3", "re_3"))
    assert results(reconcile("held,10", "other,10", "same,10")) == [
        "held matched repeated_key",
        "held not_in_books repeated_key",
        "other matched repeated_key",
        "other not_in_books repeated_key",
        "same matched",
    ]


def test_a_bare_ending_belongs_to_the_step_that_it_answers(log, values, reconcile):
    parent = None
    for order, kind, ending in (
        ("A", "sent", "confirmed"),
        ("B", "asked", "confirmed"),
        ("C", "sent", "failed"),
    ):
        start = paid(values, order, "1", kind, parent=parent, relation="confirms")
        log.add(start, parent := step(ending, start, "confirms", of="refund"))
    assert results(reconcile("B,1")) == ["A not_in_books several_keys", "B matched several_keys"]


def test_a_bare_revert_does_not_reach_past_another_order(log, values, reconcile):
    steps = chained(values, "A 1", "B 2 failed")
    log.add(*steps, step("reverted", steps[-1], "confirms", of="refund"))
    assert results(reconcile()) == ["A not_in_books several_keys reverted"]


def test_a_trail_of_too_many_runs_is_unknown(log, values, reconcile, monkeypatch):
    monkeypatch.setattr(attempts, "MAX_RUNS", 2)
    log.add(*chained(values, "A 1", "B 1", "C 1"))
    assert ((answer := reconcile()).verdict, results(answer)) == ("incomplete", ["- unknown"])


def test_a_missing_key_outside_the_period_is_told(log, values, reconcile):
    log.add(
        lost := paid(values, "1", "1", timestamp="2026-02-28T23:00:00Z"), paid(values, "2", "1")
    )
    (values / "sha256" / f"{digests_of(lost)['agent_input'].hex}.json").unlink()
    assert reconcile("2,1", start="2026-03-01").warnings == []
    for more in ({}, {"where": {"input.amount": 1}}):
        (warning,) = reconcile("1,1", "2,1", start="2026-03-01", **more).warnings
        assert "missing for 1 trail outside the filters" in warning


def test_mixed_currencies_must_be_compared(log, values, reconcile):
    log.add(paid(values, "1", "1234"), paid(values, "2", "2.50"))
    with pytest.raises(CapsulelogError, match="“amount” mixes EUR, JPY"):
        reconcile("1,JPY 1234", "2,€ 2.50")
    assert reconcile("1,EUR 1234", "2,€ 2.50").to_report == 0
    for compare in ({"amount": "action_id"}, {"amount": "input.amount", "order": "input.currency"}):
        assert (
            results(reconcile("1,JPY 1234", "2,€ 2.50", compare=compare))[0]
            == "1 differs other_value"
        )


def test_other_books_have_their_own_news(log, values, tmp_path):
    log.add(paid(values, "1", "1"))
    options = COLUMNS | {
        "log_key": log.vkey,
        "values": values,
        "cache": tmp_path / "c",
        "new": True,
    }
    for name, news in (("A", 1), ("B", 1), ("A", 0)):
        (tmp_path / name).write_text("Refunds\n\norder,amount\n")
        answer = capsulelog.reconcile(log.site, tmp_path / name, **options)
        assert answer.to_report == news
        assert "header is on line 3" in answer.warnings[0]


def test_a_trail_outside_the_period_is_not_called_unlogged(log, values, reconcile):
    february = {"timestamp": "2026-02-28T23:00:00Z"}
    log.add(paid(values, "1", "1", **february), paid(values, "2", "1", **february))
    log.add(paid(values, "3", "1", of="write_order"))
    answer = reconcile("1,1", "3,1", effect="refund", start="2026-03-01")
    assert results(answer) == ["1 differs outside_filters", "3 not_logged"]


def test_what_is_not_at_hand_is_unknown(log, values, reconcile):
    log.add(lost := paid(values, "1", "1"), withheld := paid(values, "2", "1"))
    (values / "sha256" / f"{digests_of(lost)['agent_input'].hex}.json").unlink()
    answer = reconcile("1,1", "2,1")
    assert (answer.verdict, answer.code) == ("incomplete", "value_missing")
    assert results(answer) == ["1 not_logged", "2 matched", "- unknown"]
    assert "may belong to a trail that is unknown" in answer.warnings[0]
    by_id = reconcile(f"{lost['action_id']},1", on={"order": "action_id"}, action=lost["action_id"])
    assert (by_id.verdict, by_id.rows[0]["result"]) == ("incomplete", "unknown")
    capsulelog.withhold(log.site, withheld["capsule_id"])
    assert [row["result"] for row in reconcile().rows] == ["unknown"] * 2


def test_an_altered_log_gives_no_rows(log, values, reconcile):
    log.add(paid(values, "1", "1"))
    with log.records() as records:
        records[0]["capsule"]["operator"] = "Other"
    assert ((answer := reconcile("1,1")).verdict, answer.rows) == ("failed", [])


def test_lost_zeros_and_a_column_that_is_no_key_are_named(log, values, reconcile):
    log.add(paid(values, "004417", "1"))
    assert "“4417” and the log has “004417”" in reconcile("4417,1").warnings[0]
    with pytest.raises(CapsulelogError, match="have the key “EUR”"):
        reconcile(*["EUR,1"] * 1001)


def test_a_total_is_skipped_only_if_it_adds_up(log, reconcile, values):
    log.add(paid(values, "1", "1"), paid(values, "2", "2"))
    answer = reconcile("1,1", "2,2", ",3.00")
    assert (answer.to_report, "Line 4" in answer.warnings[0]) == (0, True)
    assert results(reconcile("1,1", "2,2", "Total,4"))[-1] == "Total not_logged"


def test_new_gives_each_difference_once(log, values, reconcile, tmp_path):
    log.add(paid(values, "1", "1"))
    once = {"cache": tmp_path / "c", "new": True}
    assert results(reconcile("1,1", "2,1", **once)) == ["2 not_logged"]
    assert results(reconcile("3,1", "1,1", "2,1", **once)) == ["3 not_logged"]


def test_every_format_and_the_report(log, values, reconcile, tmp_path):
    log.add(paid(values, "1", "1"))

    def written(form, **options):
        reconcile("1,1", "=<b>,2", output=(output := io.BytesIO()), format=form, **options)
        return output.getvalue()

    rows = list(map(json.loads, written("jsonl", report=tmp_path / "r.html").splitlines()))
    assert rows == reconcile("1,1", "=<b>,2").rows
    assert written("csv").splitlines()[2].startswith(b"not_logged,,'=<b>,3,2,")
    (tmp_path / "r.parquet").write_bytes(written("parquet"))
    stored = duckdb.read_parquet(str(tmp_path / "r.parquet")).fetchall()
    assert stored == [tuple(row.values()) for row in rows]

    page = (tmp_path / "r.html").read_text()
    digest = sha256((tmp_path / "books.csv").read_bytes()).hexdigest()
    for part in (digest, "(not_logged)</td><td>1", "=&lt;b&gt;", "1 row needs a look", "Takedowns"):
        assert part in page
    _, *words = shlex.split(unescape(re.findall("<pre>(.*?)</pre>", page)[-1]))
    assert "1 matched, 1 not_logged" in cli(*words, "--exit-code", status=4).stderr
    (tmp_path / "books.csv").write_text("order,amount\n1,1.00\n")
    assert json.loads(cli(*words, "--exit-code", "--json").stdout)["rows"][0]["result"] == "matched"


def read(tmp_path, data, mark=None):
    (tmp_path / "b*.csv").write_bytes(data.encode() if isinstance(data, str) else data)
    with Analysis() as analysis:
        books = Books(tmp_path / "b*.csv", ["order no"], ["amount"], mark, analysis)
        rows = list(books.rows())
    return [(row.keys[0], numbers_in(row.compared[0])[books.marks[0]]) for row in rows]


EXPECTED = [("004417", Decimal("2.5")), ("B 2", Decimal(1234))]


@pytest.mark.parametrize(
    "saved",
    [
        "order no,amount\n004417,2.5\nB 2,1234\n",
        "order no;amount\n;EUR\n004417;\uff12,5\nB 2;1234\nTotal;1.236,50\n",
        '\ufeffOrder_No , Amount\r\n 004417 , "2.50"\n\r\n,\rB 2,"1,234"\r\n',
        "order no,amount\n004417,2.5,\nB 2,1234,\n",
        "sep=;\nAmount\nRefunds, March;;\n\namount;order no;x\n2,50;004417\n1.234;B 2;amount\n",
        'order no\t"a\nb"\tamount\n="004417"\t"x\ny"\t€ 2,50\nB 2\t\t1\u202f234,00 EUR',
        b"order no|amount|name\n004417|$2.50|Ren\xe9\norder no|amount|name\nB 2|1'234|\n",
    ],
)
def test_books_as_people_save_them(tmp_path, saved):
    assert read(tmp_path, saved) == EXPECTED


def test_books_in_parquet(tmp_path):
    rows = "VALUES ('004417', 2.5::DOUBLE), (NULL, NULL), ('B 2', 1234)"
    duckdb.sql(f'FROM ({rows}) t("Order No", amount)').write_parquet(str(tmp_path / "p"))
    assert read(tmp_path, (tmp_path / "p").read_bytes()) == EXPECTED


def test_parquet_keeps_a_row_with_no_key_and_reads_text_as_written(tmp_path):
    rows = "VALUES ('1', '1.234', 1.234), ('2', '2,50', 1), (NULL, NULL, 4800), (NULL, '', NULL)"
    duckdb.sql(f"FROM ({rows}) t(key, text, number)").write_parquet(str(tmp_path / "p"))
    for compared, marks in (([], []), (["text", "number"], [",", "."])):
        with Analysis() as analysis:
            books = Books(tmp_path / "p", ["key"], compared, None, analysis)
            assert [row.keys for row in books.rows()] == [["1"], ["2"], [""]]
        assert books.marks == marks


@pytest.mark.parametrize(
    ("saved", "words"),
    [
        ("order no,amount,note\n1,1234,99,\n2,2.50,\n", "line 2 has more cells.*line 3 has not"),
        ("order no,amount EUR\n9,48\n\norder no,amount\n1,2\n", "line 1 and another on line 4"),
        ("order no;amount\n1;7\n2;1,234\n", "line 3.*may be 1234 or 1.234.*--decimal-mark"),
        ("order no;amount\n1;2,5\n2;2.5\n3;1.234", "line 4.*may be"),
        ("order no,amount\n1,2,50\n", "line 2 has more cells"),
        ('order no,amount\n1,2\n"2,3\n3,4\n', "line 3 is not CSV"),
        ("order no,amount\n1.23457E+11,2\n", "rounded the key"),
        ("Title\norder no,total\n1,2\n", "no column “amount”.*“order no”, “total”"),
        ("order no,amount,amount\n", "2 columns named"),
        (b"order no,amount\n\xe9,1\n", "line 2 is not UTF-8"),
        ("order no,amount".encode("utf-16"), "in UTF-16"),
        (b"PK\x03\x04", "a workbook"),
        (b"PAR1 cut short", r"b\*.csv: "),
        ("", "is empty"),
        pytest.param("x" * 2_000_000, "over 1 MiB", id="long"),
    ],
)
def test_what_is_ambiguous_names_its_cause(tmp_path, saved, words):
    with pytest.raises(CapsulelogError, match=words):
        read(tmp_path, saved)


def test_the_decimal_mark_can_be_given(tmp_path):
    assert [read(tmp_path, "order no;amount\n1;1,234", mark)[0][1] for mark in ".,"] == [
        Decimal(1234),
        Decimal("1.234"),
    ]


@pytest.mark.parametrize(
    ("cell", "value", "same"),
    [
        ("(2.50)", "-2.5", True),
        ("2.50-", "-2.5", True),
        ("\u2212$2.50", "-2.5", True),
        ("2.50", "-2.5", False),
        ("0,125", "0.125", True),
        ("12,34,567.00", 1234567, True),
        (".5", "0.50", True),
        ("1.5E+3", 1500, True),
        ("4417", "004417", False),
        ("004417", "4417", False),
        ("9007199254740993", "9007199254740992", False),
        ("", 0, False),
        ("-", 0, False),
        ("TRUE", True, True),
        ("eur", "EUR", False),
        ("Rene\u0301", "René", True),
        ("2026-03-04", "2026-03-04T09:00:00Z", True),
        ("2026-03-04 08:00", "2026-03-04T09:00:00+01:00", True),
        ("2026-03-05", "2026-03-04T09:00:00Z", False),
    ],
)
def test_when_a_cell_equals_a_value(cell, value, same):
    assert is_same(cell, ".", value) is same


def test_duckdb_fetches_nothing_and_is_an_extra(monkeypatch, tmp_path):
    with Analysis() as analysis:
        for name in ("autoinstall_known_extensions", "autoload_known_extensions"):
            assert list(analysis.select("SELECT current_setting(?)", name)) == [(False,)]
        (tmp_path / "other.csv").write_text("a\n1\n")
        with pytest.raises(CapsulelogError, match="Permission"):
            analysis.run("FROM read_csv(?)", str(tmp_path / "other.csv"))
    monkeypatch.setitem(sys.modules, "duckdb", None)
    with pytest.raises(CapsulelogError, match=r"install capsulelog\[analysis\]"):
        Analysis()
