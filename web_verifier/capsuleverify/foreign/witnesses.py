"""Witnesses' receipts for a checkpoint, as capsule-emit lists them beside it.

    {"ts_url": ..., "entry_hash": ..., "receipt_b64": ..., "leaf_index": ..., "tree_size": ...}

The address says how the witness was asked, and so what its receipt is over. It is not signed: a
receipt counts only under a service key that the reader supplied, and is shown under that key.

Most receipts are COSE. That of Sigstore's Rekor is a `dsse` entry whose payload is the signed
checkpoint, as Rekor's version 1 API returns it. Rekor signs it twice, with ECDSA over P-256: as a
promise (the signed entry timestamp), and through a proof into its own checkpoint.
"""

from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple

from .. import strictjson
from ..capsule.canonical import jcs
from ..ports import Signature, Verify, holds
from ..problems import Contradiction, Malformed, Unproven
from ..scitt import cose, foreign
from ..scitt.keys import ServiceKey, ed25519_pem
from ..scitt.receipt import RFC9162, STRUCTURE
from ..scitt.service_receipt import Proven, check_receipt
from ..text import b64, unb64
from ..tlog import merkle
from ..tlog.checkpoint import parse_checkpoint
from .checkpoint import CllCheckpoint
from .members import Members

_ES256 = -7
_FORMS = [(cose.EDDSA, RFC9162, None), (_ES256, RFC9162, None)]


async def check_witness(
    listed: Members,
    head: CllCheckpoint,
    signed: bytes | None,
    keys: Sequence[ServiceKey],
    verify: Verify,
) -> str:
    """The fingerprint of the key whose witness took the checkpoint. `signed` is its COSE form."""
    scheme, entry = listed.text("ts_url").lower().partition("://")[0], sha256(head.digest).digest()
    listed.agree("the checkpoint", entry_hash=entry.hex())
    receipt = unb64(listed.text("receipt_b64"))
    if "is_stub" in listed and listed.take("is_stub") is not False:
        raise Unproven(
            "it is a stub, made in place of a receipt: no witness saw the checkpoint", "unsigned"
        )
    if not scheme.startswith(("rekor+", "scrapi+")):
        proven = await _check_cose(receipt, entry, keys, verify)
        listed.agree("the receipt", leaf_index=proven.leaf_index, tree_size=proven.tree_size)
        return proven.key
    if signed is None:
        raise Unproven("it is over the checkpoint's COSE form, which the file lacks", "missing")

    if scheme.startswith("scrapi+"):
        proven = await _check_cose(receipt, sha256(signed).digest(), keys, verify)
        for name, value in ("leaf_index", proven.leaf_index), ("tree_size", proven.tree_size):
            if listed.number(name):  # capsule-emit writes 0, because SCRAPI does not tell it.
                listed.agree("the receipt", **{name: value})
        return proven.key

    logged = await _check_rekor(Members(strictjson.loads(receipt), "receipt"), keys, verify)
    _check_payload(logged.body, signed, bytes.fromhex(head.key_id))
    listed.agree("the receipt", leaf_index=logged.position, tree_size=logged.tree_size)
    return logged.key


async def _check_cose(
    receipt: bytes, leaf: bytes, keys: Sequence[ServiceKey], verify: Verify
) -> Proven:
    """Bundles allow fewer forms of receipt than transparency services issue."""
    proven = await check_receipt(receipt, {"the checkpoint": leaf}, keys, verify)
    message = foreign.parse(receipt)
    form = message.protected[cose.ALGORITHM], message.protected[STRUCTURE], message.payload
    if form not in _FORMS or not receipt.startswith(cose.TAG):
        raise Unproven("it holds, but is not in a form that bundles allow", "unsupported")
    return proven


class RekorEntry(NamedTuple):
    body: bytes
    position: int
    tree_size: int
    """0 if Rekor has only promised to include it."""
    key: str


async def _check_rekor(entry: Members, keys: Sequence[ServiceKey], verify: Verify) -> RekorEntry:
    """The entry holds under the one of these keys that it names."""
    log_id, size = entry.hash("logID"), 0
    key = next((key for key in keys if key.fingerprint == log_id.hex()), None)
    if key is None:
        raise Unproven(f"you gave no service key with the fingerprint {log_id.hex()}", "no_key")
    if key.algorithm != "ES256":
        raise Unproven("Rekor's receipts are read only under a P-256 key", "unsupported")
    body, proofs = unb64(entry.text("body")), entry.object("verification")
    promise = {name: entry.number(name) for name in ("integratedTime", "logIndex")}
    promised = jcs(promise | {"body": b64(body), "logID": log_id.hex()})
    signed = [(promised, unb64(proofs.text("signedEntryTimestamp")))]
    if "inclusionProof" in proofs:
        proof = proofs.object("inclusionProof")
        _, size, root, note = parse_checkpoint(proof.text("checkpoint").encode(errors="replace"))
        proof.agree("Rekor's checkpoint", treeSize=size, rootHash=root.hex())
        leaf, path = merkle.leaf_hash(body), proof.hashes("hashes")
        merkle.check_inclusion(proof.number("logIndex"), size, leaf, path, root)
        own = next((line for line in note.lines if line.key_id == log_id[:4]), note.lines[0])
        signed.append((note.text.encode(), own.value))
    if "uuid" in entry and not entry.text("uuid").endswith(merkle.leaf_hash(body).hex()):
        raise Contradiction("its uuid names another entry", "mismatch")
    questions = [Signature(key.public, message, _r_and_s(der), "ES256") for message, der in signed]
    if not all(await holds(verify, questions)):
        raise Contradiction("Rekor's signature is not valid", "bad_signature")
    if unread := next(entry.unread(), None):
        raise Unproven(f"{unread} is a member that we do not check", "unread")
    return RekorEntry(body, promise["logIndex"], size, key.fingerprint)


def _check_payload(body: bytes, checkpoint: bytes, log_key: bytes) -> None:
    """The entry is of this COSE checkpoint, and was submitted under the log's key alone."""
    match strictjson.loads(body):
        case {
            "kind": "dsse",
            "spec": {
                "payloadHash": {"algorithm": "sha256", "value": payload},
                "signatures": [{"verifier": verifier}],
            },
        } if payload == sha256(checkpoint).hexdigest():
            if unb64(verifier).split() == ed25519_pem(log_key).encode().split():
                return
    raise Contradiction("Rekor's entry is not of this checkpoint under the log's key", "mismatch")


def _r_and_s(der: bytes) -> bytes:
    """An ECDSA signature as the port takes it, from SEQUENCE {INTEGER r, INTEGER s}."""
    numbers, rest = [], der[2:]
    while len(rest) > 2 and rest[0] == 2 and rest[1] <= len(rest) - 2:
        numbers.append(rest[2 : 2 + rest[1]].lstrip(b"\0").rjust(32, b"\0"))
        rest = rest[2 + rest[1] :]
    if rest or list(der[:2]) != [0x30, len(der) - 2] or list(map(len, numbers)) != [32, 32]:
        raise Malformed("Rekor's signature is not DER")
    return b"".join(numbers)
