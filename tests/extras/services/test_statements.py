"""Transparent statements and receipts get one verdict from the command line and from the page."""

import cbor2
import pytest

import capsulelog
from capsulelog.keys.signatures import verify_here
from capsulelog.system.loop import wait
from capsuleverify.ports import quiet
from capsuleverify.present.page import answer
from capsuleverify.text import b64
from support import cli, cli_json
from support.services import CCF, MMR, Notary, digest, statement

OURS, OTHER = Notary(), Notary("ES384", b"key-2")
BARE = statement()
GOOD, FOREIGN = OURS.receipt(digest(BARE), CCF), OTHER.receipt(BARE)
WRONG = OURS.receipt(digest(b"another"), CCF)
V, F, I = "verified", "failed", "incomplete"  # noqa: E741

STATEMENTS = {
    "one receipt": (statement({394: [GOOD]}), V, ""),
    "untagged": (statement({394: [GOOD]})[1:], V, ""),
    "inline": (statement({394: [cbor2.loads(GOOD)]}), V, ""),
    "two trees": (statement({"receipts": [GOOD, OURS.receipt(digest(BARE), MMR)]}), V, ""),
    "another service's too": (statement({394: [GOOD, FOREIGN]}), I, "receipt 2"),
    "one bad among good": (statement({394: [GOOD, WRONG]}), F, "receipt 2"),
    "altered": (statement({394: [GOOD]}, subject="gadget"), F, "does not hold"),
    "unknown tree": (statement({394: [OURS.receipt(BARE, header={395: 9})]}), I, "tree, 9"),
    "unknown algorithm": (statement({394: [OURS.receipt(BARE, header={1: -37})]}), I, "-37"),
    "unknown format": (statement({394: [b"\x82\x40\x80"]}), I, "RFC 9942"),
    "no receipt": (statement({394: []}), I, "no receipt"),
    "too many": (statement({394: [GOOD] * 17}), I, "limit of 16"),
    "uncovered header": (statement({394: [GOOD], "note": 1}), I, "“note”"),
    "payload alone": (statement({394: [OURS.receipt(digest(b"an artefact"))]}), I, "header"),
}


def ask(**request):
    request = {"url": "file:///verifier.html"} | request
    return wait(answer(request, None, verify_here, quiet))


@pytest.fixture
def files(tmp_path):
    def write(**contents):
        for name, data in contents.items():
            (tmp_path / name).write_bytes(data)
        return [tmp_path / name for name in contents]

    return write


@pytest.mark.parametrize(("data", "verdict", "named"), STATEMENTS.values(), ids=STATEMENTS)
def test_a_transparent_statement_alone_is_enough(files, tmp_path, data, verdict, named):
    [path], key = files(given=data), OURS.key_file(tmp_path)
    dropped = [{"name": "given", "data": b64(data)}]
    for report in (
        capsulelog.verify(path, service_keys=[key]).to_json(),
        capsulelog.verify_receipt(path, service_key=key).to_json(),
        ask(files=dropped, memory={"services": key.read_text()})["report"],
        ask(files=dropped, pasted=key.read_text())["report"],
    ):
        assert (report["verdict"], named in report["reason"]) == (verdict, True), report["reason"]
        assert ("statement" in report) == (verdict == V)
    assert capsulelog.verify(path).verdict == I


def test_the_command_reports_each_receipt(files, tmp_path):
    [path] = files(given=statement({394: [GOOD, FOREIGN]}))
    keys = ["--service-key", OURS.key_file(tmp_path), "--service-key", OTHER.key_file(tmp_path)]
    result = cli_json("verify", path, *keys)
    assert [one["proven"]["structure"] for one in result["receipts"]] == ["CCF", "RFC 9162"]
    assert "own signature was not checked" in result["warnings"][0]
    shown = cli("verify", path, *keys[:2], status=3).stdout
    assert "Receipt 1" in shown
    assert "“key-2”" in shown


@pytest.mark.parametrize(
    ("beside", "verdict"),
    [(BARE, V), (statement({394: [GOOD]}), V), (statement(subject="gadget"), F), (b"text", I)],
    ids=range(4),
)
def test_a_transparent_statement_given_as_the_receipt(files, tmp_path, beside, verdict):
    receipt, given = files(receipt=statement({394: [GOOD]}), beside=beside)
    result = capsulelog.verify_receipt(
        receipt, service_key=OURS.key_file(tmp_path), statement=given
    )
    assert result.verdict == verdict


def test_a_leaf_does_not_vouch_for_the_statement_around_its_receipt(files, tmp_path):
    leaf, key = digest(b"an event"), OURS.key_file(tmp_path)
    receipt = OURS.receipt(leaf, MMR)
    paths = files(alone=receipt, within=statement({"receipts": [receipt]}))
    results = [capsulelog.verify_receipt(path, service_key=key, leaf=leaf.hex()) for path in paths]
    assert [result.verdict for result in results] == [V, I]


def dropping(*contents, **request):
    return ask(files=[{"name": "given", "data": b64(data)} for data in contents], **request)


def test_the_page_puts_a_receipt_together_from_its_parts():
    leaf, key = digest(BARE).hex(), OURS.public()
    assert dropping(GOOD, key, leaf=leaf)["report"]["verdict"] == V
    assert dropping(key, BARE, GOOD)["report"]["verdict"] == V
    assert dropping(GOOD, key)["needs"]["want"] == "statement"
    assert dropping(GOOD, BARE)["needs"]["want"] == "service_key"
    # A key that was saved for another service's receipts says nothing against this one.
    saved = {"services": Notary(seed=9).public().decode()}
    assert dropping(GOOD, BARE, memory=saved)["needs"]["want"] == "service_key"


@pytest.mark.parametrize(
    ("parts", "leaf"),
    [
        ((GOOD, b""), digest(BARE).hex()),
        ((GOOD, b"unread"), digest(BARE).hex()),
        ((GOOD, b""), None),
        ((b"%PDF-1.7",), "00"),
    ],
    ids=range(4),
)
def test_a_receipt_with_a_part_that_cannot_be_used_gets_no_verdict(parts, leaf):
    assert list(dropping(*parts, OURS.public(), leaf=leaf)) == ["error"]


def test_a_receipt_alone_says_what_it_lacks(files, tmp_path):
    [path] = files(given=GOOD)
    assert "statement" in capsulelog.verify(path, service_keys=[OURS.key_file(tmp_path)]).reason
