"""Exporting a capsule with its proofs, in forms that other tools read."""

import json
from pathlib import Path
from typing import Any

from capsuleverify.capsule.canonical import jcs
from capsuleverify.log.permalink import parse_target
from capsuleverify.log.records import parse_record
from capsuleverify.log.site import Site
from capsuleverify.scitt.keys import ed25519_pem
from capsuleverify.scitt.receipt import with_receipts
from capsuleverify.text import unb64
from capsuleverify.tlog.note import parse_vkey
from capsuleverify.tlog.proof import TlogProof
from capsuleverify.verify.capsule import verify_capsule
from capsuleverify.verify.evidence import read_checkpoint, read_hashes

from ..errors import about
from ..files import StrPath
from ..loop import wait
from ..result import Result
from ..signatures import verify_here
from .remote import fetching, trust_from


def export(
    capsule: str | int,
    output: StrPath,
    *,
    log: StrPath,
    log_key: str | None = None,
    policy: StrPath | None = None,
) -> Result:
    """Verify a capsule and write its files to a folder. A failed or withheld one has none."""
    trust = trust_from(log_key, policy, required=True)
    with about("ID"):
        target = parse_target(str(capsule))
    with fetching(log) as fetch:
        report = wait(verify_capsule(Site(fetch), target, trust, verify_here))
    files = {}
    if report.evidence and report.facts["capsule"]:
        files = _files(report.evidence, report.facts)
        with about(output):
            Path(output).mkdir(parents=True, exist_ok=True)
            for stale in Path(output).glob("envelope-[0-9]*.cose"):
                stale.unlink()
            for name, data in files.items():
                (Path(output) / name).write_bytes(data)
    report.facts["files"] = list(files)
    return Result.of(report)


def _files(evidence: dict[str, Any], facts: dict[str, Any]) -> dict[str, bytes]:
    own = [e for e in evidence["entries"] if e["index"] in facts["entries"] and e["record"]]
    first, records = own[0], [parse_record(entry["record"]) for entry in own]
    statement, receipt = unb64(first["statement"]), records[0].receipt
    checkpoint = read_checkpoint(evidence["checkpoint"])
    proof = TlogProof(first["index"], read_hashes(first["inclusion"]), checkpoint)
    envelopes = [envelope for record in records for envelope in record.envelopes]
    return {
        "capsule.json": jcs(facts["capsule"]) + b"\n",
        **{f"envelope-{n}.cose": envelope for n, envelope in enumerate(envelopes)},
        "statement.cose": statement,
        "receipt.cose": receipt,
        "transparent-statement.cose": with_receipts(statement, [receipt]),
        "entry.tlog-proof": str(proof).encode(),
        "log-key.pem": ed25519_pem(parse_vkey(evidence["vkey"]).public).encode(),
        "evidence.json": json.dumps(evidence, indent=1).encode() + b"\n",
    }
