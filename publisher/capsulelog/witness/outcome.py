"""What a run of `mirror` reports. It stands apart so that printing need not import the mirror."""

from dataclasses import dataclass, field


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
