"""The forms of a query's answer. The command line needs these without the query's machinery."""

from dataclasses import dataclass
from typing import Literal

from capsuleverify.present.rows import Row

Format = Literal["table", "csv", "jsonl", "ledger"]


@dataclass(frozen=True)
class Matches:
    """How many trails match, and they themselves if they were written nowhere else."""

    matches: int
    trails: list[Row]
