"""Checking another transparency service's receipt of inclusion (RFC 9942).

Services differ in what they take as the entry, so each candidate is tried. That is safe: the root
is signed, and only the entry that was logged leads to it. They also differ in their trees:

| Label 395 | Tree | Defined in |
|---|---|---|
| 1 | RFC 9162 | RFC 9942 |
| 2 | CCF | draft-ietf-scitt-receipts-ccf-profile |
| 3 | Merkle mountain range | draft-bryce-cose-receipts-mmr-profile |
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import compress
from typing import Any, NamedTuple, TypeGuard

from ..ports import Algorithm, Signature, Verify, holds
from ..problems import Contradiction, Malformed, Unproven
from ..text import quoted
from ..tlog import merkle
from . import cose, foreign
from .keys import KEY_FORMS, ServiceKey
from .receipt import INCLUSION, MAX_RECEIPT_BYTES, PROOFS, RFC9162, STRUCTURE, inclusion_of
from .service_keys import is_named, kid_bytes

MAX_PROOFS = 16
_MAX_PATH = 64
_UNDERSTOOD = (cose.ALGORITHM, cose.KEY_ID, cose.CLAIMS, STRUCTURE)


class OtherService(Unproven):
    """None of the reader's keys is known to be the one that signed the receipt."""

    code = "other_service"


@dataclass(frozen=True)
class Proven:
    """What a receipt that holds shows. The names and the time are the service's own word."""

    leaf: str
    root: str
    algorithm: Algorithm
    structure: str
    tree_size: int | None
    leaf_index: int | None
    key: str
    """The fingerprint of the key under which it holds."""
    issuer: str
    issued_at: int | None


class Reached(NamedTuple):
    """Where a proof leads. A CCF proof states no position, and only RFC 9162's states a size."""

    root: bytes
    position: int | None = None
    size: int | None = None


class TreeKind(NamedTuple):
    """`climb(proof, leaf(entry))` is None if the proof cannot be for that entry."""

    name: str
    climb: Callable[[Any, bytes], Reached | None]
    leaf: Callable[[bytes], bytes] = lambda digest: digest


async def check_receipt(
    receipt: bytes,
    leaves: foreign.Leaves,
    keys: Sequence[ServiceKey],
    verify: Verify,
    *,
    meant: bool = False,
) -> Proven:
    """Prove that one of `leaves` is in a tree whose root one of `keys` signed.

    A receipt that does not hold is a `Contradiction` only under its own key: one that it names, or
    any that the reader `meant` for this very receipt. Otherwise it may be an `OtherService`'s.
    """
    message, algorithm, tree = _open(receipt)
    kid = kid_bytes(message.protected.get(cose.KEY_ID, message.unprotected.get(cose.KEY_ID)))
    named = [key for key in keys if is_named(key, kid)]
    chosen = named or [key for key in keys if not (kid and key.kid)]
    if not chosen:
        raise _other_service(message, kid)

    proofs = _proofs(message)
    tries = [
        (name, climb, key, number)
        for name, leaf in zip(leaves, map(tree.leaf, leaves.values()), strict=True)
        for number, proof in enumerate(proofs)
        if (climb := tree.climb(proof, leaf)) and message.payload in (None, climb.root)
        for key in chosen
        if key.algorithm == algorithm
    ]
    questions = [
        Signature(
            key.public,
            cose.to_be_signed(message.protected_bytes, climb.root),
            message.signature,
            algorithm,
        )
        for _, climb, key, _ in tries
    ]
    if held := list(compress(tries, await holds(verify, questions))):
        if len({number for *_, number in held}) < len(proofs):
            raise Unproven(
                "the receipt holds, but has other proofs that are not for this entry", "unsupported"
            )
        (name, climb, key, _), (issuer, _, time) = held[0], foreign.claims_of(message)
        place = tree.name, climb.size, climb.position
        return Proven(name, climb.root.hex(), algorithm, *place, key.fingerprint, issuer, time)

    if not (named or meant):
        raise _other_service(message, kid)
    if all(key.algorithm != algorithm for key in chosen):
        raise Contradiction(
            f"the key is for {chosen[0].algorithm}, and the receipt is not", "wrong_key"
        )
    if tree is MOUNTAIN_RANGE and len(leaves) > 1:
        raise Unproven(
            "the receipt holds for no form of the statement. DataTrails logs an event that wraps "
            "the statement, so its receipts can be checked only for that event's leaf hash",
            "unsupported",
        )
    raise Contradiction("the receipt does not hold for this entry under this key", "bad_signature")


