"""Exporting a capsule with its proofs, in forms that other tools read."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from capsuleverify.ask import ask_log
from capsuleverify.capsule.canonical import jcs
from capsuleverify.gather.files import read_evidence, write_evidence
from capsuleverify.gather.live import Gatherer
from capsuleverify.gather.site import Site
from capsuleverify.kernel.capsule import CapsuleFacts
from capsuleverify.kernel.evidence import Evidence, need
from capsuleverify.kernel.question import Question
from capsuleverify.log.entry import parse_statement
from capsuleverify.log.permalink import parse_target
from capsuleverify.log.records import parse_record
from capsuleverify.problems import Problem
from capsuleverify.scitt.keys import ed25519_pem
from capsuleverify.scitt.receipt import with_receipts
from capsuleverify.tlog.proof import TlogProof

from ..errors import CapsulelogError, about
from ..keys import read_service_keys
from ..keys.signatures import verify_here
from ..result import Result
from ..system.files import StrPath
from ..system.loop import wait
from .remote import Given, fetching, trust_from

_EVIDENCE = "evidence.json"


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
    origin: str | None = None,
    producer_keys: Iterable[StrPath] = (),
    service_keys: StrPath | Iterable[StrPath] = (),
    since: Given | None = None,
) -> Result:
    """Verify a capsule and write its files to a folder. A failed or withheld one has none."""
    trust = trust_from(log_key, policy, producer_keys, since, required=True, origin=origin)
    question = Question(replace(trust, services=read_service_keys(service_keys)), verify_here)
    with about("ID"):
        target = parse_target(str(capsule))
    files, warnings = dict[str, bytes](), []
    with fetching(log) as fetch:
        report = wait(ask_log(site := Site(fetch), target, question))
        if (facts := report.learnt(CapsuleFacts)) and facts.capsule:
            evidence = facts.evidence
            try:
                evidence = wait(_with_receipts(facts, site))
            except Problem as problem:
                warnings.append(f"Other services' receipts were left out: {problem}.")
            files = _files(evidence) | {_EVIDENCE: write_evidence(evidence)}
    if files:
        with about(output):
            _write(Path(output), files)
    return Result.of(report.adding(Exported(list(files)), warnings=warnings))


async def _with_receipts(facts: CapsuleFacts, site: Site) -> Evidence:
    """Other services' receipts are passed on unchecked, for readers who have those keys."""
    gatherer = Gatherer(site, facts.view.checkpoint)
    receipts = await gatherer.receipts(facts.entries)
    bridges = {**gatherer.evidence().bridges, **facts.evidence.bridges}
    return replace(facts.evidence, receipts=receipts, bridges=bridges)


def _files(evidence: Evidence) -> dict[str, bytes]:
    """The files that stand beside the evidence, and follow from it."""
    own = []
    for position, line in sorted(evidence.records.items()):
        entry = need(evidence.entries[position], "an entry")
        statement = parse_statement(entry.data)
        if statement and statement.capsule_id == evidence.subject and isinstance(line, bytes):
            own.append((position, entry, statement, parse_record(line)))
    position, (data, path), statement, first = need(next(iter(own), None), "its capsule")
    records = [record for *_, record in own]
    envelopes = [envelope for record in records for envelope in record.envelopes]
    proof = TlogProof(position, path, need(evidence.checkpoint, "its checkpoint"))
    receipts = need(evidence.receipts, "its receipts")
    return {
        "capsule.json": jcs(next(filter(None, (one.capsule for one in records)), None)) + b"\n",
        **{f"envelope-{n}.cose": envelope for n, envelope in enumerate(envelopes)},
        "statement.cose": data,
        "receipt.cose": first.receipt,
        "transparent-statement.cose": with_receipts(data, [first.receipt]),
        **{f"service-statement-{n}.cose": one.statement for n, one in enumerate(receipts)},
        "entry.tlog-proof": proof.carrying(data).encode(),
        "log-key.pem": ed25519_pem(statement.signature.key).encode(),
    }


def _write(folder: Path, files: dict[str, bytes]) -> None:
    """An earlier export gives way, file by file, as far as its own evidence vouches for it."""
    earlier: dict[str, bytes] = {}
    with suppress(FileNotFoundError, Problem):
        data = (folder / _EVIDENCE).read_bytes()
        if isinstance(evidence := read_evidence(data), Evidence):
            earlier = _files(evidence) | {_EVIDENCE: data}
    present = {n: (folder / n).read_bytes() for n in files | earlier if (folder / n).exists()}
    ours = {name for name, data in present.items() if data in (earlier.get(name), files.get(name))}
    if others := sorted(present.keys() & files.keys() - ours):
        raise CapsulelogError(
            f"{folder} already has {', '.join(others)}, which no export wrote; use another folder"
        )
    folder.mkdir(parents=True, exist_ok=True)
    for name in ours - files.keys():
        (folder / name).unlink()
    for name, data in files.items():  # The evidence is last, so a second try knows every file.
        (folder / name).write_bytes(data)
