"""Whatever a reader gives or asks is checked, or keeps the verdict from `verified`."""

import json
import shutil

import pytest

import capsulelog
from capsuleverify.inputs import layouts
from capsuleverify.inputs.layouts import Broken, Document, interpret
from capsuleverify.inputs.pieces import Piece
from capsuleverify.text import b64
from capsuleverify.tlog.note import COSIGNATURE_V1, ED25519, VerifierKey
from support import bundles, statuses
from support.logs import (
    PRODUCER,
    STRANGER,
    Log,
    another_machine,
    bare,
    capsule,
    envelope,
    ledger,
    signed,
)
from support.services import Notary, statement

V, F, I = "verified", "failed", "incomplete"  # noqa: E741
ONE, TWO = capsule(input="true"), capsule(input="other")
NOTARY, WITNESS = Notary(), VerifierKey("ada", COSIGNATURE_V1, STRANGER.public)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    log = Log(tmp_path_factory.mktemp("ignored"), pages=False)
    log.add(ONE, TWO)
    for entry in (0, 1):
        capsulelog.export(entry, log.home / str(entry), log=log.site, log_key=log.vkey)
    yield log
    shutil.rmtree(log.home)


@pytest.fixture
def out(made, tmp_path):
    return shutil.copytree(made.home / "0", tmp_path / "out")


def text(value):
    return json.dumps(value).encode()


def witnessed(vkey):
    return f"log {vkey}\nwitness ada {WITNESS}\nquorum ada\n"


def test_one_capsule_cannot_pass_for_a_complete_store(made, out):
    assert made.verify(text(ONE))
    assert statuses(made.verify(text(ONE), complete=True))["complete"] == "failed"
    assert made.verify(0, complete=True).verdict == I
    for given in (out, out / "evidence.json", out / "entry.tlog-proof"):
        result = capsulelog.verify(given, log_key=made.vkey, complete=True)
        assert (result.verdict, statuses(result)["complete"]) == (I, "not_checked")


def test_a_service_key_is_asked_of_every_kind_of_evidence(made, out, tmp_path):
    for given, key in (
        (out / "entry.tlog-proof", made.vkey),
        (out / "transparent-statement.cose", made.vkey),
        (text(bundles.whole()), bundles.LOG_KEY),
    ):
        assert capsulelog.verify(given, log_key=key)
        asked = capsulelog.verify(given, log_key=key, service_keys=NOTARY.key_file(tmp_path))
        assert asked.verdict == I


def test_a_statement_answers_no_question_about_a_log(made, tmp_path):
    given, key = statement({394: [NOTARY.receipt(statement())]}), NOTARY.key_file(tmp_path)
    assert capsulelog.verify(given, service_keys=key)
    for asked in (
        {"since": made.site / "checkpoint"},
        {"policy": witnessed(made.vkey)},
        {"complete": True},
        {"full_chain": True},
    ):
        assert capsulelog.verify(given, service_keys=key, **asked).verdict == I, asked


def test_one_services_key_does_not_fail_anothers_statement(tmp_path):
    other = Notary(seed=2)
    (pem := tmp_path / "ours.pem").write_bytes(NOTARY.public())
    given = statement({394: [other.receipt(statement())]})
    assert capsulelog.verify(given, service_keys=pem).verdict == I


def test_a_link_beside_a_log_still_answers_for_itself(made):
    link = bundles.link(bundles.whole())
    vkey = str(VerifierKey("bundle.example", ED25519, bundles.LOG.public))
    for asked in (
        {"log_key": vkey, "since": made.site / "checkpoint"},
        {"policy": witnessed(vkey)},
    ):
        assert capsulelog.verify(link, log=made.site, **asked).verdict == I, asked


def test_check_holds_every_bundle_to_the_producer_keys():
    link = bundles.link(bundles.whole()).encode()
    for signer, verdict in (PRODUCER, V), (STRANGER, F):
        assert capsulelog.check(link, producer_keys=[signer.public.hex()]).verdict == verdict


def test_a_true_disclosure_in_an_export_does_not_answer_for_a_false_one(made, out):
    (out / "evidence.json").unlink()
    (out / "capsule.json").write_bytes(
        text({"capsule": bare(ONE), "disclosures": {"agent_input": "true"}})
    )
    for value, verdict in (b'"true"', V), (b'"false"', F):
        result = capsulelog.verify(out, log_key=made.vkey, disclose={"input": value})
        assert result.verdict == verdict


def test_the_capsule_in_a_disclosure_envelope_is_read(made):
    for beside, verdict in (ONE, V), (bare(ONE), V), (ONE | {"operator": "B"}, I), (7, I):
        given = text({"capsule": beside, "disclosures": {"agent_input": "true"}})
        assert made.verify(0, disclose={"envelope": given}).verdict == verdict


