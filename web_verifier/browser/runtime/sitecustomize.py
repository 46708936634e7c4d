"""The first module that Pyodide's Python runs. It imports the rest, without repeating any work.

`zipimport` opens its archive and unmarshals twice for each module, so this reads an archive once.
Named tuples, dataclasses and regular expressions compile some source as they are defined. The
build has compiled those same sources (`rehearse.py`); any other is compiled as usual.
"""

import gc
import marshal
import sys
import zipimport
from _frozen_importlib import ModuleSpec
from _frozen_importlib_external import ExtensionFileLoader

TYPE_CHECKING = False  # Importing `typing` here would go through `zipimport`.
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

EXTENSION = "/lib/_cbor2.so"
_ZIP_HEADER, _PYC_HEADER = 30, 16

_members: dict[str, memoryview] = {}


def add_library(path: str) -> None:
    """Make an archive's modules importable. The build stores them without compression."""
    with open(path, "rb") as file:
        archive = memoryview(file.read())
    for name, entry in zipimport._read_directory(path).items():  # type: ignore[attr-defined]
        if entry:
            start = entry[4] + _ZIP_HEADER + len(name)
            _members[name] = archive[start : start + entry[3]]


class _Library:
    @classmethod
    def find_spec(cls, name: str, *_: object) -> "ModuleSpec | None":
        if name == "cbor2._cbor2":  # Compiled code has to be in a file of its own.
            return ModuleSpec(name, ExtensionFileLoader(name, EXTENSION), origin=EXTENSION)
        stem = name.replace(".", "/")
        for member, is_package in ((f"{stem}.pyc", False), (f"{stem}/__init__.pyc", True)):
            if member in _members:
                return ModuleSpec(name, cls, origin=member, is_package=is_package)  # type: ignore[arg-type]
        return None

    @staticmethod
    def create_module(_: ModuleSpec) -> None:
        return None

    @staticmethod
    def exec_module(module: "ModuleType") -> None:
        names = vars(module)
        exec(marshal.loads(_members[names["__spec__"].origin][_PYC_HEADER:]), names)
        if module.__name__ == "collections":
            names["eval"] = _running(eval, "eval")
        elif module.__name__ == "dataclasses":
            names["exec"] = _running(exec, "exec")
        elif module.__name__ == "re._compiler":
            names["compile"] = _matching(names["compile"], names["_sre"].compile)


def _running(run: "Callable[..., Any]", mode: str) -> "Callable[..., Any]":
    def run_compiled(source: str, *scopes: "Any") -> "Any":
        if (source, mode) not in prepared:
            prepared[source, mode] = compile(source, "<string>", mode)
        return run(prepared[source, mode], *scopes)

    return run_compiled


def _matching(anew: "Callable[..., Any]", load: "Callable[..., Any]") -> "Callable[..., Any]":
    def pattern(source: "Any", flags: int = 0) -> "Any":
        program = prepared.get((flags, type(source) is str, source))
        return load(*program) if program else anew(source, flags)

    return pattern


gc.disable()  # Until `bridge` is imported. Nearly all that imports make is there to stay.
add_library(next(entry for entry in sys.path if entry.endswith(".zip")))
prepared: "dict[tuple[Any, ...], Any]" = marshal.loads(_members["prepared.marshal"])
sys.meta_path.insert(2, _Library)  # After the built-in and the frozen modules.
