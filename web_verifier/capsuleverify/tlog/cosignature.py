"""A witness's timed signature on a checkpoint (c2sp.org/tlog-cosignature).

The value is a 64-bit POSIX time and then a signature, by Ed25519 or ML-DSA-44.
"""

from collections.abc import Callable
from hashlib import sha256

from ..ports import Signature, Verify, holds
from ..problems import Contradiction
from ..text import quoted
from .checkpoint import Checkpoint, ml_dsa_signature
from .note import ML_DSA_44, SignatureLine, VerifierKey

_LAST_TIME = 2**63 - 1


def _v1_message(checkpoint: Checkpoint, time: int) -> bytes:
    return f"cosignature/v1\ntime {time}\n{checkpoint.note.text}".encode()


def _question(checkpoint: Checkpoint, key: VerifierKey, value: bytes) -> Signature:
    if key.kind == ML_DSA_44:
        return ml_dsa_signature(checkpoint, key, value)
    return Signature(key.public, _v1_message(checkpoint, int.from_bytes(value[:8])), value[8:])


def witnessed_path(key: VerifierKey) -> str:
    """Where a site keeps the last checkpoint that this witness cosigned. Key ids could collide."""
    return f"witnessed/{sha256(str(key).encode()).hexdigest()}/checkpoint"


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