def test_a_disclosed_value_does_not_fail_the_other_capsules_given(made):
    both = [made.home / name / "evidence.json" for name in "01"]
    result = capsulelog.verify(both, log_key=made.vkey, disclose={"input": b'"true"'})
    assert (result.verdict, "one capsule" in result.reason) == (I, True)


def test_a_false_label_is_named(made):
    label = {"capsule_id": TWO["capsule_id"]}
    assert made.verify(text({"capsule": ONE, "capsule_id": ONE["capsule_id"]}))
    assert made.verify(text({"capsule": ONE} | label)).verdict == I
    assert made.verify([ONE, {"cose_sign1": b64(envelope(ONE))} | label]).verdict == I


def test_a_file_of_an_export_cannot_be_excused_as_another_services(made, out):
    forged = (out / "receipt.cose").read_bytes()[:-4] + bytes(4)
    (out / "receipt.cose").write_bytes(forged)
    value = json.loads((out / "evidence.json").read_bytes())
    for listed in ([{"key": "", "statement": b64(forged), "bridge": None}], "junk"):
        (out / "evidence.json").write_bytes(text(value | {"registrations": listed}))
        assert capsulelog.verify(out, log_key=made.vkey).verdict == F


def test_one_archive_does_not_stand_for_two_of_the_same_name(tmp_path):
    manifest = {"active_segment": "b.jsonl", "segments": [{"name": "a.jsonl", "mounted": False}]}
    given = [text(manifest), text(manifest), ledger(tmp_path / "a.jsonl", [ONE])]
    assert capsulelog.check(given[1:])
    assert capsulelog.check(given).verdict == I
    (tmp_path / "other").mkdir()
    assert capsulelog.check([*given, ledger(tmp_path / "other/a.jsonl", [TWO])])


def test_a_letter_beside_a_ledger_contradicts_nothing(made):
    assert made.verify([ONE, TWO, b"Dear auditor.\nAll is well.\n"]).verdict == I


@pytest.fixture
def forked(log, tmp_path):
    """Exports of one capsule from two histories, `a` and `b`, and from the longer `c` after `b`."""
    log.add(capsule())
    twin = log.copy("twin")
    for name, site in ("a", log), ("b", twin), ("c", twin):
        with another_machine():
            site.add(capsule())
        capsulelog.export(0, tmp_path / name, log=site.site, log_key=log.vkey)
    return twin


def test_files_from_two_histories_fail_together(forked, tmp_path):
    both = [tmp_path / name / "evidence.json" for name in "ab"]
    result = capsulelog.verify(both, log_key=forked.vkey)
    assert (result.verdict, "two histories" in result.reason) == (F, True)
    assert capsulelog.verify(both).verdict == I, "anyone can fork a key of their own"

    shutil.copy(tmp_path / "c/entry.tlog-proof", tmp_path / "a")
    assert "two histories" in forked.verify(tmp_path / "a").reason


def test_a_cache_forgets_a_voucher_that_no_longer_covers_the_capsule(log, tmp_path):
    ours, theirs = PRODUCER.public.hex(), STRANGER.public.hex()
    for key in (ours, theirs):
        capsulelog.add_producer(log.site, key, key=log.key)
    log.add(ONE, signed(ONE, STRANGER))
    capsulelog.retire_producer(log.site, ours, compromised=True, key=log.key)
    log.add(*(capsule(by=STRANGER) for _ in range(256)))
    assert capsulelog.query(log.site, log_key=log.vkey, cache=tmp_path / "cache")
    capsulelog.add_producer(log.site, theirs, agents=["another"], key=log.key)
    for cache in (None, tmp_path / "cache"):
        assert capsulelog.query(log.site, log_key=log.vkey, cache=cache).verdict == I


def test_bundles_inside_bundles_are_not_unpacked():
    value = {"bundle_kind": "evidence-bundle/v2", "records": [ONE]}
    for _ in range(3):
        value = value | {"records": [value]}
    rows = list(interpret(Piece("nested", 1, text(value))))
    assert sum(isinstance(row, Document) for row in rows) == 1


@pytest.mark.parametrize(("wide", "fits"), [("é", True), ("語", False), ("😀", False)])
@pytest.mark.parametrize("escaped", [True, False])
def test_one_wide_character_counts_for_the_whole_document(wide, fits, escaped, monkeypatch):
    data = json.dumps(capsule(note=wide), ensure_ascii=escaped).encode()
    monkeypatch.setattr(layouts, "MAX_TEXT_BYTES", len(data) * (3 if wide == "😀" else 1))
    [row] = interpret(Piece("wide", 1, data))
    assert isinstance(row, Broken) != fits
