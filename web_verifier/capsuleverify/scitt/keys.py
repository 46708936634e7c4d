"""The public keys that sign COSE messages."""

import re
from hashlib import sha256
from typing import NamedTuple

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
    """A raw Ed25519 public key as PEM."""
    der = bytes.fromhex(KEY_FORMS["Ed25519"].prefix) + key
    return f"-----BEGIN PUBLIC KEY-----\n{b64(der)}\n-----END PUBLIC KEY-----\n"
