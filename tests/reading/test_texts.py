"""A reader who is handed a ledger: `verify`, `audit` and `query` with `--texts`."""

import gzip
import io
import json

import pytest

import capsulelog
from support import cli
from support.forger import Forger
from support.logs import Log, bare, capsule, chain, ledger, resealed
from support.private import private_log
from support.trails import step, story


@pytest.fixture
def capsules():
    return [*story("asked", "approved", "confirmed"), *chain(3)]


@pytest.fixture
def log(tmp_path, capsules):
    return private_log(tmp_path, *capsules)


def query(log, **options):
    return capsulelog.query(log.site, log_key=log.vkey, **options)


def edited(one):
    return one | {"operator": "Another Co"}


def passed(result):
    return {check["name"] for check in result.details["checks"] if check["status"] == "passed"}


def test_an_audit_with_no_text_is_verified_and_says_what_it_did_not_see(log, tmp_path):
    result = log.audit(report=tmp_path / "report.html")
    assert result.verdict == "verified"
    assert passed(result).isdisjoint({"id", "class1", "texts"})
    [record] = (check for check in result.details["checks"] if check["name"] == "record")
    assert "text" not in record["title"]
    assert "the text of 6 entries was not seen" in record["detail"]
    assert "no capsule's text was seen" in result.warnings[0]
    counts = result.details["counts"]
    assert (counts["capsules"], counts["withheld"], counts["open"]) == (6, 0, None)


def test_a_whole_ledger_is_verified_and_answers_as_a_public_log_does(log, capsules, tmp_path):
    texts = ledger(tmp_path / "ledger.jsonl", [*capsules[::-1], capsules[0]])
    assert {"id", "class1", "texts"} <= passed(result := log.audit(texts=texts))
    assert result.verdict == "verified"
    (public := Log(tmp_path / "public", url="https://log.example/public")).add(*capsules)
    ours, theirs = query(log, texts=texts), query(public)
    assert ours.verdict == "verified"
    assert [(r.trail, r.state, r.human) for r in ours.trails] == [
        (r.trail, r.state, r.human) for r in theirs.trails
    ]


@pytest.mark.parametrize("layout", ["list", "gzip", "folder", "wrapped"])
def test_any_layout_will_do(log, capsules, tmp_path, layout):
    (folder := tmp_path / "texts").mkdir()
    lines = "".join(json.dumps(one) + "\r\n" for one in capsules).encode()
    files = {
        "list": {"all.json": json.dumps({"ledger": capsules}, indent=1).encode()},
        "gzip": {"ledger.jsonl.1.gz": gzip.compress(b"\xef\xbb\xbf" + lines)},
        "folder": {f"{n}.json": json.dumps(bare(one)).encode() for n, one in enumerate(capsules)},
        "wrapped": {"all.json": json.dumps([{"capsule": one} for one in capsules]).encode()},
    }
    for name, data in files[layout].items():
        (folder / name).write_bytes(data)
    assert log.audit(texts=folder).verdict == "verified"


@pytest.mark.parametrize("private", [True, False])
@pytest.mark.parametrize("place", ["instead", "before", "after"])
def test_an_edited_text_fails_wherever_it_lies(tmp_path, capsules, private, place):
    log = private_log(tmp_path, *capsules) if private else Log(tmp_path)
    if not private:
        log.add(*capsules)
    rows = {
        "instead": [capsules[0], edited(capsules[1]), *capsules[2:]],
        "before": [edited(capsules[1]), *capsules],
        "after": [*capsules, edited(capsules[1])],
    }[place]
    texts = ledger(tmp_path / "ledger.jsonl", rows)
    line = rows.index(edited(capsules[1])) + 1
    for result in (log.audit(texts=texts), query(log, texts=texts), log.verify(2, texts=texts)):
        assert (result.verdict, result.code) == ("failed", "other_text")
        assert f"ledger.jsonl:{line} is not the text" in result.reason
    assert "no capsule's text was seen" not in str(log.audit(texts=edited(capsules[0])).warnings)


def test_what_either_side_lacks_is_named(log, capsules, tmp_path):
    changed = resealed(edited(capsules[5]))
    texts = ledger(tmp_path / "ledger.jsonl", [*capsules[:5], changed])
    for result in (log.audit(texts=texts), query(log, texts=texts, state="confirmed")):
        assert (result.verdict, result.code) == ("incomplete", "no_text")
        found = result.details["texts"]
        assert found["entries_without_text"] == [
            {"capsule_id": capsules[5]["capsule_id"], "entry": 5}
        ]
        assert [one["capsule_id"] for one in found["texts_without_entry"]] == [
            changed["capsule_id"]
        ]
    assert log.audit(texts=[*capsules, changed]).code == "no_entry"
    run = cli("query", log.site, "--log-key", log.vkey, "--texts", texts, status=3)
    assert f"no text: entry 5, {capsules[5]['capsule_id']}" in run.stderr
    assert "ledger.jsonl:6" in run.stderr


def test_a_line_that_cannot_be_read_is_not_passed_over(log, capsules, tmp_path):
    texts = ledger(tmp_path / "ledger.jsonl", capsules)
    texts.write_text(texts.read_text() + '{"capsule_id": "torn\n')
    result = log.audit(texts=texts)
    assert (result.verdict, result.code) == ("incomplete", "unread")
    assert "ledger.jsonl:7" in result.reason
    texts.write_text("")
    with pytest.raises(capsulelog.CapsulelogError, match="no capsule in the texts"):
        log.audit(texts=texts)


