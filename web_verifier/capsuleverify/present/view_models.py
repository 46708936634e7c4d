"""View models that the page draws without knowing their kind.

Their text is drawn as text. A stranger's words go through `visible` or `quoted` first.
"""

from collections.abc import Sequence
from typing import NamedTuple


class CapsuleLink(NamedTuple):
    """Text that leads to a capsule of the same log, if the log's address is known."""

    text: str
    capsule_id: str


Cell = str | CapsuleLink


class Table(NamedTuple):
    """Lines of cells, under headings."""

    headings: Sequence[str]
    lines: Sequence[Sequence[Cell]]


class Panel(NamedTuple):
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
