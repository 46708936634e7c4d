"""What a run of `mirror` reports, besides its checks."""

from dataclasses import dataclass


@dataclass
class Mirrored:
    """What the run did."""

    new_entries: int = 0
    cosigned: bool = False


@dataclass
class Place:
    """The log's folder in the mirror, and how many entries it holds."""

    path: str
    size: int


@dataclass(frozen=True)
class KeptFork:
    """The file that proves a fork."""

    fork_evidence: str
