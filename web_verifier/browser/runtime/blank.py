"""Runs inside Pyodide at build time: blanks the East Asian codecs' tables in its WebAssembly.

They are a sixth of its download. Only modules of `encodings` that are not shipped lead to them.
"""

import ctypes
import struct
from collections.abc import Iterator
from importlib import import_module
from io import BytesIO
from typing import Any

_DATA_SECTION = 11


def _read(layout: str, address: int) -> tuple[int, ...]:
    return struct.unpack(layout, ctypes.string_at(address, struct.calcsize(layout)))


def _tables() -> Iterator[range]:
    """The addresses of each row of each map. CPython's `cjkcodecs.h` has these structures."""
    for region in ("cn", "hk", "jp", "kr", "tw"):
        for name, capsule in vars(import_module(f"_codecs_{region}")).items():
            if name.startswith("__map_") and not name.endswith("_pair"):
                [held] = _read("8xI", id(capsule))
                for index in filter(None, _read("4xII", held)):
                    for row in range(256):
                        start, first, last = _read("IBB", index + 8 * row)
                        if start:
                            yield range(start, start + 2 * (last - first + 1))


def _number(stream: BytesIO) -> int:
    """LEB128, and never negative here."""
    [byte] = stream.read(1)
    return byte if byte < 128 else byte - 128 + 128 * _number(stream)


def blank_tables(module: Any) -> bytes:
    """The same module, of the same length, with zeros for those tables."""
    wasm, unused = bytearray(module.to_bytes()), set[int]().union(*_tables())
    stream = BytesIO(wasm)
    stream.seek(8)
    while stream.read(1)[0] != _DATA_SECTION:
        stream.seek(_number(stream), 1)
    _number(stream)
    for _ in range(_number(stream)):
        opening, address, closing = stream.read(2), _number(stream), stream.read(1)
        if opening + closing != b"\x00\x41\x0b":
            raise ValueError("a data segment is not at a constant address")
        size, start = _number(stream), stream.tell()
        for place in unused.intersection(range(address, address + size)):
            wasm[start + place - address] = 0
        stream.seek(size, 1)
    return bytes(wasm)
