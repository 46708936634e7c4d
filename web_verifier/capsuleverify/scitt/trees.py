"""The kinds of tree that receipts come from. Each leads from an entry to the root that is signed.

| Label 395 | Tree | Defined in |
|---|---|---|
| 1 | RFC 9162 | RFC 9942 |
| 2 | CCF | draft-ietf-scitt-receipts-ccf-profile |
| 3 | Merkle mountain range | draft-bryce-cose-receipts-mmr-profile |
"""

from collections.abc import Callable
from hashlib import sha256
from typing import Any, NamedTuple, TypeGuard

from ..problems import Malformed, Unproven
from ..tlog import merkle
from .receipt import RFC9162, inclusion_of

_MAX_PATH = 64


class Climb(NamedTuple):
    """Where a proof leads. A CCF proof states no position, and only RFC 9162's states a size."""

    root: bytes
    position: int | None = None
    size: int | None = None


class Tree(NamedTuple):
    """`climb(proof, leaf(entry))` is None if the proof cannot be for that entry."""

    name: str
    climb: Callable[[Any, bytes], Climb | None]
    leaf: Callable[[bytes], bytes] = lambda digest: digest


def _is_hash(value: object) -> TypeGuard[bytes]:
    return isinstance(value, bytes) and len(value) == merkle.HASH_SIZE


def _rfc9162(proof: Any, leaf: bytes) -> Climb:
    size, position, path = inclusion_of(proof)
    return Climb(merkle.root_from_inclusion(position, size, leaf, path), position, size)


def _ccf(proof: Any, entry: bytes) -> Climb | None:
    """A leaf is (write set digest, commit evidence, entry's digest), and nodes have no prefix."""
    match proof:
        case {1: [writes, str(commit), claim], 2: list(path)} if (
            _is_hash(writes) and _is_hash(claim) and len(path) <= _MAX_PATH
        ):
            node = sha256(writes + sha256(commit.encode()).digest() + claim).digest()
        case {1: int()}:
            raise Unproven("its tree is a mountain range from before those had their own label")
        case _:
            raise Malformed("its CCF proof is malformed")
    for step in path:
        match step:
            case [bool(left), sibling] if _is_hash(sibling):
                node = sha256(sibling + node if left else node + sibling).digest()
            case _:
                raise Malformed("a step of its CCF proof is malformed")
    return Climb(node) if claim == entry else None


def _leaf_number(index: int) -> int | None:
    """Which leaf the node at `index` is, when nodes are numbered in post-order. None if inner."""
    leaves = 0
    for height in range(_MAX_PATH, -1, -1):
        if index >= (nodes := (2 << height) - 1):
            index, leaves = index - nodes, leaves + (1 << height)
    return None if index else leaves


def _mountain_range(proof: Any, entry: bytes) -> Climb | None:
    """A leaf is the entry's digest, and a parent commits to its own position, counted from 1."""
    match proof:
        # DataTrails' service writes a map, and nil for an empty path.
        case [index, list() | None as path] | {1: index, 2: list() | None as path} if (
            type(index) is int and 0 <= index < 1 << 63 and all(map(_is_hash, path or ()))
        ):
            leaf = _leaf_number(index)
        case _:
            raise Malformed("its proof is not [index, path]")
    # Leaves and parents are hashed alike, so only the index keeps a parent from passing for a leaf.
    if leaf is None or len(path or ()) >= _MAX_PATH:
        raise Malformed("its proof does not start at a leaf, or is longer than a tree is high")
    if not _is_hash(entry):
        return None
    node = entry
    for height, sibling in enumerate(path or ()):
        on_right = leaf >> height & 1
        index += 1 if on_right else 2 << height
        children = sibling + node if on_right else node + sibling
        node = sha256((index + 1).to_bytes(8) + children).digest()
    return Climb(node, leaf)


MOUNTAIN_RANGE = Tree("MMR", _mountain_range)
TREES = {
    RFC9162: Tree("RFC 9162", _rfc9162, merkle.leaf_hash),
    2: Tree("CCF", _ccf),
    3: MOUNTAIN_RANGE,
}
