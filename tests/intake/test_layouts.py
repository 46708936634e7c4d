"""Every layout gives the same capsules, with the same signers, as a clean ledger."""

import gzip
import json
import subprocess
import sys
from base64 import b64encode, urlsafe_b64encode

import pytest

import capsulelog
from capsulelog.keys.signatures import verify_here
from capsulelog.system.loop import wait
from capsuleverify.inputs import compressed, pieces
from capsuleverify.ports import quiet
from capsuleverify.present import page
from capsuleverify.scitt.keys import ed25519_pem
from capsuleverify.text import b64
from support import COMMAND, cli, cli_json, need, snapshot
from support.logs import PRODUCER, STRANGER, bare, capsule, chain, envelope, ledger, resealed

CAPSULES = chain(3, operator="Müller & 子")
BARE, ENVELOPES = list(map(bare, CAPSULES)), list(map(envelope, CAPSULES))[::-1]
EXPECTED = {one["capsule_id"]: [PRODUCER.public.hex()] for one in CAPSULES}
BOOKKEEPING = [
    *(
        {"kind": kind, "capsule_id": "0" * 64}
        for kind in ("checkpoint_stamp", "disclosure_record", "checkpoint_witness_backfill")
    ),
    {"record_type": "padding", "capsule_id": "1" * 64, "format_version": "4"},
]


def lines(rows, end="\n"):
    return "".join(
        (r if isinstance(r, str) else json.dumps(r, ensure_ascii=False)) + end for r in rows
    )


def apart(spell):
    return {"capsules.jsonl": lines(BARE), "envelopes.txt": lines(map(spell, ENVELOPES))}


LAYOUTS = {
    "ledger": {"ledger.jsonl": lines([BOOKKEEPING[0], *CAPSULES, *BOOKKEEPING])},
    "no final line end": {"ledger.jsonl": lines(CAPSULES)[:-1]},
    "half-written last line": {"ledger.jsonl": lines(CAPSULES) + '{"spec_version": "dra'},
    "windows": {"ledger.txt": "\ufeff\r\n" + lines(CAPSULES, "\r\n\r\n")},
    "children first, and twice": {"ledger.log": lines([*CAPSULES[::-1], BARE[0], CAPSULES[1]])},
    "rotated and gzipped": {
        "ledger.jsonl.2.gz": gzip.compress(lines(CAPSULES[:1]).encode()) + gzip.compress(b"\n"),
        "ledger.log.1.gz": gzip.compress(lines(CAPSULES[1:2]).encode()),
        "last.json.gz": gzip.compress(json.dumps(CAPSULES[2], indent=2).encode()),
        "notes.txt.gz": gzip.compress(b"SECRET"),
    },
    "truncated under its writer": {
        "ledger.jsonl.1": "\0" * 70_000 + lines(CAPSULES[:1]) + "\0" * 9 + lines(CAPSULES[1:2]),
        "ledger.log": "\0" * 100 + lines(CAPSULES[2:]) + "\0" * 100,
    },
    "capsule-cli": {
        "records.jsonl": lines(
            {
                "capsule_id": one["capsule_id"],
                "capsule": b64(json.dumps(one).encode()),
                "producer_envelope": b64(envelope(one)),
                "artifacts": [{"name": "payload", "content": "SECRET"}],
            }
            for one in BARE
        )
    },
    "array": {"all": json.dumps(CAPSULES)},
    "pretty array": {"all.json": "\ufeff" + json.dumps(CAPSULES, indent=2).replace("\n", "\r\n")},
    "pretty stream": {"all.json": lines(json.dumps(one, indent="\t") for one in CAPSULES)},
    "vector": {"input.json": json.dumps({"ledger": CAPSULES}, indent=1)},
    "evidence bundle": {
        "b.json": json.dumps(
            {
                "bundle_kind": "evidence-bundle/v2",
                "records": CAPSULES,
                "disclosures": {"x": "SECRET"},
            }
        ),
    },
    "disclosure envelopes": {
        f"{n}.json": json.dumps({"capsule": one, "disclosures": {"agent_input": "SECRET"}})
        for n, one in enumerate(CAPSULES)
    },
    "envelopes beside each capsule": {
        "ledger.jsonl": lines(
            {"capsule": one, name: b64(envelope(one))}
            for one, name in zip(BARE, ("envelopes", "cose_sign1", "signature"), strict=True)
        ),
        "next.jsonl": '{"spec_version": "draft",',
    },
    "hex envelopes": apart(bytes.hex),
    "upper-case hex envelopes": apart(lambda data: data.hex().upper()),
    "base64 envelopes": apart(b64),
    "base64url envelopes": apart(lambda data: urlsafe_b64encode(data).decode().rstrip("=")),
    "plimsoll": {
        **{f"capsules/{one['capsule_id']}.json": json.dumps(one) for one in BARE},
        "envelopes.jsonl": lines(
            {"capsule_id": c["capsule_id"], "cose_sign1": b64(envelope(c))} for c in BARE
        ),
        "producer.pub": ed25519_pem(PRODUCER.public),
    },
    "cose files under the wrong names": {
        **{f"{n}.json": json.dumps(one, indent=2) for n, one in enumerate(BARE)},
        **{f"{n}.cose": data for n, data in enumerate(ENVELOPES)},
        "key.pem": "-----BEGIN PRIVATE KEY-----\nSECRET",
        "inputs.json": json.dumps({"capsule_id": BARE[0]["capsule_id"], "agent_input": "SECRET"}),
    },
}
# Their capsules are read like any others, but something beside them cannot be checked.
WITH_MORE = {
    "evidence bundle",
    "half-written last line",
    "disclosure envelopes",
    "envelopes beside each capsule",
    "cose files under the wrong names",
}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def signers(capsules):
    return {one["capsule_id"]: one["signers"] for one in capsules if one["ok"]}


