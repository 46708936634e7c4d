"""Witnesses' receipts for a checkpoint, as capsule-emit lists them beside it.

    {"ts_url": ..., "entry_hash": ..., "receipt_b64": ..., "leaf_index": ..., "tree_size": ...}

The address says how the witness was asked, and so what its receipt is over. It is not signed: a
receipt counts only under a service key that the reader supplied, and is shown under that key.
"""

from collections.abc import Sequence
from hashlib import sha256

from .. import strictjson
from ..ports import Verify
from ..problems import Unproven
from ..scitt import cose, foreign
from ..scitt.keys import ServiceKey
from ..scitt.receipt import RFC9162, STRUCTURE
from ..scitt.service_receipt import Proven, check_receipt
from ..text import unb64
from . import rekor
from .checkpoint import Head
from .members import Members

MAX_STAMPS = 64

_ES256 = -7
_FORMS = [(cose.EDDSA, RFC9162, None), (_ES256, RFC9162, None)]


async def check_stamp(
    stamp: Members, head: Head, signed: bytes | None, keys: Sequence[ServiceKey], verify: Verify
) -> str:
    """The fingerprint of the key whose witness took the checkpoint. `signed` is its COSE form."""
    scheme, entry = stamp.text("ts_url").lower().partition("://")[0], sha256(head.digest).digest()
    stamp.agree("the checkpoint", entry_hash=entry.hex())
    receipt = unb64(stamp.text("receipt_b64"))
    if "is_stub" in stamp and stamp.take("is_stub") is not False:
        raise Unproven("it is a stub, made in place of a receipt: no witness saw the checkpoint")
    if not scheme.startswith(("rekor+", "scrapi+")):
        proven = await _check_cose(receipt, entry, keys, verify)
        stamp.agree("the receipt", leaf_index=proven.leaf_index, tree_size=proven.tree_size)
        return proven.key
    if signed is None:
        raise Unproven("it is over the checkpoint's COSE form, which the file lacks")

    if scheme.startswith("scrapi+"):
        proven = await _check_cose(receipt, sha256(signed).digest(), keys, verify)
        for name, value in ("leaf_index", proven.leaf_index), ("tree_size", proven.tree_size):
            if stamp.number(name):  # capsule-emit writes 0, because SCRAPI does not tell it.
                stamp.agree("the receipt", **{name: value})
        return proven.key

    logged = await rekor.check_logged(Members(strictjson.loads(receipt), "receipt"), keys, verify)
    rekor.check_about(logged.body, signed, bytes.fromhex(head.key_id))
    stamp.agree("the receipt", leaf_index=logged.position, tree_size=logged.tree_size)
    return logged.key


async def _check_cose(
    receipt: bytes, leaf: bytes, keys: Sequence[ServiceKey], verify: Verify
) -> Proven:
    """Bundles allow fewer forms of receipt than transparency services issue."""
    proven = await check_receipt(receipt, {"the checkpoint": leaf}, keys, verify)
    message = foreign.parse(receipt)
    form = message.protected[cose.ALGORITHM], message.protected[STRUCTURE], message.payload
    if form not in _FORMS or not receipt.startswith(cose.TAG):
        raise Unproven("it holds, but is not in a form that bundles allow")
    return proven
