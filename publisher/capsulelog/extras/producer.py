"""A small producer: from a draft to a sealed, signed capsule."""

import copy
import re
from collections.abc import Mapping
from typing import Any

from capsuleverify.capsule.canonical import LOCAL_ONLY, capsule_id, jcs, json_digest, without
from capsuleverify.capsule.class1 import (
    FORMAT_VERSION,
    MAX_CAPSULE_BYTES,
    SPEC_VERSION,
    STRENGTH,
    check_capsule,
    derive_assurance,
)
from capsuleverify.capsule.disclosure import DIGESTS
from capsuleverify.capsule.envelope import make_envelope
from capsuleverify.problems import Malformed
from capsuleverify.strictjson import JsonObject

from ..errors import CapsulelogError, Refused
from ..files import StrPath, read_text
from ..keys import Signer

_SHORT_NAMES = {"agent_input": "input", "agent_output": "output"}


def read_secret(path: StrPath) -> bytes:
    """The seed of an Ed25519 private key that is in PEM (PKCS #8) or in hex."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    text = read_text(path).strip()
    if re.fullmatch("[0-9a-fA-F]{64}", text):
        return bytes.fromhex(text)
    try:
        key = load_pem_private_key(text.encode(), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise CapsulelogError(
            f"{path}: not an unencrypted Ed25519 private key in PEM or hex; make one with "
            "`openssl genpkey -algorithm ed25519`"
        )
    return key.private_bytes_raw()


def seal(draft: Mapping[str, Any], producer_secret: StrPath | bytes) -> JsonObject:
    """The capsule for a draft, with its envelope inline as `signature` and `key_id`.

    `producer_secret` is a key file, or a 32-byte Ed25519 seed. The draft's raw `input`, `output`,
    `request`, `response` and `reason` become digests, and are not kept.
    """
    seed = producer_secret if isinstance(producer_secret, bytes) else read_secret(producer_secret)
    if len(seed) != 32:
        raise CapsulelogError("an Ed25519 seed has 32 bytes")
    if not isinstance(draft, Mapping):
        raise Refused("a draft is a JSON object")
    versions = {
        "spec_version": SPEC_VERSION,
        "format_version": FORMAT_VERSION,
        "canonicalization_id": "jcs",
    }
    capsule = versions | without(copy.deepcopy(dict(draft)), "capsule_id", *LOCAL_ONLY)
    try:
        _digest_raw_values(capsule)
        if isinstance(claims := capsule.get("assurance", {}), dict):
            derived = derive_assurance(capsule)
            capsule["assurance"] = {
                axis: derived[axis] for axis in STRENGTH if axis in derived
            } | claims
        capsule["capsule_id"] = capsule_id(capsule)
    except Malformed as error:
        raise Refused(f"the draft cannot be sealed: {error}") from None

    # A producer must not write even the overclaims that a verifier merely remarks on.
    findings = check_capsule(capsule).findings
    faults = [str(f) for f in findings if f.severity != "info" or f.code == "assurance_overclaim"]
    if len(jcs(capsule)) > MAX_CAPSULE_BYTES:
        faults.append("it is over the limit of 256 KiB")
    if faults:
        raise Refused(f"the draft cannot be sealed: {'; '.join(faults)}")
    signer = Signer(seed)
    envelope = make_envelope(capsule["capsule_id"], signer.public, signer.sign)
    return capsule | {"signature": envelope.hex(), "key_id": signer.public.hex()}


def _digest_raw_values(capsule: JsonObject) -> None:
    """A raw value may stand at the top of the draft, or on the way to where its digest belongs."""
    for name, (*blocks, member) in DIGESTS.items():
        holders = [capsule]
        for block in blocks:
            if isinstance(holders[-1].get(block), dict):
                holders.append(holders[-1][block])
        spellings = {name, _SHORT_NAMES.get(name, name)}
        for raw in [holder.pop(s) for holder in holders for s in spellings if s in holder]:
            home = capsule
            for block in blocks:
                if not isinstance(home := home.setdefault(block, {}), dict):
                    raise Malformed(f"{block} must be an object")
            if home.setdefault(member, json_digest(raw)) != json_digest(raw):
                raise Malformed(f"the raw {name} does not match the {member} beside it")
