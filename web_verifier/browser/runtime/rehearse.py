"""Runs at build time, inside a Pyodide that was started from the packed library.

Only there, with the stand-ins in place, does an import show which files it really needs, and
which sources it compiles.
"""

import _sre
import marshal
import re
import sys
from importlib import import_module
from typing import Any

import sitecustomize

# What checking one capsule of a live log imports only on some paths.
SOMETIMES = (
    "log.registration", "present.notice_panels", "present.receipt_words", "scitt.service_keys",
    "verify.long_chain", "verify.registrations",
)  # fmt: skip


def imported(names: list[str]) -> list[str]:
    """The library's files that are loaded once these modules of the core are."""
    for name in ("bridge", *(f"capsuleverify.{name}" for name in names)):
        import_module(name)
    specs = (getattr(module, "__spec__", None) for module in list(sys.modules.values()))
    origins = (spec.origin or "" for spec in specs if spec)
    return [origin.rpartition(".zip/")[2] for origin in origins if origin.endswith(".pyc")]


def prepared() -> bytes:
    """All that has been compiled so far, as `sitecustomize` looks it up."""
    table, internals = dict(sitecustomize.prepared), vars(re)
    load, _sre.compile = _sre.compile, _program
    for kind, source, flags in list(internals["_cache"]):
        table[flags, kind is str, source] = internals["_compiler"].compile(source, flags)
    _sre.compile = load
    return marshal.dumps(table)


def _program(source: str | bytes, flags: int, code: list[int], *groups: Any) -> tuple[Any, ...]:
    return source, int(flags), list(map(int, code)), *groups
