"""Reading a gzipped file as what it holds, up to a limit."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, cast

from ..capsule.findings import Finding, Unsupported

GZIP_START = b"\x1f\x8b"
MAX_RATIO, ALLOWANCE = 100, 16 * 1024 * 1024
"""A file may inflate to so many times its size, and so many bytes more. Ledgers reach about 10."""
CUT_SHORT = Unsupported("bad_gzip", None, "this gzip file is cut short")
_DAMAGED = Unsupported("bad_gzip", None, "this gzip file is damaged")
_TOO_LARGE = Unsupported(
    "input_too_large",
    None,
    f"this gzip file inflates to over {MAX_RATIO} times its size; unpack it first",
)


def is_gzip(stream: IO[bytes]) -> bool:
    """Judged by its content. The stream is at its start, and is left there."""
    if isinstance(stream, io.BufferedReader):  # It may be a pipe.
        return bytes(stream.peek(2)).startswith(GZIP_START)
    start = stream.read(2)
    stream.seek(0)
    return start == GZIP_START


class _Counted:
    """A stream that knows its position, as a pipe does not."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self.position = stream, 0

    def read(self, size: int) -> bytes:
        data = self._stream.read(size)
        self.position += len(data)
        return data

    def seek(self, offset: int) -> int:
        self.position = self._stream.seek(offset)
        return self.position


class Inflated(io.RawIOBase):
    """What a gzipped stream holds. At a fault it just ends, so what came before can be used."""

    def __init__(self, packed: IO[bytes]) -> None:
        self._packed = _Counted(packed)
        self._file = gzip.GzipFile(fileobj=self._packed, mode="rb")
        self._produced = self._position = 0
        self.fault: Finding | None = None
        """Why it ended early, if it has."""

    def buffered(self) -> IO[bytes]:
        """The same, for reading lines."""
        return cast(IO[bytes], io.BufferedReader(self))

    def readable(self) -> bool:
        """Always."""
        return True

    def seekable(self) -> bool:
        """By inflating all that comes before."""
        return True

    def tell(self) -> int:
        """The position in what it holds."""
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Only from the start."""
        assert whence == io.SEEK_SET
        self.fault, self._produced, self._position = None, 0, offset
        with self._noting_faults():
            self._file.rewind()
            self._file.seek(offset)
        return offset

    def readinto(self, buffer: Any) -> int:
        """NUL bytes do not count against the limit: truncating a ledger can leave many."""
        data = b""
        if not self.fault:
            with self._noting_faults():
                data = self._file.read1(len(buffer))
        self._produced += len(data) - data.count(0)
        if self._produced > ALLOWANCE + MAX_RATIO * self._packed.position:
            self.fault, data = _TOO_LARGE, b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    @contextmanager
    def _noting_faults(self) -> Iterator[None]:
        try:
            yield
        except EOFError:
            self.fault = CUT_SHORT
        except (gzip.BadGzipFile, zlib.error):
            self.fault = _DAMAGED
