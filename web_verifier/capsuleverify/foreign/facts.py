"""What a bundle was found to hold."""

from dataclasses import dataclass, field

from ..strictjson import JsonObject
from .checkpoint import Head


@dataclass
class Record:
    """A capsule of the bundle that is sound."""

    capsule_id: str
    capsule: JsonObject
    """Without the members that its id leaves out."""
    signer: str | None = None
    seq: int | None = None
    """Its place in the log, counting from 1, if a signed checkpoint proves it."""
    disclosures: JsonObject = field(default_factory=dict)
    """The values that match its digests."""


@dataclass
class Contents:
    """Only what was checked is here."""

    kind: str = ""
    records: list[Record] = field(default_factory=list)
    root: str | None = None
    checkpoint: Head | None = None
    """The latest one that is signed."""
    unbroken_from: int | None = None
    """The seq from which the records are proved to be all that the checkpoint covers."""
    digest: str | None = None
    """What names this very bundle, for whoever cites or countersigns it."""


@dataclass
class BundleFacts:
    """The member `bundle` of a result that has not failed."""

    bundle: Contents
