"""The public keys that sign COSE messages."""

import re

from ..ports import Algorithm
from ..problems import Malformed
from ..text import b64, unb64
from . import cose

# The DER that starts a SubjectPublicKeyInfo, then the length of the key and the COSE algorithm.
KEY_FORMS: dict[Algorithm, tuple[str, int, int]] = {
    "Ed25519": ("302a300506032b6570032100", 32, cose.EDDSA),
    "ES256": ("3059301306072a8648ce3d020106082a8648ce3d030107034200", 65, -7),
    "ES384": ("3076301006072a8648ce3d020106052b81040022036200", 97, -35),
}
_PEM = re.compile(r"-----BEGIN PUBLIC KEY-----([A-Za-z0-9+/=\s]+)-----END PUBLIC KEY-----")


def parse_public_key(pem: str) -> tuple[Algorithm, bytes]:
    """The algorithm of a PEM public key, and the key as the signature port takes it."""
    found = _PEM.search(pem)
    der = unb64("".join(found[1].split())) if found else b""
    for algorithm, (prefix, size, _) in KEY_FORMS.items():
        if der[:-size].hex() == prefix:
            return algorithm, der[-size:] if algorithm == "Ed25519" else der
    raise Malformed("it is not a PEM public key of type Ed25519, P-256 or P-384")


def ed25519_pem(key: bytes) -> str:
    der = bytes.fromhex(KEY_FORMS["Ed25519"][0]) + key
    return f"-----BEGIN PUBLIC KEY-----\n{b64(der)}\n-----END PUBLIC KEY-----\n"
