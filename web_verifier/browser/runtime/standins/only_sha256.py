"""Stands in for `hashlib`, which tries out every algorithm as it loads."""

from _sha2 import sha256

__all__ = ["sha256"]
