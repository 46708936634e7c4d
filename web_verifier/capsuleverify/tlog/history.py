"""Whether two signed checkpoints belong to one history, and the evidence when they do not.

A missing consistency proof shows nothing: the host may only be down. A fork is shown by proving
that the larger tree had some *other* root at the size of the smaller one.
"""

from typing import NamedTuple

from ..problems import Contradiction
from . import merkle
from .checkpoint import Checkpoint
from .tree import Tree


class Bridge(NamedTuple):
    """The root that the larger of two trees had at the size of the smaller, with its proof."""

    root: bytes
    proof: list[bytes]


class Fork(Contradiction):
    """Two signed checkpoints of which neither extends the other, with the proof of that."""

    code = "fork"

    def __init__(
        self, smaller: Checkpoint, larger: Checkpoint, bridge: Bridge | None, how: str = ""
    ) -> None:
        """There is no bridge if `how` says that the checkpoints alone show it."""
        sizes = f"its checkpoints of size {smaller.size:,} and {larger.size:,} cannot both be true"
        super().__init__(f"the log signed two histories: {how or sizes}")
        self.checkpoints, self.bridge = (smaller, larger), bridge


def by_size(one: Checkpoint, other: Checkpoint) -> tuple[Checkpoint, Checkpoint]:
    """The smaller, then the larger."""
    return (one, other) if one.size <= other.size else (other, one)


def needs_bridge(one: Checkpoint, other: Checkpoint) -> bool:
    """Whether comparing them takes a proof, and not just their roots."""
    return one.size != other.size and one.size > 0 < other.size


async def build_bridge(larger: Tree, size: int) -> Bridge:
    """From the larger tree's own tiles."""
    return Bridge(await larger.root_at(size), await larger.consistency_proof(size))


async def extends(tree: Tree, size: int, root: bytes) -> bool:
    """Whether `tree` is the tree of that size and root, or that tree with more leaves."""
    return size == 0 or (size <= tree.size and await tree.root_at(size) == root)


def check_one_history(one: Checkpoint, other: Checkpoint, bridge: Bridge | None) -> None:
    """Both checkpoints must already be known to be signed by the same log."""
    smaller, larger = by_size(one, other)
    if smaller.size == larger.size:
        bridge = Bridge(larger.root, [])
    elif smaller.size == 0:
        return
    elif bridge is None:
        raise Contradiction("the proof that joins two checkpoints is missing")
    else:
        merkle.check_consistency(smaller.size, larger.size, bridge.root, larger.root, bridge.proof)
    if bridge.root != smaller.root:
        raise Fork(smaller, larger, bridge)
