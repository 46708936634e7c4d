"""Judging a COSE message that is given by itself: a Transparent Statement, or a part of one."""

from ..problems import Malformed, Unproven
from ..verify.question import Question
from ..verify.report import Report
from ..verify.scitt_receipt import verify_transparent


async def verify_statement(data: bytes, question: Question) -> Report:
    """Its receipts are held to the reader's service keys. It says nothing about any capsule."""
    try:
        report = await verify_transparent(data, question.trust.services, question.verify)
    except Malformed as error:
        report = Report()
        report.problem("receipt", Unproven(f"the file cannot be checked alone: {error}"))
    if question.trust.producers:
        report.problem("producer", Unproven("a statement's own signature is not checked"))
    if question.disclosures:
        report.problem("disclosure", Unproven("a disclosed value needs a capsule, not a statement"))
    return report
