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
from support import bundles
from support.logs import (
    PRODUCER,
    STRANGER,
    Log,
    another_machine,
    bare,
    capsule,
    envelope,
    ledger,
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