def test_with_no_text_nothing_is_told(log):
    answer, result = query(log), log.verify(2)
    assert (
        (answer.verdict, answer.code) == (result.verdict, result.code) == ("incomplete", "no_text")
    )
    assert {row.state for row in answer.trails} == {result.details["trail"]["state"]} == {"unknown"}
    assert "ask the sender for a new link" in result.reason
    assert "withheld" not in result.reason


def test_a_trail_needs_its_own_texts_and_no_others(log, capsules):
    assert log.verify(5, texts=capsules[5]).verdict == "verified"
    assert log.verify(5, texts=capsules[5], full_chain=True).verdict == "verified"
    assert log.verify(capsules[5]["capsule_id"], texts=capsules[4]).code == "no_text"
    result = log.verify(0, texts=capsules[:2])
    assert (result.code, result.details["trail"]["state"]) == ("no_text", "unknown")
    assert log.verify(0, texts=capsules[:3]).details["trail"]["state"] == "confirmed"


def test_a_store_is_its_own_texts(log, capsules, tmp_path):
    assert log.verify(ledger(tmp_path / "all.jsonl", capsules), complete=True).verdict == "verified"
    assert log.verify(ledger(tmp_path / "one.jsonl", capsules[5:])).verdict == "verified"
    assert log.verify(ledger(tmp_path / "cut.jsonl", capsules[:2])).code == "tail_removed"
    assert log.verify([capsules[5]]).verdict == "verified"
    assert log.verify(tmp_path / "all.jsonl", texts=edited(capsules[0])).code == "other_text"


def test_false_links_show_once_there_is_a_text(log, capsules):
    revert = step("reverted", capsules[2])
    Forger(log).capsule(revert, links=lambda _: ())
    assert log.audit().verdict == "verified"
    result = log.audit(texts=[*capsules, revert])
    assert (result.verdict, result.code) == ("failed", "false_links")
    proof = json.dumps(result.details["false_claim"]).encode()
    assert capsulelog.verify(proof, log_key=log.vkey).code == "false_links"


def test_a_readers_text_stands_in_for_one_that_was_taken_down(tmp_path, capsules):
    (log := Log(tmp_path)).add(*capsules)
    capsulelog.withhold(log.site, capsules[1]["capsule_id"], key=log.key, reason="a name")
    assert log.verify(2).code == query(log).code == "withheld"
    assert log.verify(2, texts=capsules[1]).details["trail"]["human"] == "approved"
    assert query(log, texts=capsules).verdict == "verified"


def test_a_cached_query_answers_as_a_fresh_one(log, capsules, tmp_path):
    def ask(texts):
        answer = query(log, texts=texts, cache=tmp_path / "cache")
        return answer.code if answer.code else len(answer.trails)

    assert ask(capsules) == 4
    assert ask([edited(capsules[0]), *capsules[1:]]) == "other_text"
    assert ask([*capsules, edited(capsules[0])]) == "other_text"
    assert ask(capsules[1:]) == ask(None) == "no_text"
    assert ask(capsules) == 4
    later = capsule()
    assert ask([*capsules, later]) == "no_entry"
    log.add(later)
    assert ask([*capsules, later]) == 5


def test_a_query_gives_back_only_the_texts_that_it_was_given(log, capsules, tmp_path):
    for given in (capsules, capsules[3:]):
        output = io.BytesIO()
        query(log, texts=given, cache=tmp_path / "cache", format="ledger", output=output)
        assert list(map(json.loads, output.getvalue().splitlines())) == given


def test_a_cached_query_does_not_read_old_entries_again(tmp_path):
    (log := Log(tmp_path)).add(*(capsules := [capsule() for _ in range(257)]))
    assert query(log, texts=capsules, cache=tmp_path / "cache")
    (log.site / "records" / "000.json").unlink()
    assert query(log, texts=capsules, cache=tmp_path / "cache")


def test_a_query_for_one_capsule_owns_up_to_a_takedown_that_could_affect_it(tmp_path):
    looked = step("sent", of="read_stock")
    ordered = step("sent", looked, "confirms")
    (log := Log(tmp_path)).add(looked, ordered, gone := step("failed", ordered, "confirms"))
    log.add(apart := capsule())
    capsulelog.withhold(log.site, gone["capsule_id"], key=log.key, reason="a name")
    answer = query(log, capsule=looked["capsule_id"])
    assert (answer.code, answer.trails[0].state) == ("withheld", "unknown")
    assert query(log, capsule=apart["capsule_id"]).verdict == "verified"


@pytest.mark.parametrize("then", [{}, {"fields": ["operator"]}, {"texts": capsule()}])
def test_a_cache_forgets_the_texts_that_a_query_is_not_given(tmp_path, then):
    log, cache = private_log(tmp_path, one := capsule("secret-order")), tmp_path / "cache"
    for options, shown in [({"texts": one}, True), (then, False), ({"texts": one}, True)]:
        query(log, cache=cache, output=(output := io.BytesIO()), **options)
        kept = b"".join(file.read_bytes() for file in [cache, *cache.rglob("*")] if file.is_file())
        assert (b"secret-order" in output.getvalue(), b"secret-order" in kept) == (shown, shown)