def _open(receipt: bytes) -> tuple[cose.Sign1, Algorithm, TreeKind]:
    """A receipt of a kind that we do not know contradicts nothing."""
    if len(receipt) > MAX_RECEIPT_BYTES:
        raise Unproven("the receipt is over the limit of 64 KiB", "too_large")
    try:
        message = foreign.parse(receipt)
    except Malformed as error:
        raise Unproven(
            f"the receipt is not in the format of RFC 9942: {error}", "unsupported"
        ) from None
    label, structure = map(message.protected.get, (cose.ALGORITHM, STRUCTURE))
    if structure is None:
        raise Unproven(
            "the receipt names no kind of tree, as RFC 9942 would have it do", "unsupported"
        )
    if type(structure) is not int or structure not in TREES:
        raise Unproven(
            f"the receipt's kind of tree, {_shown(structure)}, is not supported", "unsupported"
        )
    known = [name for name, form in KEY_FORMS.items() if label in form.labels]
    if type(label) is not int or not known:
        raise Unproven(
            f"the receipt's signature algorithm, {_shown(label)}, is not supported", "unsupported"
        )
    critical = message.protected.get(cose.CRITICAL, [])
    for needed in critical if isinstance(critical, list) else [None]:
        if type(needed) is not int or needed not in _UNDERSTOOD:
            raise Unproven(
                f"the receipt's critical header {_shown(needed)} is not understood", "unsupported"
            )
    return message, known[0], TREES[structure]


def _proofs(message: cose.Sign1) -> list[Any]:
    by_kind = message.unprotected.get(PROOFS)
    proofs = by_kind.get(INCLUSION) if isinstance(by_kind, dict) else None
    if not (isinstance(proofs, list) and proofs):
        raise Unproven(
            "the receipt holds no proof of inclusion, and no other kind is supported", "unsupported"
        )
    if len(proofs) > MAX_PROOFS:
        raise Unproven(f"the receipt has more than the limit of {MAX_PROOFS} proofs", "too_large")
    return [foreign.decode(proof) if isinstance(proof, bytes) else proof for proof in proofs]


def _shown(label: object) -> str:
    return str(label) if type(label) is int else quoted(label, 40)


def _other_service(message: cose.Sign1, kid: bytes) -> OtherService:
    issuer = foreign.claims_of(message).issuer
    name = kid.decode() if kid.isascii() and kid.decode().isprintable() else kid.hex()
    clues = [
        f"the {what} {quoted(clue)}" for what, clue in [("issuer", issuer), ("key", name)] if clue
    ]
    names = f"; it names {' and '.join(clues)}" if clues else ""
    return OtherService(f"you gave no service key under which the receipt holds{names}")


def _is_hash(value: object) -> TypeGuard[bytes]:
    return isinstance(value, bytes) and len(value) == merkle.HASH_SIZE


def _rfc9162(proof: Any, leaf: bytes) -> Reached:
    size, position, path = inclusion_of(proof)
    return Reached(merkle.root_from_inclusion(position, size, leaf, path), position, size)


def _ccf(proof: Any, entry: bytes) -> Reached | None:
    """A leaf is (write set digest, commit evidence, entry's digest), and nodes have no prefix."""
    match proof:
        case {1: [writes, str(commit), claim], 2: list(path)} if (
            _is_hash(writes) and _is_hash(claim) and len(path) <= _MAX_PATH
        ):
            node = sha256(writes + sha256(commit.encode()).digest() + claim).digest()
        case {1: int()}:
            raise Unproven(
                "its tree is a mountain range from before those had their own label", "unsupported"
            )
        case _:
            raise Malformed("its CCF proof is malformed")
    for step in path:
        match step:
            case [bool(left), sibling] if _is_hash(sibling):
                node = sha256(sibling + node if left else node + sibling).digest()
            case _:
                raise Malformed("a step of its CCF proof is malformed")
    return Reached(node) if claim == entry else None


def _leaf_number(index: int) -> int | None:
    """Which leaf the node at `index` is, when nodes are numbered in post-order. None if inner."""
    leaves = 0
    for height in range(_MAX_PATH, -1, -1):
        if index >= (nodes := (2 << height) - 1):
            index, leaves = index - nodes, leaves + (1 << height)
    return None if index else leaves


def _mountain_range(proof: Any, entry: bytes) -> Reached | None:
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
    return Reached(node, leaf)


MOUNTAIN_RANGE = TreeKind("MMR", _mountain_range)
TREES = {
    RFC9162: TreeKind("RFC 9162", _rfc9162, merkle.leaf_hash),
    2: TreeKind("CCF", _ccf),
    3: MOUNTAIN_RANGE,
}
