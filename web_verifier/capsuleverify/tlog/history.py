"""Whether two signed checkpoints belong to one history, and the evidence when they do not.

A missing consistency proof shows nothing: the host may only be down. A fork is shown by proving
that the larger tree had some *other* root at the size of the smaller one.
"""

from typing import NamedTuple

from ..problems import Unproven
from . import merkle
from .checkpoint import Checkpoint
from .tree import Tree


class Bridge(NamedTuple):
    """The root that the larger of two trees had at the size of the smaller, with its proof."""

    root: bytes
    proof: list[bytes]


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


def root_at_smaller(one: Checkpoint, other: Checkpoint, bridge: Bridge | None) -> bytes:
    """The root that the larger tree is proved to have had at the size of the smaller."""
    smaller, larger = by_size(one, other)
    if not needs_bridge(one, other):
        return larger.root if smaller.size else merkle.EMPTY_ROOT
    if bridge is None:
        raise Unproven("only the log's tiles can join the two checkpoints", "no_bridge")
    merkle.check_consistency(smaller.size, larger.size, bridge.root, larger.root, bridge.proof)
    return bridge.root
