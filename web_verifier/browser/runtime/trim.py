"""Runs inside Pyodide at build time: packs the modules that the verifier imports, as bytecode.

Pyodide spends most of its start compiling the standard library, so this is what makes a page quick.
"""

import ast
import gzip
import io
import marshal
import sys
from collections.abc import Iterable
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from typing import Any
from zipfile import ZipFile, ZipInfo

SOURCE = Path("/source")
RUNTIME = SOURCE / "browser" / "runtime"
EXTENSION = "_cbor2.so"  # The compiled part of cbor2, where `sitecustomize` looks for it.
# Python's own modules that are imported only on some paths, so importing the core does not show it.
ON_DEMAND = (
    "encodings.ascii", "encodings.cp437", "encodings.latin_1", "encodings.utf_16_be",
    "encodings.utf_8_sig",
)  # fmt: skip
# Modules that are slow to load, and of which the verifier needs next to nothing.
STAND_INS = {
    "_colorize.py": "no_colour.py",
    "_pyodide/docstring.py": "no_docstrings.py",
    "asyncio/__init__.py": "slim_asyncio.py",
    "bz2.py": "no_codec.py",
    "compression/zstd/__init__.py": "no_codec.py",
    "hashlib.py": "only_sha256.py",
    "logging/__init__.py": "no_logging.py",
    "lzma.py": "no_codec.py",
    "pyodide/_package_loader.py": "no_packages.py",
    "shutil.py": "no_files.py",
    "signal.py": "no_system.py",
    "socket.py": "no_system.py",
    "subprocess.py": "no_system.py",
    "zipfile/_path/__init__.py": "no_files.py",
}


def _read_files() -> dict[str, bytes]:
    """All that could be imported, by its path in the library."""
    [standard_library] = (Path(entry) for entry in sys.path if entry.endswith(".zip"))
    files: dict[str, bytes] = {}
    for path in (standard_library, *sorted(Path("/wheels").glob("*.whl"))):
        with ZipFile(path) as archive:
            files |= {name: archive.read(name) for name in archive.namelist()}
    for file in SOURCE.glob("capsuleverify/**/*.py"):
        files[str(file.relative_to(SOURCE))] = file.read_bytes()
    for file in RUNTIME.glob("*.py"):
        files[file.name] = file.read_bytes()
    [compiled] = (name for name in files if name.startswith("cbor2/") and name.endswith(".so"))
    files[EXTENSION] = files.pop(compiled)
    for name, stand_in in STAND_INS.items():
        files[name] = (RUNTIME / "standins" / stand_in).read_bytes()
    return files


FILES = _read_files()


def _zip(files: dict[str, bytes]) -> bytes:
    """Uncompressed, sorted and with no dates."""
    data = io.BytesIO()
    with ZipFile(data, "w") as archive:
        for name in sorted(files):
            archive.writestr(ZipInfo(name), files[name])
    return data.getvalue()


def _slimmed(name: str) -> ast.Module:
    """A module without what only people and type checkers read.

    Line numbers go too, since the page shows no more of a traceback than its last line.
    """
    module = ast.parse(FILES[name])
    for node in ast.walk(module):
        if hasattr(node, "lineno"):
            vars(node).update(lineno=1, end_lineno=1, col_offset=0, end_col_offset=0)
        if not name.startswith("capsuleverify/"):
            continue
        # Python compiles a second function for the annotations of each.
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            node.returns = None
        elif isinstance(node, ast.ClassDef) and node.decorator_list:
            # A dataclass that has no docstring makes itself one, which is slow.
            node.body += ast.parse(f"__doc__ = {node.name!r}").body
    return module


def _bytecode(name: str) -> bytes:
    """A .pyc of the unchecked kind, which holds no date (PEP 552)."""
    code = compile(_slimmed(name), name, "exec", dont_inherit=True, optimize=2)
    return MAGIC_NUMBER + (1).to_bytes(4, "little") + bytes(8) + marshal.dumps(code)


def whole_library() -> bytes:
    """A zip of every source, for a trial that shows which of them are imported."""
    return _zip(FILES)


def roots() -> list[str]:
    """The modules for that trial to import."""
    core = (name for name in sorted(FILES) if name.startswith("capsuleverify/"))
    modules = (name.removesuffix(".py").removesuffix("/__init__") for name in core)
    return ["bridge", "tasks", *(name.replace("/", ".") for name in modules), *ON_DEMAND]


def trimmed_library(imported: Iterable[str]) -> bytes:
    """A zip of bytecode, for the sources that the trial found at these paths, and cbor2's code."""
    names = {path.rpartition(".zip/")[2] for path in imported if path.endswith(".py")}
    return _zip({f"{name}c": _bytecode(name) for name in names} | {EXTENSION: FILES[EXTENSION]})


def licences() -> str:
    """Those of the wheels."""
    names = (name for name in sorted(FILES) if ".dist-info/" in name and "/LICENSE" in name)
    return "\n\n".join(f"{name.partition('/')[0]}\n\n{FILES[name].decode()}" for name in names)


def compress(data: Any) -> bytes:
    """With Pyodide's zlib, whose output is the same on every machine, unlike Node's."""
    return gzip.compress(data.to_bytes(), 9, mtime=0)
