"""The verdict on whatever a reader gave: capsules, evidence of any kind, or a mix of them.

`layouts` recognises each part by its content. The command line and the page both end up here.
"""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import NamedTuple

from ..ports import Verify
from ..problems import Contradiction, Malformed, Unproven
from ..text import visible
from ..tlog.checkpoint import Checkpoint
from ..tlog.history import Fork, check_one_history
from ..tlog.note import VerifierKey
from ..verify.question import Question
from ..verify.report import ProvenFork, Report, Verdict
from ..verify.store import verify_alone, verify_store
from ..verify.supplied import Listing, check_supplied
from .batch import Batch
from .checking import check_pieces
from .layouts import EXPORTED, Document, Remark
from .pieces import split, worth_reading

JUDGES = {
    "capsulelog": ("evidence_file", "verify_evidence"),
    "bundle": ("bundle_file", "verify_bundle"),
    "cose": ("statement_file", "verify_statement"),
}
"""For each kind of `Document`, a module and its `async (data, question) -> Report`.

A module is loaded only when its kind is met.
"""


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


def claimed_log(documents: Sequence[Document]) -> tuple[str, Checkpoint | None]:
    """The origin and the checkpoint that some evidence gives, if it is from a log of ours."""
    for one in documents:
        if one.kind == "capsulelog":
            from .evidence_file import claimed_checkpoint

            checkpoint = claimed_checkpoint(one.data)
            return checkpoint.origin if checkpoint else "", checkpoint
    if pieces := [one for one in documents if one.kind in EXPORTED]:
        from .export_files import Export

        export = Export(pieces=pieces)
        return export.origin, proof.checkpoint if (proof := export.proof) else None
    return "", None


async def verify_given(batch: Batch, question: Question, *, alone: bool) -> Report:
    """`alone` says that the input was one capsule in a file of its own, and not a store."""
    if not batch.documents and (why := batch.why_unusable(batch.unread)):
        raise Malformed(why)
    reports, documents, unread = list[tuple[str, Report]](), batch.documents, batch.unread
    if question.disclosures and sum(one.kind not in EXPORTED for one in documents) > 1:
        # Whichever capsule it is of, it would seem to contradict the others.
        question = replace(question, disclosures=())
        unread = [*unread, "a disclosed value needs one capsule, and several were given"]
    if any(one.kind in EXPORTED for one in documents):
        from .export_files import verify_exports

        reports, documents = await verify_exports(documents, batch.take, question)
    reports += [(one.where, await _judge(one, question)) for one in documents]
    left = len(batch.candidates) - len(batch.taken)
    if (left and batch.unbundled) or not reports:
        reports.append(("the capsules", await _verify_capsules(batch, question, alone)))
    whole = reports[0][1] if len(reports) == 1 else _together(reports)
    if left and not batch.unbundled:
        # A bundle's capsules are looked up in a log of ours too, if the reader has named one.
        if question.site and not question.trust.bare_keys:
            whole.absorb(await _verify_capsules(batch, replace(question, disclosures=()), False))
        else:
            check_supplied(batch.as_store(alone=True), whole)
    return _owning_up(whole, unread)


async def check_given(batch: Batch, verify: Verify, into: Listing, *, alone: bool) -> Report:
    """With no log and no key of a log: the capsules, and whether each bundle agrees with itself."""
    report, bundles = Report(), [one for one in batch.documents if one.kind == "bundle"]
    if len(batch.candidates) or not bundles:
        check_supplied(batch.as_store(alone=alone), report, into)
    for bundle in bundles:
        from .bundle_file import check_bundle

        data = bundle.data
        checked = await check_bundle(data, batch.producers, verify) if data else _too_much()
        report.absorb(checked, bundle.where)
    others = (one.where for one in batch.documents if one.kind != "bundle")
    return _owning_up(
        report, [*batch.unread, *(f"{at}: only `verify` checks this" for at in others)]
    )


def _owning_up(report: Report, unread: list[str]) -> Report:
    for part in unread:
        report.problem("files", Unproven(part))
    return report


def _too_much() -> Report:
    report = Report()
    report.problem("files", Unproven("it was not read: evidence is limited to 64 MiB at a time"))
    return report


async def _judge(document: Document, question: Question) -> Report:
    if not document.data:
        return _too_much()
    if document.kind not in JUDGES:
        alone = "it cannot be read as a part of an export, and shows nothing by itself"
        return _owning_up(Report(), [f"{document.where}: {alone}"])
    module, name = JUDGES[document.kind]
    judge = getattr(import_module(f".{module}", __package__), name)
    report: Report = await judge(document.data, question)
    return report


async def _verify_capsules(batch: Batch, question: Question, alone: bool) -> Report:
    if question.site is None:
        report = Report("input")
        check_supplied(batch.as_store(alone=alone or bool(batch.documents)), report)
        report.problem("inclusion", Unproven("no log was given in which to look them up"))
        return report
    if alone and not (batch.unsound or batch.taken or question.complete):
        return await verify_alone(next(batch.as_store(alone=True)), question.site, question)
    return await verify_store(batch.as_store(alone=True), question.site, question)


def _together(reports: list[tuple[str, Report]]) -> Report:
    whole = Report("files")
    parts = whole.learn(Parts([Part(where, r.verdict, r.reason) for where, r in reports])).parts
    for part, (_, report) in zip(parts, reports, strict=True):
        whole.fork = whole.fork or report.fork
        for warning in report.warnings:
            whole.warn(warning)
        if part.verdict != "verified":
            kind = Contradiction if part.verdict == "failed" else Unproven
            whole.problem("files", kind(part.reason or "some checks did not run"), part.where)
    whole.ran("files", ", ".join(part.where for part in parts[:8]))
    _compare_heads([report for _, report in reports], whole)
    return whole


def _compare_heads(reports: list[Report], whole: Report) -> None:
    """Parts that each pass may still show two histories. With no tiles, only one size compares."""
    first: dict[tuple[VerifierKey, int], Checkpoint] = {}
    for report in reports:
        if (head := report.log) and report.checks["key"].status == "passed":
            try:
                other = first.setdefault((head.vkey, head.size), head.checkpoint)
                check_one_history(other, head.checkpoint, None)
            except Fork as fork:
                whole.fork = ProvenFork(fork, head.vkey)
                whole.problem("fork", fork)
