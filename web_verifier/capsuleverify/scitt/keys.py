"""The public keys that sign COSE messages, and a producer's keys as people hand them over."""

import base64
import re
from hashlib import sha256
from typing import NamedTuple

from .. import strictjson
from ..ports import Algorithm
from ..problems import Malformed
from ..text import b64, unb64
from . import cose


class KeyForm(NamedTuple):
    """A SubjectPublicKeyInfo is `prefix`, in hex, then `size` bytes of key."""

    curve: str
    prefix: str
    size: int
    labels: tuple[int, int]
    """The algorithm's numbers in COSE: the usual one, and the one that also names the curve."""


KEY_FORMS: dict[Algorithm, KeyForm] = {
    "Ed25519": KeyForm("Ed25519", "302a300506032b6570032100", 32, (cose.EDDSA, -19)),
    "ES256": KeyForm("P-256", "3059301306072a8648ce3d020106082a8648ce3d030107034200", 65, (-7, -9)),
    "ES384": KeyForm("P-384", "3076301006072a8648ce3d020106052b81040022036200", 97, (-35, -51)),
    "ES512": KeyForm(
        "P-521", "30819b301006072a8648ce3d020106052b8104002303818600", 133, (-36, -52)
    ),
}
_PEM = re.compile(r"-----BEGIN PUBLIC KEY-----([A-Za-z0-9+/=\s]+)-----END PUBLIC KEY-----")


class ServiceKey(NamedTuple):
    """A key as the signature port takes it, with the id that its owner gave it, if any."""

    algorithm: Algorithm
    public: bytes
    kid: bytes = b""

    @property
    def fingerprint(self) -> str:
        """The SHA-256 of its SubjectPublicKeyInfo, in hex. CCF uses this as the key's id."""
        prefix = KEY_FORMS["Ed25519"].prefix if self.algorithm == "Ed25519" else ""
        return sha256(bytes.fromhex(prefix) + self.public).hexdigest()


def from_spki(der: bytes) -> ServiceKey | None:
    """None if the DER is not a SubjectPublicKeyInfo of one of the `KEY_FORMS`."""
    for algorithm, form in KEY_FORMS.items():
        if der[: -form.size].hex() == form.prefix:
            return ServiceKey(algorithm, der[-form.size :] if algorithm == "Ed25519" else der)
    return None


def parse_public_key(pem: str) -> tuple[Algorithm, bytes]:
    """The algorithm of a PEM public key, and the key as the signature port takes it."""
    found = _PEM.search(pem)
    key = from_spki(unb64("".join(found[1].split()))) if found else None
    if key is None:
        raise Malformed("it is not a PEM public key of type Ed25519, P-256, P-384 or P-521")
    return key.algorithm, key.public


def ed25519_pem(key: bytes) -> str:
    der = bytes.fromhex(KEY_FORMS["Ed25519"].prefix) + key
    return f"-----BEGIN PUBLIC KEY-----\n{b64(der)}\n-----END PUBLIC KEY-----\n"


def parse_producer_keys(text: str) -> frozenset[bytes]:
    """Every Ed25519 public key in hex, PEM, a JWK or a JWK Set. There must be at least one."""
    if "PRIVATE" in text:
        raise Malformed("that is a private key; give the public one")
    if text.lstrip().startswith("{"):
        keys = _from_jwk(text)
    elif "-----BEGIN" in text:
        found = map(parse_public_key, re.split("(?=-----BEGIN)", text)[1:])
        keys = [key for algorithm, key in found if algorithm == "Ed25519"]
    else:
        words = re.findall(r"[^\s,]+", text)
        hexadecimal = all(re.fullmatch("[0-9a-fA-F]{64}", word) for word in words)
        keys = list(map(bytes.fromhex, words)) if hexadecimal else []
    if not keys:
        raise Malformed("it holds no Ed25519 public key in hex, PEM or JWK form")
    return frozenset(keys)


def _from_jwk(text: str) -> list[bytes]:
    value = strictjson.loads(text.encode(errors="replace"))
    keys = []
    for jwk in value["keys"] if isinstance(value.get("keys"), list) else [value]:
        match jwk:
            case {"kty": "OKP", "crv": "Ed25519", "x": str(x)} if re.fullmatch(
                "[A-Za-z0-9_-]{43}=?", x
            ):
                keys.append(base64.urlsafe_b64decode(x + "="))
    return keys
