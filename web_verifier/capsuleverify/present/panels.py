"""View models that the page draws without knowing their kind.

Their text is drawn as text. A stranger's words go through `visible` or `quoted` first.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..verify.report import Report
from .meaning import has_foreign_receipts


@dataclass(frozen=True)
class CapsuleLink:
    """Text that leads to a capsule of the same log, if the log's address is known."""

    text: str
    capsule_id: str


Cell = str | CapsuleLink


@dataclass(frozen=True)
class Table:
    """Lines of cells, under headings."""

    headings: Sequence[str]
    lines: Sequence[Sequence[Cell]]


@dataclass(frozen=True)
class Panel:
    """A section of the page. Its members are drawn in this order."""

    title: str
    text: Sequence[str] = ()
    """Paragraphs."""
    cautions: Sequence[str] = ()
    rows: Sequence[tuple[str, Cell]] = ()
    """Labels and their values."""
    table: Table | None = None
    parts: Sequence["Panel"] = ()
    """Each is folded under its title."""


def panels_of(report: Report) -> Iterator[Panel]:
    """All that a report has to say besides its checks, its warnings and its record."""
    # Each source is imported only where it can have something to say: a permalink's reader waits.
    if "notices" in report.checks:
        from . import notice_panels

        yield from notice_panels.panels(report)
    if "bundle_parts" in report.checks:
        from . import bundle_view

        yield from bundle_view.panels(report)
    if report.checks.keys() & {"input", "files"}:
        from . import given_panels

        yield from given_panels.panels(report)
    if has_foreign_receipts(report):
        from .receipt_words import receipt_rows

        if rows := list(receipt_rows(report)):
            yield Panel("Other services' receipts", rows=rows)
