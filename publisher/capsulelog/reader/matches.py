"""The forms of a query's answer. The command line needs these without the query's machinery."""

from dataclasses import dataclass
from typing import Any, Literal

from capsuleverify.present.rows import Row
from capsuleverify.scan.silence import Silent
from capsuleverify.trails.near_misses import NearMiss

Format = Literal["table", "csv", "jsonl", "parquet", "ledger"]


@dataclass(frozen=True)
class Matches:
    """How many trails match, and they themselves if they were written nowhere else."""

    matches: int
    trails: list[Row]


@dataclass(frozen=True)
class NearMisses:
    """What a question that found nothing nearly found."""

    near_misses: list[NearMiss]


@dataclass(frozen=True)
class Stopped:
    """The agents, or the log, that have been silent for too long."""

    silent_since: str
    silent: list[Silent]


@dataclass(frozen=True)
class Reconciled:
    """What a comparison adds up to, and its rows if they were written nowhere else."""

    books_sha256: str
    results: dict[str, int]
    notes: dict[str, int]
    not_expected: int
    """Trails that did not take effect, and are rightly absent from the books."""
    rows: list[dict[str, Any]]


@dataclass(frozen=True)
class ToReport:
    """How many of an answer's rows someone should look at."""

    to_report: int
