"""Verifying a plimsoll bundle, and stating each of its calls as a backfilled capsule.

Each module builds on those before it: `messages`, `lines`, `calls`, `bundle`, `importer`.
"""

from .importer import import_plimsoll

__all__ = ["import_plimsoll"]
