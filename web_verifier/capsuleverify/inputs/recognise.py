"""The verdict on whatever a reader gave: capsules, evidence of any kind, or a mix of them.

`layouts` recognises each part by its content. The command line and the page both end up here.
"""

import io
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..ask import ask_log
from ..capsule.candidate import Candidate
from ..capsule.findings import UNPARSED
from ..foreign.bundles import check_bundle, verify_bundle
from ..foreign.receipts import verify_statement
from ..gather.files import FalseRoot, read_evidence
from ..gather.site import Site
from ..kernel.capsule import CapsuleFacts
from ..kernel.question import Question
from ..kernel.report import Checklist, Report, Verdict, unproven
from ..kernel.supplied import Listing, check_supplied
from ..kernel.trust import Fork
from ..ports import Verify
from ..problems import Contradiction, Malformed, Unproven
from ..scan.store import compare_signers, verify_store
from ..text import visible
from ..tlog.checkpoint import Checkpoint
from .batch import Batch
from .checking import check_pieces
from .export_files import Export, exports_among, verify_evidence, verify_export
from .layouts import EXPORTED, Document, Remark
from .pieces import split, worth_reading

_TOO_MUCH = "it was not read: evidence is limited to 64 MiB at a time"


class File(NamedTuple):
    """A file that is already in memory."""

    name: str
    data: bytes


class Part(NamedTuple):
    """One of several things that were given together, with its own verdict."""

    where: str
    verdict: Verdict
    reason: str


@dataclass(frozen=True)
class Parts:
    """The verdict of a report with these is the worst of theirs."""

    parts: list[Part]


async def read_files(batch: Batch, files: Sequence[File], verify: Verify) -> None:
    """Add files to the batch, as the publisher adds those on disk."""
    for name, data in files:
        if len(files) == 1 or worth_reading(name, data[:65536]):
            batch.add(await check_pieces(split(name, io.BytesIO(data)), verify))
        else:
            unread = f"{visible(name)} holds no capsule, and was not read"
            batch.remark(Remark(unread, unread=b"-----BEGIN" not in data[:64], beside=True))


def claimed_origin(documents: Sequence[Document]) -> str:
    """The name that some evidence gives its log, if it is from a log of ours."""
    for one in documents:
        with suppress(Malformed):
            if one.kind == "capsulelog":
                read = read_evidence(one.data)
                read = read.evidence if isinstance(read, FalseRoot) else read
                checkpoint = read.checkpoints[0] if isinstance(read, Fork) else read.checkpoint
                return checkpoint.origin if isinstance(checkpoint, Checkpoint) else ""
    return Export(pieces=[one for one in documents if one.kind in EXPORTED]).origin


async def verify_given(
    batch: Batch, question: Question, site: Site | None, *, alone: bool
) -> Report:
    """`alone` says that the input was one capsule in a file of its own, and not a store."""
    if not batch.documents and (why := batch.why_unusable(batch.unread)):
        raise Malformed(why)
    question, unread = replace(question, live=site is not None, copies=batch.texts_of), batch.unread
    if question.disclosures and sum(one.kind not in EXPORTED for one in batch.documents) > 1:
        # Whichever capsule it is of, it would seem to contradict the others.
        question = replace(question, disclosures=())
        unread = [*unread, "a disclosed value needs one capsule, and several were given"]

    # Parts that each pass may still show two histories, so each is held to those before it.
    reports: list[tuple[str, Report]] = []
    used: set[Document | None] = set()
    for export in exports_among(batch.documents, question.trust):
        reports.append((export.where, await verify_export(export, batch.take, question, site)))
        question = question.knowing(reports[-1][1].state)
        used |= {export.evidence, *export.pieces}
    for document in (one for one in batch.documents if one not in used):
        reports.append((document.where, await _verify_document(document, question, site)))
        question = question.knowing(reports[-1][1].state)
    left = len(batch.candidates) - len(batch.taken)
    if (left and batch.unbundled) or not reports:
        reports.append(("the capsules", await _verify_capsules(batch, question, site, alone)))

    checks = Checklist()
    checks.absorb(reports[0][1] if len(reports) == 1 else _together(reports))
    if left and not batch.unbundled:
        # A bundle's capsules are looked up in a log of ours too, if the reader has named one.
        if site and not question.trust.bare_keys:
            checks.absorb(await _verify_capsules(batch, replace(question, disclosures=()), site))
        else:
            check_supplied(batch.as_store(alone=True), checks)
    return _owning_up(checks, unread)