@pytest.mark.parametrize("name", LAYOUTS)
def test_check_publish_and_the_page_read_alike(name, log, tmp_path):
    folder = write(tmp_path / "input", LAYOUTS[name])
    result = capsulelog.check(folder)
    assert result.verdict == ("incomplete" if name in WITH_MORE else "verified")
    assert signers(result.details["capsules"]) == EXPECTED

    files = [{"name": n, "data": b64encode(data).decode()} for n, data in snapshot(folder).items()]
    answer = wait(page.answer({"url": "file:///v.html", "files": files}, None, verify_here, quiet))
    assert signers(answer["report"]["capsules"]) == EXPECTED

    published = capsulelog.publish(
        log.site, folder, key=log.key, producer_keys=[PRODUCER.public.hex()]
    )
    assert published.details["added"] == 3
    with log.records() as records:
        assert [record["capsule"] for record in records] == BARE
    assert not [
        n for n, data in snapshot(log.site).items() if b"SECRET" in data and "verif" not in n
    ]
    if "SECRET" in str(LAYOUTS[name]):
        assert any("private" in text or "not logged" in text for text in published.warnings)


def test_standard_input_several_inputs_and_an_envelope_file(tmp_path):
    write(
        tmp_path,
        {"a": json.dumps(BARE[0]), "e": lines(map(bytes.hex, [*ENVELOPES, envelope(capsule())]))},
    )
    done = cli("check", "a", "-", "--envelopes", "e", "--json", cwd=tmp_path, input=lines(BARE[1:]))
    assert signers(json.loads(done.stdout)["capsules"]) == EXPECTED
    assert "e:4: this envelope matches no capsule" in done.stderr


def test_skipped_rows_and_half_written_lines_are_reported(tmp_path):
    write(
        tmp_path, {"l.jsonl": lines([*CAPSULES, *BOOKKEEPING]).encode() + '{"a": "é'.encode()[:-1]}
    )
    result = capsulelog.check(tmp_path / "l.jsonl")
    assert "l.jsonl:8: the last line is only half written" in result.warnings[0]
    assert "skipped 4 rows" in result.warnings[1]


ONE = CAPSULES[0]


