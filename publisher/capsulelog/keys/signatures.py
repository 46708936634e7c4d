"""The core's signature port, natively: libsodium for Ed25519, and OpenSSL for the rest."""

import asyncio
from collections.abc import Sequence
from itertools import starmap
from typing import Any

from nacl.bindings import crypto_sign_open
from nacl.exceptions import BadSignatureError

from capsuleverify.ports import Algorithm, Signature, Verify

from ..system.workers import Workers

_WORTH_SENDING, _WORTH_STARTING = 512, 1500  # signatures in a batch, and in all


def _holds(key: bytes, message: bytes, value: bytes, algorithm: Algorithm) -> bool:
    if algorithm != "Ed25519":
        return _holds_in_openssl(key, message, value, algorithm)
    try:
        crypto_sign_open(value + message, key)
    except BadSignatureError:
        return False
    return True


def _holds_in_openssl(key: bytes, message: bytes, value: bytes, algorithm: Algorithm) -> bool:
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec, mldsa, utils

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


def _answers(batch: Sequence[tuple[Any, ...]]) -> list[bool]:
    return list(starmap(_holds, batch))


async def verify_here(batch: Sequence[Signature]) -> list[bool]:
    """The signature port, in this process."""
    return _answers(batch)


def verify_with(workers: Workers) -> Verify:
    """Large batches go to other cores, while this one parses the next."""
    asked = 0

    async def verify(batch: Sequence[Signature]) -> list[bool]:
        nonlocal asked
        asked += len(batch)
        if len(batch) < _WORTH_SENDING or asked < _WORTH_STARTING:
            return _answers(batch)
        # Plain tuples are pickled several times faster than named ones.
        return await asyncio.wrap_future(workers.submit(_answers, list(map(tuple, batch))))

    return verify