async def check_given(batch: Batch, verify: Verify, into: Listing, *, alone: bool) -> Report:
    """With no log and no key of a log: the capsules, and whether each bundle agrees with itself."""
    checks, bundles = Checklist(), [one for one in batch.documents if one.kind == "bundle"]
    if len(batch.candidates) or not bundles:
        check_supplied(batch.as_store(alone=alone), checks, into)
    for bundle in bundles:
        if bundle.data:
            checks.absorb(await check_bundle(bundle.data, batch.producers, verify), bundle.where)
        else:
            checks.problem("files", Unproven(_TOO_MUCH, "too_large"), bundle.where)
    others = (one.where for one in batch.documents if one.kind != "bundle")
    return _owning_up(
        checks, [*batch.unread, *(f"{at}: only `verify` checks this" for at in others)]
    )


def _owning_up(checks: Checklist, unread: list[str]) -> Report:
    for part in unread:
        checks.problem("files", Unproven(part, "unread"))
    return checks.close()


async def _verify_document(document: Document, question: Question, site: Site | None) -> Report:
    match document.kind if document.data else None:
        case None:
            return unproven("files", _TOO_MUCH, "too_large")
        case "capsulelog":
            return await verify_evidence(document.data, question, site)
        case "bundle":
            return await verify_bundle(document.data, question)
        case "cose":
            return await verify_statement(document.data, question)
    alone = "it cannot be read as a part of an export, and shows nothing by itself"
    return unproven("files", f"{document.where}: {alone}", "unread")


async def _verify_capsules(
    batch: Batch, question: Question, site: Site | None, alone: bool = False
) -> Report:
    if site is None:
        checks = Checklist("input")
        check_supplied(batch.as_store(alone=alone or bool(batch.documents)), checks)
        checks.problem("inclusion", Unproven("no log was given in which to look them up", "no_log"))
        return checks.close()
    if alone and not (batch.unsound or batch.taken or question.complete):
        return await _verify_alone(next(batch.as_store(alone=True)), site, question)
    damaged = bool(batch.growing) or any(
        finding.code in (*UNPARSED, "bad_gzip")
        for one in batch.unsound.values()
        for finding in one.findings
    )
    return await verify_store(batch.as_store(alone=True), site, question, damaged=damaged)


async def _verify_alone(only: Candidate, site: Site, question: Question) -> Report:
    """One capsule in a file of its own is verified like a permalink, and its copy is judged."""
    checks = Checklist()
    checks.absorb(report := await ask_log(site, only.capsule_id or "", question))
    [copy] = check_supplied([only], checks)
    if facts := report.learnt(CapsuleFacts):
        compare_signers(copy, facts.logged.signers, checks)
    return checks.close()


def _together(reports: list[tuple[str, Report]]) -> Report:
    checks = Checklist("files")
    checks.learn(Parts([Part(where, report.verdict, report.reason) for where, report in reports]))
    for where, report in reports:
        checks.absorb(Report(warnings=report.warnings, state=report.state))
        if report.verdict != "verified":
            code, detail, _ = report.cause or ("not_run", "some checks did not run", False)
            kind = Contradiction if report.verdict == "failed" else Unproven
            checks.problem("files", kind(detail, code), where)
    checks.ran("files", ", ".join(where for where, _ in reports[:8]))
    return checks.close()
