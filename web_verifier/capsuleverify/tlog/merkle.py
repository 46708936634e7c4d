"""The Merkle tree of RFC 9162, §2.1, with SHA-256.

A proof is the hashes of a list of subtrees, each named here by its span of leaves. That list
follows from the sizes and the index alone, so a proof of any other length is refused.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256

from ..problems import Contradiction

HASH_SIZE = 32
EMPTY_ROOT = sha256().digest()

Span = tuple[int, int]  # leaves start <= i < end


def leaf_hash(entry: bytes) -> bytes:
    return sha256(b"\x00" + entry).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


def fold(peaks: Sequence[bytes]) -> bytes:
    """The root over perfect subtrees given from left to right, largest first."""
    if not peaks:
        return EMPTY_ROOT
    root = peaks[-1]
    for peak in peaks[-2::-1]:
        root = node_hash(peak, root)
    return root


def peaks_of(start: int, end: int) -> list[tuple[int, int]]:
    """The `(height, number)` of each perfect subtree that a subtree's span is made of."""
    peaks = []
    while start < end:
        height = (end - start).bit_length() - 1
        peaks.append((height, start >> height))
        start += 1 << height
    return peaks


def inclusion_spans(index: int, size: int, height: int = 0) -> list[Span]:
    """The siblings met on the way up to the root from the node over leaf `index` at `height`."""
    spans = []
    while 1 << height < size:
        start = ((index >> height) ^ 1) << height
        if start < size:
            spans.append((start, min(start + (1 << height), size)))
        height += 1
    return spans


def consistency_spans(old: int, new: int) -> list[Span]:
    """The old tree's last peak, unless it is that whole tree, then the way up from that peak."""
    if old in (0, new):
        return []
    width = old & -old
    peak = [] if width == old else [(old - width, old)]
    return peak + inclusion_spans(old - 1, new, width.bit_length() - 1)


def _check_shape(proof: Sequence[bytes], length: int) -> None:
    if len(proof) != length or not {HASH_SIZE}.issuperset(map(len, proof)):
        raise Contradiction("the proof has the wrong shape for its tree", "bad_proof")


def _paired(spans: list[Span], proof: Sequence[bytes]) -> list[tuple[Span, bytes]]:
    _check_shape(proof, len(spans))
    return list(zip(spans, proof, strict=True))


def root_from_inclusion(index: int, size: int, leaf: bytes, proof: Sequence[bytes]) -> bytes:
    """The root to which a proof leads from a leaf hash. It is still to be compared."""
    if not 0 <= index < size < 1 << 64 or len(leaf) != HASH_SIZE:
        raise Contradiction("the proof is for a leaf outside its tree", "bad_proof")
    # Above the height where its path meets the last leaf's, a node has only siblings on its left.
    meeting = (index ^ (size - 1)).bit_length()
    _check_shape(proof, meeting + (index >> meeting).bit_count())
    node = leaf
    for height, sibling in enumerate(proof):
        on_left = height >= meeting or index >> height & 1
        node = node_hash(sibling, node) if on_left else node_hash(node, sibling)
    return node


def check_inclusion(
    index: int, size: int, leaf: bytes, proof: Sequence[bytes], root: bytes
) -> None:
    """Prove that a leaf hash is at this index of the tree with this root."""
    if root_from_inclusion(index, size, leaf, proof) != root:
        raise Contradiction("the inclusion proof does not lead to the signed root", "bad_proof")


def root_before(index: int, size: int, proof: Sequence[bytes]) -> bytes:
    """The root that the tree had before a leaf was added: the left siblings of its proof."""
    left = [
        node for (start, _), node in _paired(inclusion_spans(index, size), proof) if start < index
    ]
    return fold(left[::-1])


def check_consistency(
    old: int, new: int, old_root: bytes, new_root: bytes, proof: Sequence[bytes]
) -> None:
    """Prove that one tree is a prefix of another. The empty tree has no such proof."""
    if not 0 < old <= new:
        raise Contradiction("there is no consistency proof between these sizes", "bad_proof")
    earlier = later = old_root
    for (start, end), node in _paired(consistency_spans(old, new), proof):
        if end == old:
            earlier = later = node
        elif start < old:
            earlier, later = node_hash(node, earlier), node_hash(node, later)
        else:
            later = node_hash(later, node)
    if (earlier, later) != (old_root, new_root):
        raise Contradiction("the consistency proof does not join the two roots", "bad_proof")


@dataclass(slots=True)
class Frontier:
    """The peaks of a tree: all that is needed to grow it."""

    size: int
    peaks: list[bytes]

    def append(self, leaf: bytes) -> list[bytes]:
        """Add a leaf, and return its inclusion proof in the tree that ends with it."""
        proof = self.peaks[::-1]
        self.size += 1
        for _ in range((self.size & -self.size).bit_length() - 1):
            leaf = node_hash(self.peaks.pop(), leaf)
        self.peaks.append(leaf)
        return proof

    def root(self) -> bytes:
        return fold(self.peaks)
