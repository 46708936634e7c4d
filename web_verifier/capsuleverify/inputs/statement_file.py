"""Judging a COSE message that is given by itself: a Transparent Statement, or a part of one."""

from ..problems import Malformed, Unproven
from ..tlog.note import ED25519, VerifierKey
from ..verify.question import Question
from ..verify.report import Report
from ..verify.scitt_receipt import verify_transparent

_NO_LOG = VerifierKey("statement", ED25519, bytes(32))
"""Only a checkpoint that the reader named outright, and none that is remembered, answers to it."""


async def verify_statement(data: bytes, question: Question) -> Report:
    """Its receipts are held to the reader's service keys. It says nothing about any capsule."""
    trust = question.trust
    try:
        report = await verify_transparent(data, trust.services, question.verify)
    except Malformed as error:
        report = Report()
        report.problem("receipt", Unproven(f"the file cannot be checked alone: {error}"))
    if trust.producers:
        report.problem("producer", Unproven("a statement's own signature is not checked"))
    if question.disclosures:
        report.problem("disclosure", Unproven("a disclosed value needs a capsule, not a statement"))
    for name, asked in {
        "witnesses": trust.policy and not trust.policy.is_met(()),
        "history": trust.earlier(_NO_LOG),
        "chain": question.full_chain,
        "complete": question.complete,
    }.items():
        if asked:
            report.problem(name, Unproven("you asked about a log, and a statement shows none"))
    return report
