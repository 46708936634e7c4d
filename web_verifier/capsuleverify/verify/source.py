"""Where a verification gets its material: a live log or an evidence file. Neither is trusted."""

from collections.abc import Container, Sequence
from typing import Protocol

from ..log.index import Line
from ..log.site import Registration
from ..tlog.checkpoint import Checkpoint
from ..tlog.history import Bridge
from ..tlog.note import VerifierKey
from ..tlog.policy import Party


class Source(Protocol):
    """Any method may raise a `Problem`. Positions are below the size of `checkpoint()`."""

    absent: str
    """What it means when `lookup` finds nothing, to follow the words "the capsule"."""

    predates_notices: bool
    """It is evidence with no sign of format 2, which need not hold the log's last entry."""

    async def checkpoint(self) -> Checkpoint:
        """The same one at every call, with its signature still to be checked."""

    async def own_vkey(self) -> str:
        """The key that the source claims for itself."""

    async def signed_by(self, key: VerifierKey) -> Checkpoint:
        """A checkpoint that a later key than that of `checkpoint()` may have signed."""

    async def witnessed(self, witness: Party) -> list[Checkpoint]:
        """Checkpoints of this log that the witness may have cosigned."""

    async def bridge(self, other: Checkpoint, witness: Party | None) -> Bridge:
        """What joins `other` to this source's checkpoint."""

    async def registrations(
        self, entries: Sequence[int], keys: Container[str]
    ) -> list[Registration]:
        """Receipts under these service keys, for these entries and for checkpoints."""

    async def lookup(self, capsule_id: str) -> list[Line]:
        """Where a capsule and its children are said to be."""

    async def anticipate(self, position: int, generations: int) -> None:
        """The ancestors of this entry are about to be looked up, one after another."""

    async def entry(self, position: int) -> bytes:
        """An entry's bytes. Its record is likely to be wanted next."""

    async def bare_entry(self, position: int) -> bytes:
        """An entry whose record is not wanted."""

    async def takedown(self, capsule_id: str) -> int | None:
        """Where the capsule's takedown notice may be."""

    async def record(self, position: int) -> bytes:
        """An entry's record, as one line of JSON."""

    async def inclusion_proof(self, position: int) -> list[bytes]:
        """What is offered as the path from an entry to the checkpoint's root."""

    async def consistency_proof(self, size: int) -> list[bytes]:
        """What is offered as proof that the checkpoint extends the tree of this size."""
