"""Runs the public vectors through the core. This file runs as it is in CPython and in the browser.

It imports only what the trimmed runtime has. `run` returns each case's (result, expectation).
"""

import base64
import json

from capsuleverify import strictjson
from capsuleverify.capsule import disclosure
from capsuleverify.capsule.class1 import check_capsule
from capsuleverify.capsule.envelope import BAD_SIGNATURE, EnvelopeError, parse_envelope
from capsuleverify.foreign.receipts import verify_receipt
from capsuleverify.inputs.batch import Batch
from capsuleverify.inputs.checking import check_pieces
from capsuleverify.inputs.pieces import Piece
from capsuleverify.ports import Signature, holds
from capsuleverify.present.results import to_json
from capsuleverify.problems import Missing, Problem
from capsuleverify.scitt.service_keys import parse_service_keys
from capsuleverify.tlog import merkle
from capsuleverify.tlog.checkpoint import check_signed, parse_checkpoint
from capsuleverify.tlog.note import parse_vkey
from capsuleverify.tlog.tree import Tree

COUNTS = {
    "capsule": 36,
    "producer-envelope": 42,
    "disclosure": 6,
    "receipts": 10,
    "rfc6962": 63,
    "tiles": 16,
    "ed25519": 76,
    "old-format": 3,
}


def _cases(files, folder, name):
    paths = sorted(p for p in files if p.startswith(folder) and p.endswith(f"/{name}"))
    return [path.removesuffix(name) for path in paths]


def _brief(findings):
    return [[f["check"], f["code"], f["severity"]] for f in findings]


def _class1(capsule, findings=None):
    result = check_capsule(capsule)
    findings = [f._asdict() for f in (result.findings if findings is None else findings)]
    ok = all(finding["severity"] != "error" for finding in findings)
    return [ok, result.capsule_id, result.derived, _brief(findings)]


def _expected(case):
    return [case["ok"], case["capsule_id_recomputed"], case["derived"], _brief(case["findings"])]


async def _store(data, verify):
    batch = Batch()
    batch.add(await check_pieces([Piece("input", 1, data)], verify))
    return list(batch.as_store())


async def capsules(files, verify):
    for case in _cases(files, "capsule/", "input.json"):
        given = strictjson.loads(files[case + "input.json"])
        expected = json.loads(files[case + "expected.json"])
        if "ledger" in given:
            store = await _store(files[case + "input.json"], verify)
            got = [_class1(c, s.findings) for c, s in zip(given["ledger"], store, strict=True)]
            yield case, got, list(map(_expected, expected["results"]))
        else:
            yield case, _class1(given), _expected(expected)


async def old_format(files, verify):
    for case in _cases(files, "old-format/", "input.json"):
        store = await _store(files[case + "input.json"], verify)
        codes = {c.findings[0].code for c in store if not c.ok}
        yield (
            case,
            [sorted(codes), any(c.ok for c in store)],
            [["unsupported_format_version"], False],
        )


async def envelopes(files, verify):
    for case in _cases(files, "producer-envelope/", "envelope.cose"):
        expected = json.loads(files[case + "expected.json"])
        try:
            capsule_id = files[case + "capsule_id.txt"].decode().strip()
            signature = parse_envelope(files[case + "envelope.cose"], capsule_id).signature
            [valid] = await holds(verify, [signature])
            got = [True, [], signature.key.hex()] if valid else [False, [BAD_SIGNATURE.code], None]
        except EnvelopeError as error:
            got = [False, [error.finding.code], None]
        yield case, got, [expected["ok"], expected["finding_codes"], expected.get("public_key_hex")]


async def disclosures(files, verify):
    for case in _cases(files, "disclosure/", "input.json"):
        given = json.loads(files[case + "input.json"])["envelope"]
        expected = json.loads(files[case + "expected.json"])
        capsule = given.get("capsule")
        revealed = disclosure.from_envelope(given.get("disclosures"))
        found = [{"member": d.member, "code": disclosure.judge(capsule, d)[0]} for d in revealed]
        ok = check_capsule(capsule).ok and all(f["code"] == "disclosure_match" for f in found)
        wanted = [expected["ok"], expected["capsule"]["ok"], expected["disclosure_findings"]]
        yield case, [ok, check_capsule(capsule).ok, found], wanted


