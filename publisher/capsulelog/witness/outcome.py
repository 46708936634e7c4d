"""What a run of `mirror` reports. It stands apart so that printing need not import the mirror."""

from dataclasses import dataclass, field

from capsuleverify.kernel.report import Checklist
from capsuleverify.kernel.view import View
from capsuleverify.text import counted


@dataclass(frozen=True)
class Mirrored:
    """What the run did."""

    new_entries: int = 0
    cosigned: bool = False
    honoured: list[str] = field(default_factory=list)
    """The capsules whose takedown notices it carried out."""


@dataclass(frozen=True)
class Place:
    """The log's folder in the mirror, and how many entries it holds."""

    path: str
    size: int


def note_unseen_texts(view: View, checks: Checklist) -> None:
    """If the log is private, say what a copy or a cosignature of it cannot vouch for."""
    if view.last and view.last.private:
        entries = counted(view.checkpoint.size, "entry", "entries")
        checks.ran(
            "private",
            f"the links of {entries} could not be checked against a text, and are the operator's "
            "word until an auditor holds the ledger",
        )
