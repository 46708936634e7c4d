"""All that a report has to say besides its checks, its warnings and its record.

A permalink's reader waits for every import, so what only files need is imported on demand.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..capsule.times import date_of
from ..kernel.capsule import Named, TakenDown
from ..kernel.report import Report
from ..kernel.view import KeyChange, KeyHistory
from ..kernel.vouchers import Services
from ..log.producers import Producer
from ..text import counted, isolated, quoted, visible
from .meaning import plainly
from .view_models import CapsuleLink, Panel, Table

if TYPE_CHECKING:
    from ..scitt.service_receipt import Proven

_LISTED = 200
_VERDICTS = {"verified": "Verified", "incomplete": "Not fully checked", "failed": "Failed"}
_STANDINGS = {"active": "active since", "retired": "retired on", "compromised": "compromised on"}


def panels_of(report: Report) -> Iterator[Panel]:
    """Every panel, in the page's order."""
    yield from notice_panels(report)
    yield from bundle_panels(report)
    yield from _given_panels(report)
    if rows := list(receipt_rows(report)):
        yield Panel("Other services' receipts", rows=rows)


def bundle_panels(report: Report) -> Iterator[Panel]:
    """What another tool's bundle holds."""
    if "bundle_parts" in report.checks:
        from . import bundle_view

        yield from bundle_view.panels(report)


def notice_panels(report: Report) -> Iterator[Panel]:
    """A takedown, the signers' names, and the changes of key."""
    if report.verdict == "failed":
        return
    if taken := report.learnt(TakenDown):
        entry, time, reason = taken.takedown
        said = f"The log's operator took this text down, and says why in entry {entry:,}."
        rows = [("Date", date_of(time)), ("Reason", visible(reason))]
        yield Panel("Taken down", [said], rows=rows)
    if named := report.learnt(Named):
        rows = [(one.key.hex()[:12], describe(one)) for one in named.producers]
        yield Panel("Registered producers", ["This is the claim of the log's operator."], rows=rows)
    if (history := report.learnt(KeyHistory)) and history.handovers:
        rows = [("First key", str(history.handovers[0].old))]
        rows += [(date_of(change.time), _change(change)) for change in history.handovers]
        said = "Each key handed over to the next. Any of them verifies old and new entries."
        yield Panel("The log's key has changed", [said], rows=rows)


def describe(producer: Producer) -> str:
    """A producer's name, standing and scope in one line."""
    words = [quoted(producer.name, 200) if producer.name else "No name"]
    words.append(f"{_STANDINGS[producer.standing]} {date_of(producer.since)}")
    for label, names in (("agent", producer.agents), ("operator", producer.operators)):
        listed = ", ".join(quoted(name, 200) for name in names)
        words.append(f"{label} {listed}" if names else f"any {label}")
    return "; ".join(words)


def _change(change: KeyChange) -> str:
    by = "by the recovery key" if change.recovered else "by the key before it"
    return f"{isolated(str(change.new))}, appointed {by} at entry {change.entry:,}"


def _given_panels(report: Report) -> Iterator[Panel]:
    """Each file's own verdict, and what a store lacks."""
    if report.checks.keys().isdisjoint({"input", "files"}):
        return
    from ..inputs.recognise import Parts
    from ..scan.store import StoreFacts

    if several := report.learnt(Parts):
        lines = [
            (part.where, _VERDICTS[part.verdict], plainly(part.reason)) for part in several.parts
        ]
        yield Panel("What you gave", table=Table(("File", "Verdict", "Why"), lines))
    if (store := report.learnt(StoreFacts)) and store.lacking:
        more = counted(store.lacking, "more record")
        first = f" These are the first {_LISTED}." if store.lacking > _LISTED else ""
        yield Panel(
            "What your files lack",
            [f"The log holds {more} from the same signers.{first}"],
            rows=[
                (f"Entry {one.entry:,}", CapsuleLink(one.capsule_id, one.capsule_id))
                for one in store.lacks[:_LISTED]
            ],
        )


def receipt_rows(report: Report) -> Iterator[tuple[str, str]]:
    """A label and a sentence for the statement, and for each receipt that was checked."""
    if "service" not in report.checks and ("receipt" not in report.checks or report.log):
        return
    from ..foreign.receipts import Receipts, StatementFacts

    if logged := report.learnt(StatementFacts):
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


def _issued(proven: "Proven") -> str:
    named = f", which calls itself {quoted(proven.issuer)}" if proven.issuer else ""
    return (
        f"{proven.structure} tree, signed with {proven.algorithm} by key {proven.key[:16]}{named}"
    )
