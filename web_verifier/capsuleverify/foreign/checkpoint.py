"""The checkpoint of a Checkpointed Local Log, in its two signed forms.

    18([<<{1: -8, 3: "application/cll-checkpoint+cbor", 4: key, 15: {1: log id, 2: "id#size"}}>>,
        {}, <<{"kind": "cll-checkpoint", "log_size", "commitment": <<[peak, ...]>>, "prev_size",
               "prev_commitment", "issued_at", ? "cadence", ? "consistency_proof"}>>, signature])

The older form is the JSON of `CllCheckpoint`, with a signature over its digest in hex. Either names
its own key, so a signature that holds says nothing until the reader knows that key.
"""

import json
from hashlib import sha256
from typing import Any, NamedTuple

from ..ports import Signature, Verify, holds
from ..problems import Contradiction, Malformed, Unproven
from ..scitt import cose
from . import mmr
from .members import Members, hashes

MAX_CHECKPOINT_BYTES = 128 * 1024

_CONTENT_TYPE = "application/cll-checkpoint+cbor"
_JSON_FORM = {"v": 1, "kind": "mmr_checkpoint"}
_HEADERS = {cose.ALGORITHM, cose.CONTENT_TYPE, cose.KEY_ID, cose.CLAIMS}


class MountainRange(NamedTuple):
    """The Merkle Mountain Range that a checkpoint commits to."""

    leaves: int
    root: bytes

    @property
    def size(self) -> int:
        """How many nodes the tree has."""
        return mmr.size_of(self.leaves)


class CllCheckpoint(NamedTuple):
    """What a checkpoint says, under the names and in the spellings of its JSON form."""

    log_id: str
    mmr_size: int
    root: str
    prev_size: int
    prev_root: str
    key_id: str
    timestamp: str

    @property
    def tree(self) -> MountainRange:
        return MountainRange(mmr.leaves_in(self.mmr_size), bytes.fromhex(self.root))

    @property
    def digest(self) -> bytes:
        """What the JSON form signs. It escapes all but ASCII, so it is not JCS."""
        body = json.dumps(_JSON_FORM | self._asdict(), sort_keys=True, separators=(",", ":"))
        return sha256(body.encode()).digest()


async def open_cose(data: bytes, verify: Verify) -> tuple[CllCheckpoint, Members]:
    """What a COSE checkpoint says once it holds under its own key, and its claims as read."""
    if len(data) > MAX_CHECKPOINT_BYTES:
        raise Unproven("the checkpoint is over the limit of 128 KiB", "too_large")
    try:
        message = cose.parse(data)
    except Malformed as error:
        raise Malformed(f"the signed checkpoint is malformed: {error}") from None
    header, key = message.protected, message.protected.get(cose.KEY_ID)
    if not cose.is_int(header.get(cose.ALGORITHM), cose.EDDSA):
        raise Unproven("the checkpoint is signed with an algorithm other than EdDSA", "unsupported")
    if not isinstance(key, bytes) or message.payload is None:
        raise Malformed("the signed checkpoint lacks its key or its claims")
    signed = cose.to_be_signed(message.protected_bytes, message.payload)
    await _check_signature(Signature(key, signed, message.signature), verify)
    if header.get(cose.CONTENT_TYPE) != _CONTENT_TYPE:
        raise Contradiction("what is signed is not a checkpoint", "mismatch")
    if message.unprotected or header.keys() != _HEADERS:
        raise Unproven(
            "the signed checkpoint's headers are not the ones that we read", "unsupported"
        )

    claims = Members(_as_json(cose.decode(message.payload)), "the signed checkpoint")
    claims.supported(kind="cll-checkpoint")
    names, size = cose.header(header[cose.CLAIMS]), claims.number("log_size")
    log_id = names.get(cose.ISSUER)
    if not (log_id and isinstance(log_id, str)) or names.get(cose.SUBJECT) != f"{log_id}#{size}":
        raise Malformed("the signed checkpoint does not name its log and its size")
    if "cadence" in claims:
        claims.number("cadence")

    root, before, root_before = _root(claims, "commitment", size), claims.number("prev_size"), ""
    if before:
        root_before = _root(claims, "prev_commitment", before)
    elif "prev_commitment" in claims:
        claims.agree("its being the first", prev_commitment="")
    head = CllCheckpoint(
        log_id, size, root, before, root_before, key.hex(), claims.text("issued_at")
    )
    if before:
        check_extends(head, claims.object("consistency_proof"))
    return head, claims


async def open_json(stated: Members, verify: Verify) -> CllCheckpoint:
    """What a JSON checkpoint says, once it holds under its own key."""
    stated.supported(**_JSON_FORM)
    before, key = stated.number("prev_size"), stated.hash("key_id")
    if not before:
        stated.agree("its being the first", prev_root="")
    head = CllCheckpoint(
        stated.text("log_id"),
        stated.number("mmr_size"),
        stated.hash("root").hex(),
        before,
        stated.hash("prev_root").hex() if before else "",
        key.hex(),
        stated.text("timestamp"),
    )
    value = stated.hex("signature")
    await _check_signature(Signature(key, head.digest.hex().encode(), value), verify)
    return head


def check_extends(head: CllCheckpoint, proof: Members) -> None:
    """The checkpoint's log starts with the whole of the earlier one that it names."""
    proof.agree("the checkpoint", size_a=head.prev_size, size_b=head.mmr_size)
    paths = [hashes(path, proof.path("witness")) for path in proof.items("witness")]
    extension = mmr.Extension(proof.hashes("old_peaks"), paths, proof.hashes("new_peaks"))
    earlier = mmr.leaves_in(head.prev_size), bytes.fromhex(head.prev_root)
    mmr.check_extension(extension, *earlier, *head.tree)


def check_included(capsule_id: str, seq: int, proof: Members, tree: MountainRange) -> None:
    """The capsule is in the log at `seq`, which counts from 1."""
    proof.supported(v=1, kind="inclusion")
    proof.agree("the checkpoint", size=tree.size)
    proof.agree("the record's seq", leaf_index=seq - 1)
    inclusion = mmr.InclusionProof(*map(proof.hashes, ("witness", "peaks_left", "peaks_right")))
    mmr.check_inclusion(bytes.fromhex(capsule_id), proof.number("leaf_index"), inclusion, *tree)


async def _check_signature(signature: Signature, verify: Verify) -> None:
    if not all(await holds(verify, [signature])):
        raise Contradiction("the checkpoint's signature is not valid", "bad_signature")


def _root(claims: Members, name: str, size: int) -> str:
    peaks = hashes(_as_json(cose.decode(claims.hex(name))), claims.path(name))
    return mmr.root_of(peaks, mmr.leaves_in(size)).hex()


def _as_json(value: Any) -> Any:
    """CBOR with its bytes in hex, so that one reader serves both forms of a proof."""
    if isinstance(value, dict):
        return {str(label): _as_json(item) for label, item in cose.header(value).items()}
    if isinstance(value, list):
        return list(map(_as_json, value))
    return value.hex() if isinstance(value, bytes) else value
