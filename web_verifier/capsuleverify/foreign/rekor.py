"""Sigstore's Rekor as a witness: a `dsse` entry whose payload is the signed checkpoint.

The receipt is the entry as Rekor's version 1 API returns it. Rekor signs it twice, with ECDSA over
P-256: as a promise (the signed entry timestamp), and through a proof into its own checkpoint.
"""

from collections.abc import Iterable
from hashlib import sha256
from typing import NamedTuple

from .. import strictjson
from ..capsule.canonical import jcs
from ..ports import Signature, Verify, holds
from ..problems import Contradiction, Malformed, Unproven
from ..scitt.keys import ServiceKey, ed25519_pem
from ..text import b64, unb64
from ..tlog import merkle
from ..tlog.checkpoint import parse_checkpoint
from .members import Members


class Logged(NamedTuple):
    """An entry that Rekor has signed."""

    body: bytes
    position: int
    tree_size: int
    """0 if Rekor has only promised to include it."""
    key: str


async def check_logged(entry: Members, keys: Iterable[ServiceKey], verify: Verify) -> Logged:
    """The entry holds under the one of these keys that it names."""
    log_id, size = entry.hash("logID"), 0
    key = next((key for key in keys if key.fingerprint == log_id.hex()), None)
    if key is None:
        raise Unproven(f"you gave no service key with the fingerprint {log_id.hex()}")
    if key.algorithm != "ES256":
        raise Unproven("Rekor's receipts are read only under a P-256 key")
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
        raise Contradiction("its uuid names another entry")
    questions = [Signature(key.public, message, _r_and_s(der), "ES256") for message, der in signed]
    if not all(await holds(verify, questions)):
        raise Contradiction("Rekor's signature is not valid")
    if unread := next(entry.unread(), None):
        raise Unproven(f"{unread} is a member that we do not check")
    return Logged(body, promise["logIndex"], size, key.fingerprint)


def check_about(body: bytes, checkpoint: bytes, log_key: bytes) -> None:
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
    raise Contradiction("Rekor's entry is not of this checkpoint under the log's key")


def _r_and_s(der: bytes) -> bytes:
    """An ECDSA signature as the port takes it, from SEQUENCE {INTEGER r, INTEGER s}."""
    numbers, rest = [], der[2:]
    while len(rest) > 2 and rest[0] == 2 and rest[1] <= len(rest) - 2:
        numbers.append(rest[2 : 2 + rest[1]].lstrip(b"\0").rjust(32, b"\0"))
        rest = rest[2 + rest[1] :]
    if rest or list(der[:2]) != [0x30, len(der) - 2] or list(map(len, numbers)) != [32, 32]:
        raise Malformed("Rekor's signature is not DER")
    return b"".join(numbers)
