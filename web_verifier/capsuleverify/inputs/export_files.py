"""Reading back what `export` wrote: a whole folder, or any of its files.

The evidence file, or else the live log, gives the verdict on the capsule. `verify.exported` then
holds each of the other files to it.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from hashlib import sha256

from .. import strictjson
from ..capsule.candidate import Candidate
from ..problems import Malformed, Unproven
from ..text import counted
from ..tlog.checkpoint import origin_of
from ..tlog.note import ED25519, VerifierKey
from ..tlog.proof import TlogProof, extra_of, parse_tlog_proof
from ..verify.capsule import NO_STORE, CapsuleFacts, verify_capsule
from ..verify.disclosures import check_disclosures
from ..verify.evidence import Kept, read_registrations
from ..verify.exported import Pieces, Registered, Registration, registration_in
from ..verify.histories import RETIRED, seen_to_retire
from ..verify.question import Question
from ..verify.report import Report
from ..verify.supplied import check_supplied
from .evidence_file import verify_evidence
from .layouts import EXPORTED, Document

MAX_FILES = 256
_FROM_A_SERVICE = re.compile(r"service-statement-[0-9]+\.cose\Z")
"""Only a file so named may go unchecked, so that the evidence cannot excuse a false receipt."""

CopyOf = Callable[[str], Candidate | None]
"""Gives the reader's own copy of a capsule, with the envelopes that came beside it."""

_NO_KEY = (
    "the only key at hand is the one that the files name, and a forger would name their own; get "
    "the log's key from its operator by another route, and supply it"
)


@dataclass
class Export:
    """The files of one folder that a log made."""

    evidence: Document | None = None
    pieces: list[Document] = field(default_factory=list)

    @property
    def where(self) -> str:
        """The name under which the files are reported together."""
        return (self.evidence or self.pieces[0]).where

    @property
    def entry(self) -> Registration | None:
        """The entry that the files give, whatever their order. A statement comes before a proof."""
        ordered = sorted(self.pieces)
        given = (extra_of(one.data) if one.kind == "tlog-proof" else one.data for one in ordered)
        return next(filter(None, map(registration_in, filter(None, given))), None)

    @property
    def proof(self) -> TlogProof | None:
        """The first proof that can be read."""
        for one in self.pieces:
            with suppress(Malformed):
                return parse_tlog_proof(one.data)
        return None

    @property
    def origin(self) -> str:
        """The name that the files give their log."""
        if proof := self.proof:
            return proof.checkpoint.origin
        return origin_of(entry.statement.issuer) if (entry := self.entry) else ""


def exports_among(documents: Sequence[Document]) -> Iterator[Export]:
    """Files in one folder are of one export, if any of them is known to be from a log of ours."""
    folders: dict[str, Export] = {}
    for one in documents:
        export = folders.setdefault(one.where.replace("\\", "/").rpartition("/")[0], Export())
        if one.kind in EXPORTED and one.data and len(export.pieces) < MAX_FILES:
            export.pieces.append(one)
        elif one.kind == "capsulelog":
            export.evidence = export.evidence or one
    for export in folders.values():
        if export.pieces and (export.evidence or export.origin):
            yield export


async def verify_exports(
    documents: Sequence[Document], copy_of: CopyOf, question: Question
) -> tuple[list[tuple[str, Report]], list[Document]]:
    """A report on each export among the documents, and the documents that are part of none."""
    trust, reports, used = question.trust, [], set[Document | None]()
    for export in exports_among(documents):
        # A reader who brings only a service's key is asking about that service's receipts.
        if export.evidence or export.proof or trust.policy or trust.bare_keys or not trust.services:
            reports.append((export.where, await _verify(export, copy_of, question)))
            used |= {export.evidence, *export.pieces}
    return reports, [one for one in documents if one not in used]


