"""The importer for the library of bytecode. Python runs this file as it starts.

`zipimport` would open the library and unmarshal twice for each module, which is a tenth of the
time to start. It also cannot load compiled code, which cbor2 has.
"""

import gc
import marshal
import sys
import zipimport
from _frozen_importlib import ModuleSpec
from _frozen_importlib_external import ExtensionFileLoader

TYPE_CHECKING = False  # Importing `typing` here would go through `zipimport`.
if TYPE_CHECKING:
    from types import ModuleType

EXTENSION = "_cbor2.so"
_ZIP_HEADER = 30
_PYC_HEADER = 16


def _read_library() -> dict[str, memoryview]:
    """Each file by its name. The build stores them without compression."""
    [path] = (entry for entry in sys.path if entry.endswith(".zip"))
    with open(path, "rb") as file:
        archive = memoryview(file.read())
    files = {}
    for name, entry in zipimport._read_directory(path).items():  # type: ignore[attr-defined]
        if entry:  # A folder has none.
            size, offset = entry[3:5]
            start = offset + _ZIP_HEADER + len(name)
            files[name] = archive[start : start + size]
    return files


class _Importer:
    files = _read_library()

    @classmethod
    def find_spec(cls, name: str, *_: object) -> "ModuleSpec | None":
        if name == "cbor2._cbor2":
            with open(path := f"/lib/{EXTENSION}", "wb") as copy:  # The linker needs a file.
                copy.write(cls.files[EXTENSION])
            return ModuleSpec(name, ExtensionFileLoader(name, path), origin=path)
        stem = name.replace(".", "/")
        for file, is_package in ((f"{stem}.pyc", False), (f"{stem}/__init__.pyc", True)):
            if file in cls.files:
                return ModuleSpec(name, cls, origin=file, is_package=is_package)  # type: ignore[arg-type]
        return None

    @staticmethod
    def create_module(_: ModuleSpec) -> None:
        return None

    @classmethod
    def exec_module(cls, module: "ModuleType") -> None:
        names = vars(module)
        exec(marshal.loads(cls.files[names["__spec__"].origin][_PYC_HEADER:]), names)


gc.disable()  # Until `bridge` is imported. Nearly all that imports make is there to stay.
sys.meta_path.insert(2, _Importer)  # After the built-in and the frozen modules.
