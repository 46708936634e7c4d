"""What a host or a file offers for a question. None of it is believed.

A permalink, an evidence file and an export differ only in who filled this in. Wherever a part was
sought and could not be had, the `Problem` that stood in the way takes its place.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from ..log.index import Line
from ..problems import Problem, Unproven
from ..tlog.checkpoint import Checkpoint
from ..tlog.note import VerifierKey
from .trust import Bridges

T = TypeVar("T")


class Proved(NamedTuple):
    """An entry, with what is offered as its path to the checkpoint's root."""

    data: bytes
    path: list[bytes]


class KeptReceipt(NamedTuple):
    """A statement with another service's receipt."""

    key: str
    """The fingerprint of the service key that it is filed under."""
    statement: bytes


class IndexProof(NamedTuple):
    """What look-ups need under the root that the last entry names."""

    tail: Sequence[bytes]
    """The entries of the last bundle. That root does not cover them all."""
    shards: Mapping[str, str | Problem]
    """By prefix, the lines that it covers."""
    children: Mapping[str, Sequence[bytes] | Problem]
    """By prefix, the hashes of a closed shard's children."""


@dataclass(frozen=True)
class Evidence:
    """Positions are entry numbers."""

    checkpoint: Checkpoint | Problem
    live: bool = False
    """It was read from the log itself. Otherwise the reader gave it, and all of it owes a check."""
    vkey: str | Problem = ""
    """The key that the source claims for itself."""
    successors: Sequence[Checkpoint] = ()
    """Later checkpoints, whose chains may lead from the reader's key back to this one's."""
    bridges: Bridges = field(default_factory=dict)

    entries: Mapping[int, Proved | Problem] = field(default_factory=dict)
    """Those of capsules and of notices, and the log's last."""
    amendments: Mapping[bytes, bytes] = field(default_factory=dict)
    """Entries by their leaf hashes. Each needs no proof, if a later amendment names it."""
    may_end_early: bool = False
    """It is a kind of file that was written without the last entry."""

    subject: str | Problem = ""
    """The id of the capsule in question."""
    records: Mapping[int, bytes | Problem] = field(default_factory=dict)
    """A line of JSON for each entry whose capsule is to be checked."""
    consistency: Mapping[int, list[bytes] | Problem] = field(default_factory=dict)
    """Proofs that the checkpoint extends the trees that receipts are for, by their sizes."""
    lines: Mapping[str, Sequence[Line] | Problem] = field(default_factory=dict)
    """What the host's index says of each id that was looked up."""
    index: IndexProof | Problem | None = None
    values: Mapping[str, Any] = field(default_factory=dict)
    """Raw values, by the digest that each is said to be behind."""

    shown: Mapping[VerifierKey, Checkpoint | Problem] = field(default_factory=dict)
    """The checkpoint that each witness shows at its own address."""
    kept: Mapping[VerifierKey, Checkpoint | Problem] = field(default_factory=dict)
    """The last checkpoint that each witness cosigned, where the site keeps one."""
    cosigned: Sequence[Checkpoint] = ()
    """Other checkpoints that witnesses may have cosigned."""
    receipts: Sequence[KeptReceipt] | Problem = ()

    unread: Sequence[str] = ()
    """The members of a file that are no part of evidence."""


def need(part: T | Problem | None, what: str) -> T:
    """The part, or else the reason for its absence is raised."""
    if isinstance(part, Problem):
        raise part
    if part is None:
        raise Unproven(f"the evidence lacks {what}", "evidence_lacks")
    return part
