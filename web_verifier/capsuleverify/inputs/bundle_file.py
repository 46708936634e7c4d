"""Judging a bundle: an Evidence Bundle, a link that carries one, or capsule-emit's disclosure."""

from typing import Any

from .. import strictjson
from ..foreign import disclose_file, evidence_bundle
from ..foreign.checker import BundleChecker, BundleFacts
from ..foreign.evidence_bundle import carried_by
from ..foreign.members import Members
from ..ports import Verify
from ..problems import Problem, Unproven
from ..tlog.note import ED25519, VerifierKey
from ..verify.disclosures import check_disclosures
from ..verify.question import Question
from ..verify.report import Report
from ..verify.trust import Trust

MAX_BUNDLE_BYTES = 24 * 1024 * 1024
"""It is parsed whole and written out for its digest, at up to 4 bytes a character each time."""


async def verify_bundle(data: bytes, question: Question) -> Report:
    """All that the bundle claims, under the reader's keys."""
    trust = question.trust
    report, checker = await _examine(data, trust, trust.producers, question.verify)
    if checker.records:
        _answer(question, checker, is_link=not data.startswith(b"{"))
    if report.verdict != "failed" and checker.records:
        records = sorted(checker.records.values(), key=lambda record: record.seq or 0)
        checker.contents.records = records
        report.learn(BundleFacts(checker.contents))
    return report


async def check_bundle(data: bytes, producers: frozenset[bytes], verify: Verify) -> Report:
    """The same checks with no key for its log: whether the bundle agrees with itself."""
    return (await _examine(data, None, producers, verify))[0]


async def _examine(
    data: bytes, trust: Trust | None, producers: frozenset[bytes], verify: Verify
) -> tuple[Report, BundleChecker]:
    checker = BundleChecker(report := Report(), trust, producers, verify)
    try:
        if len(data) > MAX_BUNDLE_BYTES:
            raise Unproven("the bundle is over the limit of 24 MiB; ask for it in several parts")
        value: Any = strictjson.loads(data, strictjson.WRAPPED_DEPTH) if data[:1] == b"{" else None
        file = Members(carried_by(data) if value is None else value)
        rules = evidence_bundle.check_bundle if "bundle_kind" in file else disclose_file.check_file
        await rules(file, checker)
    except Problem as problem:
        report.problem("bundle_parts", problem)
    return report, checker


def _answer(question: Question, checker: BundleChecker, *, is_link: bool) -> None:
    """Whatever else the reader asked for is checked, or is said not to be."""
    report, contents, trust = checker.report, checker.contents, question.trust
    if question.disclosures:
        only = next(iter(checker.records)) if len(checker.records) == 1 else None
        if subject := contents.root or only:
            check_disclosures(checker.records[subject].capsule, question.disclosures, report)
        else:
            report.problem("disclosure", Unproven("a disclosed value needs one capsule, or a root"))
    if contents.kind == evidence_bundle.KIND and question.site and not (trust.bare_keys or is_link):
        return  # The file's capsules are looked up in that log, which answers the rest.
    if trust.services and "bundle_witnesses" not in report.checks:
        report.problem("service", Unproven("the bundle carries no receipt from any service"))
    if question.full_chain:
        capsules = {name: record.capsule for name, record in checker.records.items()}
        for source, target in evidence_bundle.absent(capsules, len(capsules), capsules):
            lacks = f"{source[:12]} cites {target[:12]}, which is not in the bundle"
            report.problem("closure", Unproven(lacks))
    if question.complete and contents.unbroken_from != 1:
        report.problem("complete", Unproven("the bundle does not account for its whole log"))
    if trust.policy and not trust.policy.is_met(()):
        report.problem("witnesses", Unproven("a policy's witnesses do not cosign this kind of log"))
    head = contents.checkpoint
    if head and trust.earlier(VerifierKey("bundle", ED25519, bytes.fromhex(head.key_id))):
        report.problem("history", Unproven("your earlier checkpoint is of another kind of log"))
