"""The core's signature port, natively: libsodium for Ed25519, and OpenSSL for the rest."""

import asyncio
from collections.abc import Sequence
from typing import Any

from nacl.bindings import crypto_sign_open
from nacl.exceptions import BadSignatureError

from capsuleverify.ports import Signature, Verify

from .workers import Workers


def _ed25519(signature: Signature) -> bool:
    try:
        crypto_sign_open(signature.value + signature.message, signature.key)
    except BadSignatureError:
        return False
    return True


def _other(signature: Signature) -> bool:
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec, mldsa, utils

    key, message, value, algorithm = signature
    try:
        if algorithm == "ML-DSA-44":
            mldsa.MLDSA44PublicKey.from_public_bytes(key).verify(value, message)
            return True
        digest = {"ES256": hashes.SHA256(), "ES384": hashes.SHA384(), "ES512": hashes.SHA512()}
        public, half = serialization.load_der_public_key(key), len(value) // 2
        if not isinstance(public, ec.EllipticCurvePublicKey):
            return False
        if len(value) != 2 * ((public.key_size + 7) // 8):
            return False
        der = utils.encode_dss_signature(int.from_bytes(value[:half]), int.from_bytes(value[half:]))
        public.verify(der, message, ec.ECDSA(digest[algorithm]))
    except (InvalidSignature, ValueError):
        return False
    return True


def _answers(batch: Sequence[Signature]) -> list[bool]:
    return [(_ed25519 if item.algorithm == "Ed25519" else _other)(item) for item in batch]


def _answer_tuples(batch: list[tuple[Any, ...]]) -> list[bool]:
    """Plain tuples are pickled several times faster than named ones."""
    return _answers(list(map(Signature._make, batch)))


async def verify_here(batch: Sequence[Signature]) -> list[bool]:
    """The signature port, in this process."""
    return _answers(batch)


def verify_with(workers: Workers) -> Verify:
    """Large batches go to other cores, while this one parses the next."""

    async def verify(batch: Sequence[Signature]) -> list[bool]:
        if len(batch) < 512:
            return _answers(batch)
        return await asyncio.wrap_future(workers.submit(_answer_tuples, list(map(tuple, batch))))

    return verify
