"""Publish Agent Action Capsules as a static, tiled transparency log, and verify them.

The names in `__all__` are the public API. Every module below this one is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .errors import CapsulelogError, Refused
    from .extras.health import status
    from .extras.plimsoll import import_plimsoll
    from .extras.producer import seal
    from .extras.services.register import register
    from .intake.check import check
    from .keys import witness_key
    from .log.commands import init, publish, rebuild
    from .log.links import link
    from .log.notices import add_producer, forbid_fields, recovery_key, retire_producer, rotate
    from .log.outcome import Appended, Logged
    from .log.withhold import withhold
    from .log.writer import Log
    from .reader.export import export
    from .reader.verifier import Verifier
    from .reader.verify import audit, list_producers, query, reconcile, verify, verify_receipt
    from .result import Result
    from .site.assets import verifier
    from .witness.cosign import cosign
    from .witness.mirror import mirror

__version__ = "0.2.0"
__all__ = [
    "Appended", "CapsulelogError", "Log", "Logged", "Refused", "Result", "Verifier", "add_producer",
    "audit", "check", "cosign", "export", "forbid_fields", "import_plimsoll", "init", "link",
    "list_producers", "mirror", "publish", "query", "rebuild", "reconcile", "recovery_key",
    "register", "retire_producer", "rotate", "seal", "status", "verifier", "verify",
    "verify_receipt", "withhold", "witness_key",
]  # fmt: skip

# Each is imported on first use, so a command pays only for the libraries that it needs.
_MODULES = {
    "site.assets": ["verifier"],
    "errors": ["CapsulelogError", "Refused"],
    "extras.health": ["status"],
    "intake.check": ["check"],
    "keys": ["witness_key"],
    "extras.plimsoll": ["import_plimsoll"],
    "extras.producer": ["seal"],
    "reader.export": ["export"],
    "reader.verifier": ["Verifier"],
    "reader.verify": ["audit", "list_producers", "query", "reconcile", "verify", "verify_receipt"],
    "result": ["Result"],
    "extras.services.register": ["register"],
    "witness.cosign": ["cosign"],
    "witness.mirror": ["mirror"],
    "log.commands": ["init", "publish", "rebuild"],
    "log.withhold": ["withhold"],
    "log.links": ["link"],
    "log.notices": ["add_producer", "forbid_fields", "recovery_key", "retire_producer", "rotate"],
    "log.outcome": ["Appended", "Logged"],
    "log.writer": ["Log"],
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f".{module}", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
