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
from ..scitt.keys import ServiceKey
from ..scitt.service_receipt import check_receipt
from ..text import unb64
from . import rekor
from .checkpoint import Head
from .members import Members

MAX_STAMPS = 64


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
        proven = await check_receipt(receipt, {"the checkpoint": entry}, keys, verify)
        stamp.agree("the receipt", leaf_index=proven.leaf_index, tree_size=proven.tree_size)
        return proven.key
    if signed is None:
        raise Unproven("it is over the checkpoint's COSE form, which the file lacks")

    if scheme.startswith("scrapi+"):
        proven = await check_receipt(
            receipt, {"the checkpoint": sha256(signed).digest()}, keys, verify
        )
        for name, value in ("leaf_index", proven.leaf_index), ("tree_size", proven.tree_size):
            if stamp.number(name):  # capsule-emit writes 0, because SCRAPI does not tell it.
                stamp.agree("the receipt", **{name: value})
        return proven.key

    logged = await rekor.check_logged(Members(strictjson.loads(receipt), "receipt"), keys, verify)
    rekor.check_about(logged.body, signed, bytes.fromhex(head.key_id))
    stamp.agree("the receipt", leaf_index=logged.position, tree_size=logged.tree_size)
    return logged.key
