"""What `status` learns. Fields are members of its JSON, and times are POSIX seconds."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple


class Backlog(NamedTuple):
    """The capsules of some inputs that are not in the log."""

    waiting: int
    """Those that a publish would take now."""
    without_parent: int
    refused: int
    since: int | None
    """When the oldest that may yet be logged began to wait."""


class Live(NamedTuple):
    """The log as its readers are served it."""

    url: str
    state: Literal["current", "behind", "ahead", "forked", "unknown"]
    size: int | None = None


class WitnessLag(NamedTuple):
    """How far a witness has cosigned. `lag` counts the entries that it has not."""

    name: str
    vkey: str
    size: int | None
    time: int | None
    lag: int


class Room(NamedTuple):
    """Bytes that can still be added. None where no such limit applies."""

    on_disk: int | None = None
    on_github_pages: int | None = None


@dataclass
class Status:
    """A member is None if it was not asked for, or could not be learnt."""

    size: int | None = None
    last_append: int | None = None
    unfinished: str | None = None
    """The kind of job that was committed and has not been carried out."""
    ledger: Backlog | None = None
    live: Live | None = None
    witnesses: list[WitnessLag] = field(default_factory=list)
    room: Room = field(default_factory=Room)
