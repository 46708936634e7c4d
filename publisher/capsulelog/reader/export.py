"""Exporting a capsule with its proofs, in forms that other tools read."""

from dataclasses import dataclass
from pathlib import Path

from capsuleverify.capsule.canonical import jcs
from capsuleverify.log.permalink import parse_target
from capsuleverify.log.records import parse_record
from capsuleverify.log.site import Site
from capsuleverify.problems import Problem
from capsuleverify.scitt.keys import ed25519_pem
from capsuleverify.scitt.receipt import with_receipts
from capsuleverify.strictjson import JsonObject
from capsuleverify.tlog.proof import TlogProof
from capsuleverify.verify.capsule import CapsuleFacts, verify_capsule
from capsuleverify.verify.evidence import Kept, write_evidence
from capsuleverify.verify.question import Question
from capsuleverify.verify.report import Report

from ..errors import about
from ..keys.signatures import verify_here
from ..result import Result
from ..system.files import StrPath
from ..system.loop import wait
from .remote import Given, fetching, trust_from


@dataclass(frozen=True)
class Exported:
    """The names of the files that were written."""

    files: list[str]


def export(
    capsule: str | int,
    output: StrPath,
    *,
    log: StrPath,
    log_key: StrPath | None = None,
    policy: Given | None = None,
) -> Result:
    """Verify a capsule and write its files to a folder. A failed or withheld one has none."""
    question = Question(trust_from(log_key, policy, required=True), verify_here)
    with about("ID"):
        target = parse_target(str(capsule))
    files = {}
    with fetching(log) as fetch:
        report = wait(verify_capsule(site := Site(fetch), target, question))
        if (facts := report.learnt(CapsuleFacts)) and facts.capsule:
            files = _files(facts.capsule, _with_registrations(facts, site, report))
    if files:
        with about(output):
            Path(output).mkdir(parents=True, exist_ok=True)
            for numbered in ("envelope", "service-statement"):
                for stale in Path(output).glob(f"{numbered}-[0-9]*.cose"):
                    stale.unlink()
            for name, data in files.items():
                (Path(output) / name).write_bytes(data)
    report.learn(Exported(list(files)))
    return Result.of(report)


def _with_registrations(facts: CapsuleFacts, site: Site, report: Report) -> Kept:
    """Other services' receipts are passed on unchecked, for readers who have those keys."""
    try:
        found = wait(site.registrations(facts.entries))
    except Problem as problem:
        report.warn(f"Other services' receipts were left out: {problem}.")
        return facts.evidence
    return facts.evidence._replace(registrations=found)


def _files(capsule: JsonObject, kept: Kept) -> dict[str, bytes]:
    subject = kept.capsules[0]
    first = next(entry for entry in subject.entries if entry.line)
    records = [parse_record(entry.line) for entry in subject.entries if entry.line]
    proof = TlogProof(first.position, subject.inclusion_proofs[first.position], kept.checkpoint)
    envelopes = [envelope for record in records for envelope in record.envelopes]
    return {
        "capsule.json": jcs(capsule) + b"\n",
        **{f"envelope-{n}.cose": envelope for n, envelope in enumerate(envelopes)},
        "statement.cose": first.data,
        "receipt.cose": records[0].receipt,
        "transparent-statement.cose": with_receipts(first.data, [records[0].receipt]),
        **{
            f"service-statement-{n}.cose": one.statement for n, one in enumerate(kept.registrations)
        },
        "entry.tlog-proof": proof.carrying(first.data).encode(),
        "log-key.pem": ed25519_pem(first.statement.signature.key).encode(),
        "evidence.json": write_evidence(kept),
    }
