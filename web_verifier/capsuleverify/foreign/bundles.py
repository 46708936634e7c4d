"""Judging a bundle: an Evidence Bundle, a link that carries one, or capsule-emit's disclosure."""

from dataclasses import replace
from typing import Any

from .. import strictjson
from ..capsule.findings import UNPARSED
from ..kernel.question import Question
from ..kernel.report import Checklist, Report
from ..kernel.supplied import check_disclosures
from ..ports import Verify
from ..problems import Problem, Unproven
from . import disclose_file, evidence_bundle
from .checker import BundleChecker, BundleFacts
from .evidence_bundle import carried_by
from .members import Members

MAX_BUNDLE_BYTES = 24 * 1024 * 1024
"""It is parsed whole and written out for its digest, at up to 4 bytes a character each time."""


async def verify_bundle(data: bytes, question: Question) -> Report:
    """All that the bundle claims, under the reader's keys."""
    trust, checks = question.trust, Checklist(question=question)
    checks.answered("key")  # by `bundle_key`
    checker = await _examine(data, BundleChecker(checks, trust, trust.producers, question.verify))
    if checker.records:
        _answer(question, checker, is_link=not data.startswith(b"{"))
        records = sorted(checker.records.values(), key=lambda record: record.seq or 0)
        checks.learn(BundleFacts(replace(checker.contents, records=records)))
    return checks.close()


async def check_bundle(data: bytes, producers: frozenset[bytes], verify: Verify) -> Report:
    """The same checks with no key for its log: whether the bundle agrees with itself."""
    return (
        await _examine(data, BundleChecker(Checklist(), None, producers, verify))
    ).checks.close()


async def _examine(data: bytes, checker: BundleChecker) -> BundleChecker:
    try:
        if len(data) > MAX_BUNDLE_BYTES:
            large = "the bundle is over the limit of 24 MiB; ask for it in several parts"
            raise Unproven(large, "too_large")
        value: Any = strictjson.loads(data, strictjson.WRAPPED_DEPTH) if data[:1] == b"{" else None
        file = Members(carried_by(data) if value is None else value)
        rules = evidence_bundle.check_bundle if "bundle_kind" in file else disclose_file.check_file
        await rules(file, checker)
    except Problem as problem:
        if problem.code in UNPARSED:
            again = "it may have been cut short or edited, so ask its sender for it again"
            problem = Unproven(f"the bundle cannot be read ({problem}); {again}", problem.code)
        checker.checks.problem("bundle_parts", problem)
    return checker


def _answer(question: Question, checker: BundleChecker, *, is_link: bool) -> None:
    """See to as much of the reader's question as a bundle can answer."""
    checks, contents = checker.checks, checker.contents
    only = next(iter(checker.records)) if len(checker.records) == 1 else None
    if subject := contents.root or only:
        check_disclosures(checker.records[subject].capsule, question.disclosures, checks)
    in_our_log = question.live and not (question.trust.bare_keys or is_link)
    if in_our_log and contents.kind == evidence_bundle.KIND:
        # The file's capsules are looked up in that log, which answers these.
        checks.answered("log", "history", "witnesses", "service", "chain", "complete")
        return
    if "bundle_witnesses" in checks:
        checks.answered("service")
    if contents.unbroken_from == 1:
        checks.answered("complete")
    if question.full_chain:
        checks.answered("chain")
        capsules = {name: record.capsule for name, record in checker.records.items()}
        for source, target in evidence_bundle.absent(capsules, len(capsules), capsules):
            lacks = f"{source[:12]} cites {target[:12]}, which is not in the bundle"
            checks.problem("closure", Unproven(lacks, "evidence_lacks"))
