"""What a log's notices say about the thing that was checked, for the page and the terminal."""

from collections.abc import Iterator

from ..log.producers import Producer
from ..log.signed_entry import date_of
from ..text import isolated, quoted, visible
from ..verify.histories import KeyChange, KeyHistory
from ..verify.report import Report
from ..verify.standing import Named, TakenDown
from .panels import Panel

_STANDINGS = {"active": "active since", "retired": "retired on", "compromised": "compromised on"}


def panels(report: Report) -> Iterator[Panel]:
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
