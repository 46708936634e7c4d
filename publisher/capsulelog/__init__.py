"""Publish Agent Action Capsules as a static, tiled transparency log, and verify them.

The names in `__all__` are the public API. Every module below this one is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .derived.assets import verifier
    from .errors import CapsulelogError, Refused
    from .health.status import status
    from .intake.check import check
    from .keys import witness_key
    from .plimsoll import import_plimsoll
    from .producer import seal
    from .reading.export import export
    from .reading.producers import list_producers
    from .reading.verifier import Verifier
    from .reading.verify import audit, query, verify, verify_receipt
    from .result import Result
    from .services.register import register
    from .witness.cosign import cosign
    from .witness.mirror import mirror
    from .writing.appended import Appended, Logged
    from .writing.create import init
    from .writing.links import link
    from .writing.log import Log
    from .writing.maintenance import rebuild, withhold
    from .writing.publish import publish
    from .writing.registry import add_producer, forbid_fields, retire_producer
    from .writing.rotation import recovery_key, rotate

__version__ = "0.1.0"
__all__ = [
    "Appended", "CapsulelogError", "Log", "Logged", "Refused", "Result", "Verifier", "add_producer",
    "audit", "check", "cosign", "export", "forbid_fields", "import_plimsoll", "init", "link",
    "list_producers", "mirror", "publish", "query", "rebuild", "recovery_key", "register",
    "retire_producer", "rotate", "seal", "status", "verifier", "verify", "verify_receipt",
    "withhold", "witness_key",
]  # fmt: skip

# Each is imported on first use, so a command pays only for the libraries that it needs.
_MODULES = {
    "derived.assets": ["verifier"],
    "errors": ["CapsulelogError", "Refused"],
    "health.status": ["status"],
    "intake.check": ["check"],
    "keys": ["witness_key"],
    "plimsoll": ["import_plimsoll"],
    "producer": ["seal"],
    "reading.export": ["export"],
    "reading.producers": ["list_producers"],
    "reading.verifier": ["Verifier"],
    "reading.verify": ["audit", "query", "verify", "verify_receipt"],
    "result": ["Result"],
    "services.register": ["register"],
    "witness.cosign": ["cosign"],
    "witness.mirror": ["mirror"],
    "writing.appended": ["Appended", "Logged"],
    "writing.create": ["init"],
    "writing.links": ["link"],
    "writing.log": ["Log"],
    "writing.publish": ["publish"],
    "writing.registry": ["add_producer", "forbid_fields", "retire_producer"],
    "writing.rotation": ["recovery_key", "rotate"],
    "writing.maintenance": ["rebuild", "withhold"],
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f".{module}", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
