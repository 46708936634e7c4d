"""What other services' receipts show, in words for the terminal and the page."""

from collections.abc import Iterator

from ..scitt.service_receipt import Proven
from ..text import quoted
from ..verify.registrations import Services
from ..verify.report import Report
from ..verify.scitt_receipt import Logged, Receipts


def receipt_rows(report: Report) -> Iterator[tuple[str, str]]:
    """A label and a sentence for the statement, and for each receipt that was checked."""
    if logged := report.learnt(Logged):
        issuer, subject, _ = logged.statement
        for label, claim in (("Issuer, as claimed", issuer), ("Subject", subject)):
            if claim:
                yield label, quoted(claim, 200)
    for number, outcome in enumerate((report.learnt(Receipts) or Receipts([])).receipts, 1):
        status = "holds" if outcome.proven else outcome.status.replace("_", " ")
        detail = _issued(outcome.proven) if outcome.proven else outcome.detail
        yield f"Receipt {number}", f"{status}: {detail}"
    for registered in (report.learnt(Services) or Services([])).services:
        yield f"Receipt for {registered}", f"holds: {_issued(registered.receipt)}"


def _issued(proven: Proven) -> str:
    named = f", which calls itself {quoted(proven.issuer)}" if proven.issuer else ""
    return (
        f"{proven.structure} tree, signed with {proven.algorithm} by key {proven.key[:16]}{named}"
    )
