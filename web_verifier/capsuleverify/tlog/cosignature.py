"""A witness's timed signature on a checkpoint (c2sp.org/tlog-cosignature).

The value is a 64-bit POSIX time and then a signature, by Ed25519 or ML-DSA-44.
"""

from collections.abc import Callable

from ..ports import Signature, Verify, holds
from ..problems import Contradiction
from ..text import quoted
from .checkpoint import Checkpoint
from .note import COSIGNATURE_V1, SignatureLine, VerifierKey

_LAST_TIME = 2**63 - 1


def _v1_message(checkpoint: Checkpoint, time: int) -> bytes:
    return f"cosignature/v1\ntime {time}\n{checkpoint.note.text}".encode()


def _short(text: str) -> bytes:
    data = text.encode()
    if len(data) > 255:
        raise Contradiction("a name is too long for an ML-DSA-44 cosignature", "bad_signature")
    return bytes([len(data)]) + data


def _question(checkpoint: Checkpoint, key: VerifierKey, value: bytes) -> Signature:
    time, signature = value[:8], value[8:]
    if key.kind == COSIGNATURE_V1:
        return Signature(key.public, _v1_message(checkpoint, int.from_bytes(time)), signature)
    subtree = bytes(8) + checkpoint.size.to_bytes(8) + checkpoint.root
    message = b"subtree/v1\n\0" + _short(key.name) + time + _short(checkpoint.origin) + subtree
    return Signature(key.public, message, signature, "ML-DSA-44")


async def cosigned_at(checkpoint: Checkpoint, key: VerifierKey, verify: Verify) -> int | None:
    """When the witness cosigned, or None if it has not. A false line in its name contradicts."""
    offered = checkpoint.note.signatures_by(key)
    times = [int.from_bytes(value[:8]) for value in offered]
    valid = await holds(verify, [_question(checkpoint, key, value) for value in offered])
    if not all(valid) or any(time > _LAST_TIME for time in times):
        raise Contradiction(f"the cosignature by {quoted(key.name)} is not valid", "bad_signature")
    return max(times, default=None)


def make_cosignature(
    checkpoint: Checkpoint, time: int, key: VerifierKey, sign: Callable[[bytes], bytes]
) -> SignatureLine:
    """The Ed25519 line in which a witness says that it saw this checkpoint by then."""
    return SignatureLine(key.name, key.id, time.to_bytes(8) + sign(_v1_message(checkpoint, time)))
