"""A small producer: from a draft to a sealed, signed capsule."""

import copy
import hmac
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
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
from capsuleverify.capsule.disclosure import ALIASES, BLINDING, DIGESTS, blinded
from capsuleverify.capsule.envelope import make_envelope
from capsuleverify.problems import Malformed
from capsuleverify.strictjson import JsonObject

from ..errors import CapsulelogError, Refused, about
from ..keys import Signer
from ..keys.exposure import site_around
from ..system.files import StrPath, read_text, write_secret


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


def seal(
    draft: Mapping[str, Any],
    producer_secret: StrPath | bytes,
    *,
    values: StrPath | None = None,
    plain_digests: bool = False,
) -> JsonObject:
    """The capsule for a draft, with its envelope inline as `signature` and `key_id`.

    `producer_secret` is a key file, or a 32-byte Ed25519 seed. The draft's raw `input`, `output`,
    `request`, `response`, `reason` and `approved_input` become digests, which are blinded so that
    nobody can test a guess against them. The folder `values` keeps what a later disclosure needs.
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
        digested = _digest_raw_values(capsule, None if plain_digests else seed)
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
    if values is not None:
        _keep(digested, Path(values))
    signer = Signer(seed)
    envelope = make_envelope(capsule["capsule_id"], signer.public, signer.sign)
    return capsule | {"signature": envelope.hex(), "key_id": signer.public.hex()}


def _digest_raw_values(capsule: JsonObject, seed: bytes | None) -> dict[str, Any]:
    """Replace each raw value by its digest, which is blinded if there is a seed.

    A digest that the draft states beside its value stays. Returns what each digest is of.
    """
    digested = {}
    for name, (*blocks, member) in DIGESTS.items():
        for raw in _take_raw_values(capsule, name):
            home = _made(capsule, blocks)
            if seed is not None and home.get(member) != json_digest(raw):
                raw = blinded(raw, _derive(seed, b"nonce", jcs(raw))[:16])
                _made(capsule, BLINDING)[name] = _derive(seed, b"id")[:8].hex()
            digest = json_digest(raw)
            if home.setdefault(member, digest) != digest:
                raise Malformed(f"the raw {name} does not match the {member} beside it")
            digested[digest] = raw
    return digested


def _derive(seed: bytes, purpose: bytes, data: bytes = b"") -> bytes:
    """A nonce depends on the secret and the value alone, so equal values have equal digests."""
    return hmac.digest(seed, b"capsulelog blinding v1 %b\0%b" % (purpose, data), "sha256")


def _take_raw_values(capsule: JsonObject, name: str) -> list[Any]:
    """A raw value may stand at the top of the draft, or on the way to where its digest belongs."""
    holders = [capsule]
    for block in DIGESTS[name][:-1]:
        if isinstance(holders[-1].get(block), dict):
            holders.append(holders[-1][block])
    spellings = [name, *(alias for alias, full in ALIASES.items() if full == name)]
    return [holder.pop(word) for holder in holders for word in spellings if word in holder]


def _made(capsule: JsonObject, path: Sequence[str]) -> JsonObject:
    """The object at this path, which is added if the capsule lacks it."""
    for name in path:
        if not isinstance(capsule := capsule.setdefault(name, {}), dict):
            raise Malformed(f"{name} must be an object")
    return capsule


def _keep(digested: Mapping[str, Any], values: Path) -> None:
    """Write `sha256/<digest>.json` for each value: the very bytes that were hashed.

    That folder is ours, so git can be told to ignore all of it, wherever the user has put it.
    """
    folder = (values / "sha256").resolve()
    if site := site_around(folder):
        raise CapsulelogError(f"{values} is in the site {site}, which would publish it")
    files = {".gitignore": b"*\n"} | {f"{name}.json": jcs(kept) for name, kept in digested.items()}
    for name, data in files.items():
        with about(path := folder / name):
            if not path.exists():
                with suppress(FileExistsError):  # Another `seal` may have just written it.
                    write_secret(path, data)
            if path.read_bytes() != data:
                raise CapsulelogError(f"{path} has been changed; move it away, and seal again")