@pytest.mark.parametrize(
    ("content", "line", "code"),
    [
        (lines([ONE, '{"spec_version": "dra', CAPSULES[1]]), 2, "not_json"),
        (lines(['{"spec_version": "dra', ONE]), 1, "not_json"),
        (lines(["garbage", ONE]), 1, "not_json"),
        (lines([ONE, '{"spec_version": "dra']), 2, "not_json"),
        (json.dumps(ONE)[:-9], 1, "not_json"),
        ('{\n "a": 1,\n "b": oops\n}', 3, "not_json"),
        (lines([ONE, '{"operator": "a", ' + json.dumps(BARE[1])[1:]])[:-1], 2, "duplicate_member"),
        (lines(["", ONE | {"operator": "edited"}]), 2, "capsule_id_mismatch"),
        (lines([resealed(ONE | {"x": "y" * 262_144})]), 1, "capsule_too_large"),
        (
            lines([ONE | {"signature": ONE["signature"][:-4] + "0000"}]),
            1,
            "envelope_signature_invalid",
        ),
        (lines([ONE | {"signature": CAPSULES[1]["signature"]}]), 1, "envelope_payload_mismatch"),
        (lines([ONE | {"key_id": STRANGER.public.hex()}]), 1, "envelope_kid_invalid"),
        (lines([BARE[0] | {"key_id": ONE["key_id"]}]), 1, "envelope_malformed"),
        (lines([BARE[0], envelope(ONE).hex()[:-4] + "0000"]), 1, "envelope_signature_invalid"),
        (lines([BARE[0], envelope(ONE).hex()[:-4]]), 2, "envelope_malformed"),
        (
            lines([BARE[0], *(envelope(ONE, type(PRODUCER)()).hex() for _ in range(17))]),
            1,
            "too_many_envelopes",
        ),
        (lines([ONE, {"capsule_id": "0" * 64, "capsule": "no base64"}]), 2, "not_json"),
        (lines([{"capsule_id": "", "capsule": "A" * 5_000_000}]), 1, "capsule_too_large"),
        (lines([ONE, CAPSULES[2]]), 2, "chain_parent_missing"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_fault_is_named_with_its_file_and_line(tmp_path, content, line, code):
    result = capsulelog.check(write(tmp_path, {"in.json": content}) / "in.json")
    assert result.verdict == ("incomplete" if code == "not_json" else "failed")
    assert result.reason.startswith(f"{tmp_path}/in.json:{line}: ")
    assert code in result.reason


@pytest.mark.parametrize("torn", ['{"a": 1,', '{"a":', '{"a": [', '"rest": 1}'])
def test_a_torn_first_line_costs_no_other(tmp_path, torn):
    result = capsulelog.check(write(tmp_path, {"l.jsonl": lines([torn, *CAPSULES])}) / "l.jsonl")
    assert signers(result.details["capsules"]) == EXPECTED
    assert "l.jsonl:1: " in result.reason


PACKED = gzip.compress(lines(CAPSULES).encode())


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (PACKED[:-3], "gzip file is only half written"),
        (PACKED[:-8] + bytes(8), "gzip file is damaged"),
        (PACKED + gzip.compress(b" " * 2**20), "inflates to over 100 times"),
    ],
    ids=["cut short", "damaged", "too large"],
)
def test_a_gzip_file_gives_what_it_can_and_is_named(tmp_path, monkeypatch, content, said):
    monkeypatch.setattr(compressed, "ALLOWANCE", 0)
    result = capsulelog.check(write(tmp_path, {"l.jsonl.gz": content}) / "l.jsonl.gz")
    assert (result.verdict, said in result.reason) == ("incomplete", True)
    assert signers(result.details["capsules"]) == EXPECTED


def test_gzip_through_a_pipe():
    done = subprocess.run([*COMMAND, "check", "-", "--json"], input=PACKED, capture_output=True)
    assert signers(json.loads(done.stdout)["capsules"]) == EXPECTED


def test_a_hole_may_be_longer_than_a_line_but_not_endless(tmp_path, monkeypatch):
    monkeypatch.setattr(compressed, "ALLOWANCE", 0)
    monkeypatch.setattr(pieces, "MAX_PIECE_BYTES", 3000)
    path = write(tmp_path, {"l.gz": gzip.compress(bytes(10**6) + lines(CAPSULES).encode())})
    assert signers(capsulelog.check(path / "l.gz").details["capsules"]) == EXPECTED
    monkeypatch.setattr(pieces, "MAX_HOLE_BYTES", 10**5)
    with pytest.raises(capsulelog.CapsulelogError, match=r"l\.gz:1"):
        capsulelog.check(path / "l.gz")


@pytest.mark.parametrize(
    ("name", "sound", "damaged"),
    [("capsule-cli.jsonl", 1, 0), ("rotated", 3, 0), ("nul.jsonl", 2, 0), ("torn.jsonl", 1, 1)],
)
def test_ledgers_with_known_answers(corpus, name, sound, damaged):
    path = corpus.parent / "cases" / "ledgers" / name
    need(path.exists(), "the ledgers in ../shared/cases")
    found = capsulelog.check(path).details["capsules"]
    assert sorted(bool(one["signers"]) for one in found) == [False] * damaged + [True] * sound


def test_an_effects_own_name_is_not_remarked_on(tmp_path):
    effect = {"type": "book_table", "status": "dispatched", "irreversibility_class": "odd"}
    effect["effect_attestation"] = "runtime_claimed"
    path = ledger(tmp_path / "l.jsonl", [capsule(effect=effect)])
    said = cli("check", path).stdout
    assert ("book_table" in said, "odd" in said) == (False, True)
    assert "book_table" in str(cli_json("check", path)["capsules"])


def test_a_line_past_the_limit_is_refused(tmp_path):
    with (tmp_path / "vast").open("wb") as file:
        file.write(b'{"a": "')
        file.truncate(2**32)
    with pytest.raises(capsulelog.CapsulelogError, match="input_too_large"):
        capsulelog.check(tmp_path / "vast")


def test_another_encoding_is_named_and_stops_a_publish(log, tmp_path):
    write(tmp_path, {"a.json": json.dumps(ONE).encode("utf-16"), "b.json": json.dumps(ONE)})
    assert "save the file as UTF-8" in cli("check", tmp_path / "a.json", status=2).stderr
    both = [tmp_path / "a.json", tmp_path / "b.json"]
    assert capsulelog.check(both).verdict == "incomplete"
    assert capsulelog.publish(log.site, both, key=log.key).details["size"] == 0


def test_input_with_no_capsule_is_not_a_success(log, tmp_path):
    write(tmp_path, {"other.json": '{"name": "x"}', "empty.jsonl": ""})
    for name in ("other.json", "empty.jsonl"):
        assert "no capsule" in cli("check", tmp_path / name, status=2).stderr
    cli("publish", log.site, tmp_path / "other.json", "--key", log.key, status=2)
    assert (
        "no capsule" in cli("publish", log.site, tmp_path / "empty.jsonl", "--key", log.key).stderr
    )


def test_check_agrees_with_the_public_vectors_and_explains_old_formats(corpus):
    for case in (corpus / "capsule").iterdir():
        expected = json.loads((case / "expected.json").read_text())
        found = capsulelog.check(case / "input.json").details["capsules"]
        if "signature" not in json.loads((case / "input.json").read_text()):
            assert [c["ok"] for c in found] == [
                e["ok"] for e in expected.get("results", [expected])
            ]
    old = next((corpus / "old-format").glob("*/input.json"))
    assert "Upgrade the producer" in cli("check", old, status=1).stdout


JWK = {"kty": "OKP", "crv": "Ed25519", "x": urlsafe_b64encode(PRODUCER.public).decode().rstrip("=")}


@pytest.mark.parametrize(
    "text",
    [
        PRODUCER.public.hex().upper(),
        ed25519_pem(PRODUCER.public),
        json.dumps(JWK),
        json.dumps({"keys": [{"kty": "RSA"}, JWK]}),
    ],
    ids=["hex", "pem", "jwk", "jwk set"],
)
def test_producer_key_files(tmp_path, text):
    write(tmp_path, {"key": "\ufeff" + text.replace("\n", "\r\n") + "\r\n"})
    held = ledger(tmp_path / "l.jsonl", [capsule(), capsule(by=STRANGER), capsule(by=None)])
    found = capsulelog.check(held, producer_keys=[tmp_path / "key"]).details["capsules"]
    assert [one["ok"] for one in found] == [True, False, False]


EMIT = """
from capsule_emit import seal
who = dict(operator="acme", developer="buyer 1", action="write_order")
order = {"type": "write_order", "status": "dispatched"}
first = seal({"po": 1}, effect=order, agent_output={"ok": True}, **who)
seal({"po": 1}, confirms=first.capsule_id, **who)
seal({"po": 2, "note": None}, salt_digests=True, **who)
"""


def test_a_real_capsule_emit_ledger(log, tmp_path):
    subprocess.run([sys.executable, "-c", EMIT], cwd=tmp_path, check=True)
    store = tmp_path / "capsule-ledger"
    published = cli_json("publish", log.site, store, "--key", log.key)
    assert (published["added"], published["warnings"]) == (3, [])
    assert log.verify(store)
    write(tmp_path, {"plain": '{"po": 1}', "salted": '{"po": 2, "note": null}'})
    assert log.verify(0, disclose={"input": tmp_path / "plain"})
    assert log.verify(2, disclose={"input": tmp_path / "salted"})
    assert not log.verify(2, disclose={"input": tmp_path / "plain"})

    manifest = json.loads((store / "manifest.json").read_text())
    manifest["segments"].insert(0, {"name": "seg-000000.jsonl", "mounted": False})
    (store / "manifest.json").write_text(json.dumps(manifest, indent=2))
    assert "“seg-000000.jsonl” is archived" in str(capsulelog.check(store).warnings)
