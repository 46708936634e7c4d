"""Stands in for `hashlib`, which tries out every algorithm as it loads."""

from _sha2 import sha256  # type: ignore[import-not-found]

__all__ = ["sha256"]
