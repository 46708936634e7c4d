"""Runs inside Pyodide at build time: packs the modules that the verifier imports, as bytecode.

Pyodide spends most of its start compiling the standard library, so this is what makes a page quick.
"""

import gzip
import importlib
import io
import marshal
import sys
import zipfile
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from typing import Any

# Imported only on some paths through the code, so importing the verifier does not reveal them.
ON_DEMAND = (
    "encodings.ascii", "encodings.cp437", "encodings.latin_1", "encodings.utf_16_be",
    "encodings.utf_8_sig", "ipaddress", "unicodedata",
)  # fmt: skip
# Imported only to pack, or by modules that do without them.
LEFT_OUT = ("_ssl", "bz2", "compression/", "gzip", "lzma", "ssl")
# Modules that are slow to load, and of which the verifier needs next to nothing.
STAND_INS = {
    "_colorize.py": "no_colour.py",
    "asyncio/__init__.py": "slim_asyncio.py",
    "hashlib.py": "only_sha256.py",
    "pyodide/_package_loader.py": "no_packages.py",
}
PACKAGES = Path("/packages")


def compress(data: Any) -> bytes:
    return gzip.compress(data.to_bytes(), 9, mtime=0)


def _bytecode(source: bytes, name: str) -> bytes:
    """A .pyc of the unchecked kind, which holds no date (PEP 552)."""
    code = compile(source, name, "exec", dont_inherit=True, optimize=2)
    return MAGIC_NUMBER + (1).to_bytes(4, "little") + bytes(8) + marshal.dumps(code)


def pack() -> tuple[bytes, bytes, str]:
    """The library as a zip, cbor2's compiled module, and the wheels' licences."""
    for wheel in sorted(Path("/wheels").glob("*.whl")):
        zipfile.ZipFile(wheel).extractall(PACKAGES)
    [stdlib] = (entry for entry in sys.path if entry.endswith(".zip"))
    roots = [str(PACKAGES), "/source/browser/runtime", "/source", stdlib]
    sys.path += roots[:-1]
    sources = Path("/source/capsuleverify").rglob("[a-z]*.py")
    core = [".".join(file.with_suffix("").parts[2:]) for file in sources]
    for name in ("bridge", *sorted(core), *ON_DEMAND):
        importlib.import_module(name)

    files = {}
    for module in list(sys.modules.values()):
        path, loader = getattr(module, "__file__", None) or "", getattr(module, "__loader__", None)
        root = next((root for root in roots if path.startswith(f"{root}/")), None)
        if root and path.endswith(".py") and loader and hasattr(loader, "get_data"):
            name = path.removeprefix(f"{root}/")
            files[f"{name}c"] = _bytecode(loader.get_data(path), name)

    for name, file in STAND_INS.items():
        files[f"{name}c"] = _bytecode(Path(roots[1], "standins", file).read_bytes(), name)

    library = io.BytesIO()
    with zipfile.ZipFile(library, "w") as archive:
        for name in sorted(name for name in files if not name.startswith(LEFT_OUT)):
            archive.writestr(zipfile.ZipInfo(name), files[name])
    [extension] = PACKAGES.glob("cbor2/*.so")
    licences = sorted(PACKAGES.glob("*.dist-info/**/LICENSE*"))
    notices = "\n\n".join(f"{file.parts[2]}\n\n{file.read_text()}" for file in licences)
    return library.getvalue(), extension.read_bytes(), notices