async def _verify(export: Export, copy_of: CopyOf, question: Question) -> Report:
    entry, proof, report, given = export.entry, export.proof, None, question.disclosures
    if entry and (copy := copy_of(entry.statement.capsule_id)):
        question = replace(question, disclosures=[*given, *copy.disclosures])
    with suppress(Malformed):
        question = replace(question, trust=question.trust.naming(export.origin))
    target = entry.statement.capsule_id if entry else proof and proof.position
    if export.evidence:
        report = await verify_evidence(export.evidence.data, question)
    elif question.site and target is not None:
        report = await verify_capsule(question.site, target, question)

    kept = None
    if report is None:
        report, keys = _unaided(entry, export.origin, question)
    elif facts := report.learnt(CapsuleFacts):
        kept, keys = facts.evidence, [facts.evidence.key]
        logged = [one.data for one in kept.capsules[0].entries]
        entry = entry if entry and entry.data in logged else registration_in(logged[0])
    else:
        report.owe("exported")
        return report

    pieces, aside = Pieces(entry, keys, kept, question, report), _registered(export)
    for one in sorted(export.pieces, key=lambda one: one.kind != "tlog-proof"):
        with report.checking("exported", one.where):
            if one.kind == "tlog-proof":
                await pieces.proof(_read_proof(one.data), extra_of(one.data))
            elif one.kind == "key":
                pieces.key(one.data)
            elif not (one.data in aside and _FROM_A_SERVICE.search(one.where)):
                await pieces.message(one.data)
            elif not (kept and any(one.data == held.statement for held in kept.registrations)):
                report.warn(f"{one.where} is another service's receipt. Give its key to check it.")
    if entry and (copy := copy_of(entry.statement.capsule_id)):
        _check_copy(copy, entry, kept, report)
        if kept is None and copy.text:
            check_disclosures(json.loads(copy.text), given, report)
    report.ran("exported", counted(len(export.pieces), "file"))

    if kept is None and entry and pieces.included:
        report.ran("inclusion", f"the capsule with the id {entry.statement.capsule_id}")
    elif kept is None:
        report.problem("inclusion", Unproven("no receipt or proof shows that the entry was logged"))
    if kept is None and entry and not pieces.current:
        signers = (key for key in keys if key.public == entry.statement.signature.key)
        if any(seen_to_retire(key, question.trust) for key in signers):
            report.problem("history", Unproven(RETIRED))
    if kept is None and entry and report.verdict == "verified":
        statement = entry.statement
        report.learn(Registered(statement.capsule_id, statement.time, statement.issuer))
    _name_unanswered(report)
    return report


def _unaided(
    entry: Registration | None, origin: str, question: Question
) -> tuple[Report, list[VerifierKey]]:
    """A report that owes all that the reader asked, and the keys to check the files under."""
    trust, report = question.trust, Report("key", "exported", "inclusion")
    keys = [log.key for log in trust.policy.logs] if trust.policy else []
    if trust.policy:
        report.ran("key", trust.given_by)
    else:
        report.problem("key", Unproven(_NO_KEY))
        with suppress(Malformed):
            keys = [VerifierKey(origin, ED25519, entry.statement.signature.key)] if entry else []
    for name, asked in {
        "witnesses": trust.policy and not trust.policy.is_met(()),
        "history": any(map(trust.earlier, keys)),
        "service": trust.services,
        "producer": trust.producers,
        "disclosure": question.disclosures,
        "chain": question.full_chain,
    }.items():
        if asked:
            report.owe(name)
    if question.complete:
        report.problem("complete", Unproven(NO_STORE))
    return report, keys


def _name_unanswered(report: Report) -> None:
    for check in report.checks.values():
        if not (check.ran or check.problems):
            report.problem(check.name, Unproven("that needs the evidence file, or the log"))


def _read_proof(data: bytes) -> TlogProof:
    try:
        return parse_tlog_proof(data)
    except Malformed as error:
        raise Unproven(f"it cannot be read: {error}") from None


def _registered(export: Export) -> set[bytes]:
    """Other services' statements, which the evidence holds too and has answered for."""
    with suppress(Malformed, Unproven):
        if export.evidence:
            value = strictjson.loads(export.evidence.data, strictjson.WRAPPED_DEPTH)
            return {one.statement for one in read_registrations(value.get("registrations", []))}
    return set()


def _check_copy(
    copy: Candidate, entry: Registration | None, kept: Kept | None, report: Report
) -> None:
    """Its id has tied its text to the entry. Its envelopes must be among those logged."""
    check_supplied([copy], report)
    statements = [one.statement for one in kept.capsules[0].entries] if kept else []
    statements += [entry.statement] if entry and not kept else []
    logged = {digest for statement in statements for digest in statement.envelope_digests}
    for envelope, signer in copy.envelopes.items():
        if sha256(envelope).digest() not in logged:
            stranger = Unproven(f"the log did not take the signature by {signer.hex()}")
            report.problem("exported", stranger, copy.where)
    if kept is None and "producer" in report.checks:
        report.ran("producer")  # The batch has held the copy to the reader's producer keys.
