"""Runs inside Pyodide at build time: packs the modules that the verifier imports, as bytecode.

Pyodide spends most of its start compiling the standard library, so this is what makes a page quick.
"""

import gzip
import importlib
import io
import marshal
import sys
import zipfile
from collections.abc import Iterable
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from typing import Any

# Imported only on some paths through the code, so importing the verifier does not reveal them.
ON_DEMAND = (
    "encodings.ascii", "encodings.cp437", "encodings.latin_1", "encodings.utf_16_be",
    "encodings.utf_8_sig",
)  # fmt: skip
# Modules that are slow to load, and of which the verifier needs next to nothing.
STAND_INS = {
    "_colorize.py": "no_colour.py",
    "_pyodide/docstring.py": "no_docstrings.py",
    "asyncio/__init__.py": "slim_asyncio.py",
    "hashlib.py": "only_sha256.py",
    "logging/__init__.py": "no_logging.py",
    "pyodide/_package_loader.py": "no_packages.py",
    "signal.py": "no_system.py",
    "socket.py": "no_system.py",
    "subprocess.py": "no_system.py",
}
START, PREPARED = "sitecustomize.py", "prepared.marshal"
PACKAGES = Path("/packages")
files: dict[str, bytes] = {}


def compress(data: Any) -> bytes:
    return gzip.compress(data.to_bytes(), 9, mtime=0)


def _bytecode(source: bytes, name: str) -> bytes:
    """A .pyc of the unchecked kind, which holds no date (PEP 552)."""
    # A dataclass that has no docstring makes itself one, which is slow.
    level = 1 if b"@dataclass" in source else 2
    code = compile(source, name, "exec", dont_inherit=True, optimize=level)
    return MAGIC_NUMBER + (1).to_bytes(4, "little") + bytes(8) + marshal.dumps(code)


def _zip(names: Iterable[str]) -> bytes:
    library = io.BytesIO()
    with zipfile.ZipFile(library, "w") as archive:
        for name in sorted(names):
            archive.writestr(zipfile.ZipInfo(name), files[name])
    return library.getvalue()


def pack() -> tuple[bytes, list[str], bytes, str]:
    """Too large a library, the core's modules, cbor2's compiled one, and the wheels' licences."""
    for wheel in sorted(Path("/wheels").glob("*.whl")):
        zipfile.ZipFile(wheel).extractall(PACKAGES)
    [stdlib] = (entry for entry in sys.path if entry.endswith(".zip"))
    roots = [str(PACKAGES), "/source/browser/runtime", "/source", stdlib]
    sys.path += roots[:-1]
    sources = Path("/source/capsuleverify").rglob("[a-z]*.py")
    core = sorted(".".join(file.with_suffix("").parts[3:]) for file in sources)
    for name in ("bridge", *(f"capsuleverify.{name}" for name in core), *ON_DEMAND):
        importlib.import_module(name)

    for module in list(sys.modules.values()):
        path, loader = getattr(module, "__file__", None) or "", getattr(module, "__loader__", None)
        root = next((root for root in roots if path.startswith(f"{root}/")), None)
        if root and path.endswith(".py") and loader and hasattr(loader, "get_data"):
            name = path.removeprefix(f"{root}/")
            files[f"{name}c"] = _bytecode(loader.get_data(path), name)

    for name, file in STAND_INS.items():
        files[f"{name}c"] = _bytecode(Path(roots[1], "standins", file).read_bytes(), name)
    files[f"{START}c"] = _bytecode(Path(roots[1], START).read_bytes(), START)
    files[PREPARED] = marshal.dumps({})

    [extension] = PACKAGES.glob("cbor2/*.so")
    licences = sorted(PACKAGES.glob("*.dist-info/**/LICENSE*"))
    notices = "\n\n".join(f"{file.parts[2]}\n\n{file.read_text()}" for file in licences)
    return _zip(files), core, extension.read_bytes(), notices


def split(first: Iterable[str], prepared: Any, whole: Iterable[str]) -> tuple[bytes, bytes]:
    """The zip that a permalink needs, and that of the rest, from what `rehearse.py` found."""
    files[PREPARED] = prepared.to_bytes()
    needed = {*first, PREPARED, *(name for name in files if name.startswith("encodings/"))}
    return _zip(files.keys() & needed), _zip((files.keys() & whole) - needed)
