"""Producer keys, as people hand them over: hex, PEM, a JWK or a JWK Set."""

import base64
import re

from .. import strictjson
from ..problems import Malformed
from ..scitt.keys import parse_public_key


def parse_producer_keys(text: str) -> frozenset[bytes]:
    """Every Ed25519 public key in `text`. There must be at least one."""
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
