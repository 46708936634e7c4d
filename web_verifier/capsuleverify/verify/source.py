"""Where a verification gets its material: a live log or an evidence file. Neither is trusted."""

from collections.abc import Container, Sequence
from typing import Protocol

from ..log.index import Line
from ..log.site import Registration
from ..tlog.checkpoint import Checkpoint
from ..tlog.history import Bridge
from ..tlog.policy import Party


class Source(Protocol):
    """Any method may raise a `Problem`. Positions are below the size of `checkpoint()`."""

    absent: str
    """What it means when `lookup` finds nothing, to follow the words "the capsule"."""

    async def checkpoint(self) -> Checkpoint: ...

    async def own_vkey(self) -> str:
        """The key that the source claims for itself."""

    async def witnessed(self, witness: Party) -> list[Checkpoint]:
        """Checkpoints of this log that the witness may have cosigned."""

    async def bridge(self, other: Checkpoint, witness: Party | None) -> Bridge:
        """What joins `other` to this source's checkpoint."""

    async def registrations(
        self, entries: Sequence[int], keys: Container[str]
    ) -> list[Registration]:
        """Receipts under these service keys, for these entries and for checkpoints."""

    async def lookup(self, capsule_id: str) -> list[Line]: ...

    async def anticipate(self, position: int, generations: int) -> None:
        """The ancestors of this entry are about to be looked up, one after another."""

    async def entry(self, position: int) -> bytes: ...

    async def record(self, position: int) -> bytes: ...

    async def inclusion_proof(self, position: int) -> list[bytes]: ...

    async def consistency_proof(self, size: int) -> list[bytes]: ...
