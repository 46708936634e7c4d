"""Verifying a plimsoll bundle, and stating each of its calls as a backfilled capsule.

lines       the file's framing          calls      a record against its request and response
statements  DSSE and in-toto            bundle     the chain of links, and of each session
messages    the protobuf schema         mapping    from a call to a draft capsule
digests     plimsoll's own hashes       output     the folder that is written
"""

from .importer import import_plimsoll

__all__ = ["import_plimsoll"]
