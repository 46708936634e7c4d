"""Runs at build time, inside a Pyodide that was started from the packed library.

Only there, with the stand-ins in place, does an import show which files it really needs.
"""

import sys
from importlib import import_module

# What checking one capsule of a live log imports only on some paths.
SOMETIMES = (
    "log.registration", "present.notice_panels", "present.receipt_words", "scitt.service_keys",
    "verify.long_chain", "verify.registrations",
)  # fmt: skip


def imported(names: list[str]) -> list[str]:
    """The library's files that are loaded once these modules of the core are."""
    for name in ("bridge", *(f"capsuleverify.{name}" for name in names)):
        import_module(name)
    paths = (getattr(module, "__file__", None) or "" for module in list(sys.modules.values()))
    return [path.partition(".zip/")[2] for path in paths if path.endswith(".pyc")]
