"""The Merkle Mountain Range of a Checkpointed Local Log (draft-mih-scitt-checkpointed-local-log).

The leaves fill perfect trees, one for each bit of their count, tallest first. Nodes are numbered
from 1 in the order in which they are made, and a size counts nodes, not leaves.

    leaf   = SHA-256(0x00 || capsule id)
    parent = SHA-256(its number in 64 bits || left || right)
    root   = the peaks, folded from the right as SHA-256(right || left)
"""

from collections.abc import Sequence
from functools import reduce
from hashlib import sha256
from typing import NamedTuple

from ..problems import Contradiction, Malformed
from ..tlog.merkle import leaf_hash, peaks_of

MAX_SIZE = 2**50 - 1


class _Subtree(NamedTuple):
    start: int
    height: int

    @property
    def end(self) -> int:
        return self.start + (1 << self.height)

    def hash(self, left: bytes, right: bytes) -> bytes:
        number = size_of(self.end - 1) + 1 + self.height
        return sha256(number.to_bytes(8) + left + right).digest()


class InclusionProof(NamedTuple):
    """The path from a leaf up to its peak, and the peaks on either side of that one."""

    path: Sequence[bytes]
    left: Sequence[bytes]
    right: Sequence[bytes]


class Extension(NamedTuple):
    """The peaks of a smaller and a larger range, and each old peak's path up to a new one."""

    old_peaks: Sequence[bytes]
    paths: Sequence[Sequence[bytes]]
    new_peaks: Sequence[bytes]


def size_of(leaves: int) -> int:
    """How many nodes a range of so many leaves has."""
    return 2 * leaves - leaves.bit_count()


def leaves_in(size: int) -> int:
    """The inverse of `size_of`. Not every number is a size."""
    leaves = 0
    for height in reversed(range(MAX_SIZE.bit_length())):
        if size_of(leaves | 1 << height) <= size:
            leaves |= 1 << height
    if size > MAX_SIZE or size_of(leaves) != size:
        raise Malformed(f"{size:,} is not the size of a Merkle Mountain Range")
    return leaves


def _mountains(leaves: int) -> list[_Subtree]:
    return [_Subtree(number << height, height) for height, number in peaks_of(0, leaves)]


def root_of(peaks: Sequence[bytes], leaves: int) -> bytes:
    """The root of a range of so many leaves, which must have just these peaks."""
    if len(peaks) != leaves.bit_count():
        raise Contradiction(
            f"a log of {leaves:,} entries does not have {len(peaks):,} peaks", "bad_proof"
        )
    return reduce(lambda r, left: sha256(r + left).digest(), reversed(peaks or [bytes(32)]))


def _climb(at: _Subtree, node: bytes, path: Sequence[bytes], leaves: int) -> tuple[int, bytes]:
    """Which peak stands over a node, and the hash that the path gives that peak."""
    mountains = _mountains(leaves)
    peak = sum(mountain.end <= at.start for mountain in mountains)
    if at.end > leaves or len(path) != mountains[peak].height - at.height:
        raise Contradiction(
            "the proof does not fit that position in a log of this size", "bad_proof"
        )
    for height, sibling in enumerate(path, at.height + 1):
        parent = _Subtree(at.start >> height << height, height)
        on_right = at.start >> height - 1 & 1
        node = parent.hash(sibling, node) if on_right else parent.hash(node, sibling)
    return peak, node


def check_inclusion(
    entry: bytes, index: int, proof: InclusionProof, leaves: int, root: bytes
) -> None:
    """`entry` is the leaf at `index`, counting from 0."""
    peak, node = _climb(_Subtree(index, 0), leaf_hash(entry), proof.path, leaves)
    if len(proof.left) != peak or root_of([*proof.left, node, *proof.right], leaves) != root:
        raise Contradiction(
            "the proof of membership does not lead to the checkpoint's root", "bad_proof"
        )


def check_tail(entries: Sequence[bytes], left: Sequence[bytes], leaves: int, root: bytes) -> None:
    """`entries` are the last leaves. `left` has each largest subtree before them, in order."""
    first, supplied = leaves - len(entries), iter(left)
    # Those subtrees are the peaks that the range had before it grew by the entries.
    if first < 0 or len(left) != first.bit_count():
        raise Contradiction(
            "the range proof does not fit that stretch of a log of this size", "bad_proof"
        )

    def rebuilt(tree: _Subtree) -> bytes:
        if tree.end <= first:
            return next(supplied)
        if tree.height == 0:
            return leaf_hash(entries[tree.start - first])
        half = _Subtree(tree.start, tree.height - 1)
        return tree.hash(rebuilt(half), rebuilt(half._replace(start=half.end)))

    if root_of(list(map(rebuilt, _mountains(leaves))), leaves) != root:
        raise Contradiction("the range proof does not lead to the checkpoint's root", "bad_proof")


def check_extension(
    proof: Extension, old_leaves: int, old_root: bytes, new_leaves: int, new_root: bytes
) -> None:
    """The larger range starts with every leaf of the smaller."""
    broken = Contradiction(
        "the checkpoint does not extend the one that it names before it", "bad_proof"
    )
    roots = root_of(proof.old_peaks, old_leaves), root_of(proof.new_peaks, new_leaves)
    if roots != (old_root, new_root) or len(proof.paths) != len(proof.old_peaks):
        raise broken
    for old, node, path in zip(_mountains(old_leaves), proof.old_peaks, proof.paths, strict=True):
        peak, reached = _climb(old, node, path, new_leaves)
        if reached != proof.new_peaks[peak]:
            raise broken
