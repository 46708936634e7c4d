"""Exporting a capsule with its proofs, in forms that other tools read."""

from collections.abc import Container, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from capsuleverify.ask import ask_log
from capsuleverify.capsule.canonical import jcs
from capsuleverify.gather.files import read_evidence, write_evidence
from capsuleverify.gather.live import Gatherer
from capsuleverify.gather.site import Site
from capsuleverify.inputs.pieces import MAX_PIECE_BYTES
from capsuleverify.kernel.capsule import CapsuleFacts
from capsuleverify.kernel.evidence import Evidence, need
from capsuleverify.kernel.question import Question
from capsuleverify.log.entry import parse_statement
from capsuleverify.log.permalink import parse_target
from capsuleverify.log.records import parse_record, without_text
from capsuleverify.problems import Problem
from capsuleverify.scitt.keys import ed25519_pem
from capsuleverify.scitt.receipt import with_receipts
from capsuleverify.text import counted
from capsuleverify.tlog.proof import TlogProof
from capsuleverify.trails.trail import KnownKeys

from ..errors import CapsulelogError, about
from ..intake.inputs import Inputs
from ..keys import read_service_keys
from ..keys.signatures import verify_here
from ..result import Result
from ..system.files import StrPath
from ..system.loop import wait
from .remote import Given, fetching, is_url, trust_from
from .sharing import Disclose, capsules_in_words, joined_in_log, open_sender, why_unknown

_EVIDENCE = "evidence.json"


@dataclass(frozen=True)
class Exported:
    """The names of the files that were written."""

    files: list[str]
    disclosed: list[str]
    """A line for each value in them, and for each capsule that the log does not publish."""
    open_at: str | None = None
    """For a single evidence file, the page that reads it."""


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
    texts: Inputs | None = None,
    values: StrPath | Iterable[StrPath] | None = None,
    disclose: Disclose | None = None,
    other_actions: bool = False,
) -> Result:
    """Verify a capsule, and write its files to a folder, or its evidence alone to `FILE.json`.

    Nothing is written for one that has failed or has no text.
    """
    trust = trust_from(log_key, policy, producer_keys, since, required=True, origin=origin)
    trust = replace(trust, services=read_service_keys(service_keys))
    path = Path(output)
    single = path.suffix.lower() == ".json" and not path.is_dir()
    with about("ID"):
        target = parse_target(str(capsule))
    with (
        open_sender(texts, values, disclose, other_actions=other_actions) as sender,
        fetching(log) as fetch,
    ):
        question = Question(trust, verify_here, texts=sender.ledger)
        report = wait(ask_log(site := Site(fetch), target, question))
        if not ((facts := report.learnt(CapsuleFacts)) and facts.capsule):
            return Result.of(report.adding(Exported([], [])))
        joined = joined_in_log(facts)
        known = KnownKeys(trust.producers, facts.view.producers)
        shown = sender.choose(facts.logged.capsule_id, joined, known)
        evidence, warnings = _leaving_out(facts, shown.capsules, public_too=single)
        evidence = replace(evidence, values=shown.values)
        try:
            evidence = wait(_with_receipts(evidence, facts, site))
        except Problem as problem:
            warnings.append(f"Other services' receipts were left out: {problem}.")

    private = (one for name, one in shown.capsules.items() if not joined[name].published)
    disclosed = [*capsules_in_words(private), *shown.said]
    if len(data := write_evidence(evidence)) > MAX_PIECE_BYTES:
        raise CapsulelogError(
            "with these values the evidence is over 64 MiB, which no reader takes"
        )
    with about(output):
        if single:
            _write_evidence(path, data)
            home = str(log) if is_url(log) else facts.logged.entries[0].statement.issuer
            exported = Exported([str(output)], disclosed, f"{home.rstrip('/')}/verify/")
        else:
            _write(path, files := _files(evidence) | {_EVIDENCE: data})
            exported = Exported(list(files), disclosed)
    return Result.of(report.adding(exported, warnings=[*shown.warnings, *warnings]))


async def _with_receipts(evidence: Evidence, facts: CapsuleFacts, site: Site) -> Evidence:
    """Other services' receipts are passed on unchecked, for readers who have those keys."""
    gatherer = Gatherer(site, facts.view.checkpoint)
    receipts = await gatherer.receipts(facts.entries)
    bridges = {**gatherer.evidence().bridges, **evidence.bridges}
    return replace(evidence, receipts=receipts, bridges=bridges)


def _leaving_out(
    facts: CapsuleFacts, shown: Container[str], *, public_too: bool
) -> tuple[Evidence, list[str]]:
    """Without the texts of capsules that are not `shown`, and with warnings about that."""
    records = dict(facts.evidence.records)
    hidden: set[str] = set()
    kept: set[str] = set()
    for logged in (one.logged for one in (*facts.ancestors, *facts.members)):
        for entry in () if logged.capsule_id in shown else logged.entries:
            if (
                entry.supplied
                or entry.outline is None
                or (public_too and entry.statement.links is not None)
            ):
                hidden.add(logged.capsule_id)
                if entry.line:
                    records[entry.position] = without_text(entry.line)
            else:
                kept.add(logged.capsule_id)
    joined = joined_in_log(facts)
    warnings = why_unknown(joined, [name for name in joined if name in hidden], "the evidence")
    if kept and public_too:
        warnings.append(
            f"The file has the public text of {counted(len(kept), 'capsule')} of other actions, "
            "since entries from before format 3 prove nothing without it."
        )
    return replace(facts.evidence, records=records), warnings


def _write_evidence(path: Path, data: bytes) -> None:
    """Only an earlier evidence file gives way."""
    with suppress(FileNotFoundError):
        try:
            read_evidence(path.read_bytes())
        except Problem:
            raise CapsulelogError(
                f"{path} is there, and no export wrote it; use another name"
            ) from None
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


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