async def receipts(files, verify):
    async def root(receipt, entry, pem):
        keys = parse_service_keys(pem.encode())
        report = await verify_receipt(receipt, keys, verify, **entry)
        return to_json(report)["root"] if report.verdict == "verified" else report.verdict

    for case in _cases(files, "receipts/", "receipt.cose"):
        expected = json.loads(files[case + "expected.json"])
        if "leaf_entry_hex" in expected:
            entry, wanted = {"leaf": expected["leaf_entry_hex"]}, expected["root"]
        else:
            entry = {"statement": files[case + "statement.cose"]}
            wanted = expected["reconstructed_root"] if expected["receipt_valid"] else "failed"
        pem = files[case + "log-key.pub"].decode()
        yield case, await root(files[case + "receipt.cose"], entry, pem), wanted

    shared = json.loads(files["receipts/ccf-shared-vector.json"])
    flipped = shared["direction_flip"]
    for name, given, leaf in (
        ("ours", shared["our_receipt"], shared["leaf_entry"]["hex"]),
        ("ccf", shared["ccf_receipt"], shared["ccf_receipt"]["statement_sha256"]),
        ("flipped", flipped["our_receipt"], flipped["leaf_entry"]["hex"]),
    ):
        data = bytes.fromhex(given.get("bytes_hex") or given["receipt_bytes_hex"])
        got = await root(data, {"leaf": leaf}, given["ts_public_key_pem"])
        yield name, len(got), 64


async def proofs(files, verify):
    for path in sorted(p for p in files if p.startswith("tiles/rfc6962/")):
        probe = json.loads(files[path])
        proof = [base64.b64decode(node or "") for node in probe["proof"] or []]
        try:
            if "leafIdx" in probe:
                leaf, root = (base64.b64decode(probe[n] or "") for n in ("leafHash", "root"))
                merkle.check_inclusion(probe["leafIdx"], probe["treeSize"], leaf, proof, root)
            else:
                roots = [base64.b64decode(probe[n] or "") for n in ("root1", "root2")]
                merkle.check_consistency(probe["size1"], probe["size2"], *roots, proof)
            rejected = False
        except Problem:
            rejected = True
        yield path, rejected, probe["wantErr"]


async def tiles(files, verify):
    async def fetch(path, limit):
        if f"tiles/log/{path}" not in files:
            raise Missing(path)
        return files[f"tiles/log/{path}"]

    key = parse_vkey(files["tiles/log/vkey"].decode().strip())
    latest = parse_checkpoint(files["tiles/log/checkpoint"])
    for size in range(16):
        checkpoint = parse_checkpoint(files[f"tiles/log/checkpoint.{size}"])
        await check_signed(checkpoint, key, verify)
        entries = await Tree(fetch, size, checkpoint.root).bundle(0) if size else []
        then = await Tree(fetch, latest.size, latest.root).root_at(size)
        yield size, [checkpoint.size, len(entries), then.hex()], [size, size, checkpoint.root.hex()]


async def ed25519(files, verify):
    cases = json.loads(files["ed25519-edge-cases.json"])
    parts = ("public_key", "message", "signature")
    answers = await holds(verify, [Signature(*(bytes.fromhex(c[p]) for p in parts)) for c in cases])
    for number, (case, answer) in enumerate(zip(cases, answers, strict=True)):
        yield f"{number} {case['case']}", answer, case["accept"]


async def run(packed, verify):
    files = {path: base64.b64decode(data) for path, data in json.loads(packed).items()}
    runners = (capsules, envelopes, disclosures, receipts, proofs, tiles, ed25519, old_format)
    return json.dumps(
        {
            name: [list(case) async for case in runner(files, verify)]
            for name, runner in zip(COUNTS, runners, strict=True)
        }
    )


def pack(corpus):
    files = (path for path in corpus.rglob("*") if path.is_file())
    return json.dumps(
        {p.relative_to(corpus).as_posix(): base64.b64encode(p.read_bytes()).decode() for p in files}
    )


def check(outcome):
    groups = json.loads(outcome)
    assert {name: len(cases) for name, cases in groups.items()} == COUNTS
    wrong = [case for cases in groups.values() for case in cases if case[1] != case[2]]
    assert not wrong, json.dumps(wrong, indent=1)
