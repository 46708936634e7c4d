"""A transparency service's public keys, in the forms in which services publish them.

PEM or DER keys and certificates; a JWK, a JWK Set or a DID document; a COSE key or key set; CCF's
service parameters; or an Ed25519 key in hex. A certificate only carries a key: the reader's choice
of it is the trust, so neither its dates nor its issuer count.
"""

import base64
import re
from collections.abc import Iterator
from hashlib import sha256
from typing import Any

import cbor2

from .. import strictjson
from ..problems import Malformed
from ..text import unb64
from . import foreign
from .keys import KEY_FORMS, ServiceKey, from_spki

MAX_KEYS = 64

_PEM = re.compile(r"-----BEGIN (PUBLIC KEY|CERTIFICATE)-----([A-Za-z0-9+/=\s]+)-----END")
_DER = re.compile(rb"\x30(?:[\x81\x82]|.\x30.\x06)", re.DOTALL)
_VERSION = 0xA0
_KEY_ID, _CURVE, _X, _Y, _PRIVATE = 2, -1, -2, -3, -4
_COSE_CURVES = {1: "P-256", 2: "P-384", 3: "P-521", 6: "Ed25519"}
_IS_PRIVATE = "that is a private key; give the public one"


def parse_service_keys(data: bytes) -> list[ServiceKey]:
    """Every key in the file that can check a receipt. There must be at least one."""
    if len(data) > foreign.MAX_HEADER_BYTES:
        raise Malformed("it is over the limit of 256 KiB")
    keys = list(dict.fromkeys(filter(None, _keys_in(data))))
    if not keys:
        raise Malformed(
            "it holds no Ed25519, P-256, P-384 or P-521 public key as PEM, a certificate, a JWK, "
            "a JWK Set or a COSE key set"
        )
    if len(keys) > MAX_KEYS:
        raise Malformed(f"it holds more than the limit of {MAX_KEYS} keys")
    return keys


def _keys_in(data: bytes) -> Iterator[ServiceKey | None]:
    if _DER.match(data):
        yield from_spki(data) or _from_certificate(data)
    elif data and 0x80 <= data[0] < 0xC0:  # A CBOR array or map, which starts no UTF-8 text.
        value = foreign.decode(data)
        yield from map(_from_cose_key, value if isinstance(value, list) else [value])
    else:
        try:
            text = data.decode("utf-8-sig").strip()
        except UnicodeDecodeError:
            raise Malformed("it is not UTF-8 text; save it as UTF-8") from None
        if text.startswith("{"):
            yield from _from_json(strictjson.loads(data))
        elif "PRIVATE" in text:
            raise Malformed(_IS_PRIVATE)
        elif re.fullmatch("[0-9a-fA-F]{64}", text):
            yield ServiceKey("Ed25519", bytes.fromhex(text))
        else:
            for kind, body in _PEM.findall(text):
                der = unb64("".join(body.split()))
                yield _from_certificate(der) if kind == "CERTIFICATE" else from_spki(der)


def _from_json(value: Any) -> Iterator[ServiceKey | None]:
    match value:
        case {"keys": list(items)} | {"verificationMethod": list(items)} | {"parameters": [*items]}:
            for item in items:
                yield from _from_json(item)
        case {"publicKeyJwk": jwk}:
            yield from _from_json(jwk)
        case {"serviceCertificate": text}:
            yield _from_certificate(unb64(text))
        case {"kty": _, "d": _}:
            raise Malformed(_IS_PRIVATE)
        case {"kty": "OKP" | "EC", "crv": curve, "x": x} if value.get("use", "sig") == "sig":
            kid = value.get("kid")
            name = kid.encode(errors="replace") if isinstance(kid, str) else b""
            yield _from_point(curve, _unb64url(x), _unb64url(value.get("y", "")), name)


def _unb64url(text: Any) -> bytes:
    try:
        return base64.urlsafe_b64decode(text + "==")
    except (ValueError, TypeError):
        raise Malformed("a key's coordinate is not base64url") from None


def _from_cose_key(key: Any) -> ServiceKey | None:
    if not isinstance(key, dict) or type(key.get(_CURVE)) is not int:
        return None
    if _PRIVATE in key:
        raise Malformed(_IS_PRIVATE)
    x, y, kid = key.get(_X), key.get(_Y, b""), kid_bytes(key.get(_KEY_ID))
    if not (isinstance(x, bytes) and isinstance(y, bytes)):
        return None
    return _from_point(_COSE_CURVES.get(key[_CURVE]), x, y, kid)


def _from_point(curve: object, x: bytes, y: bytes, kid: bytes) -> ServiceKey | None:
    for algorithm, form in KEY_FORMS.items():
        if form.curve == curve:
            point = x if algorithm == "Ed25519" else b"\x04" + x + y
            key = from_spki(bytes.fromhex(form.prefix) + point)
            return key and key._replace(kid=kid)
    return None


def _elements(der: bytes) -> list[tuple[bytes, bytes]]:
    """The first few of a run of DER elements: each whole, and its content."""
    elements: list[tuple[bytes, bytes]] = []
    while len(der) >= 2 and len(elements) < 8:
        start = 2 if der[1] < 0x80 else 2 + (der[1] & 0x7F)
        end = start + (der[1] if der[1] < 0x80 else int.from_bytes(der[2:start]))
        if end > len(der):
            break
        elements.append((der[:end], der[start:end]))
        der = der[end:]
    return elements


def _from_certificate(der: bytes) -> ServiceKey | None:
    """The subject's key (RFC 5280, §4.1). It is found by position: a name may hold any bytes."""
    try:
        fields = _elements(_elements(_elements(der)[0][1])[0][1])
        return from_spki(fields[6 if fields[0][0][0] == _VERSION else 5][0])
    except IndexError:
        return None


def kid_bytes(value: object) -> bytes:
    """A key id, which some services write as text. Empty if there is none."""
    return value.encode() if isinstance(value, str) else value if isinstance(value, bytes) else b""


def is_named(key: ServiceKey, kid: bytes) -> bool:
    """Whether `kid` is the id that came with this key, or one that services derive from a key."""
    return bool(kid) and kid in (key.kid, key.public, key.fingerprint.encode(), _thumbprint(key))


def _thumbprint(key: ServiceKey) -> bytes:
    """The COSE Key Thumbprint (RFC 9679), which SCRAPI recommends."""
    form = KEY_FORMS[key.algorithm]
    [curve] = (number for number, name in _COSE_CURVES.items() if name == form.curve)
    if key.algorithm == "Ed25519":
        members = {1: 1, _CURVE: curve, _X: key.public}
    else:
        half = form.size // 2
        members = {1: 2, _CURVE: curve, _X: key.public[-2 * half : -half], _Y: key.public[-half:]}
    return sha256(cbor2.dumps(members)).digest()
