"""Objects under `s3://bucket/prefix`, with as much of `pathlib.Path` as reading inputs needs."""

import io
from typing import IO, TYPE_CHECKING, Any, NamedTuple, cast

from ..errors import CapsulelogError
from ..storage.locate import open_storage

if TYPE_CHECKING:
    from ..storage.bucket import Bucket

_READ_AHEAD = 1024 * 1024  # Each read is a request.


class Stamp(NamedTuple):
    """A file's state. `version` differs whenever its content may."""

    size: int
    version: str


_Folder = dict[str, "_Folder | Stamp"]


class BucketPath:
    """A place in one listing of a bucket. It does not see what was written since."""

    def __init__(self, bucket: "Bucket", key: str, node: _Folder | Stamp | None) -> None:
        self._bucket, self._key, self._node = bucket, key, node
        self.name = key.rpartition("/")[2]

    def __str__(self) -> str:
        return f"{self._bucket}/{self._key}".rstrip("/")

    def __truediv__(self, name: str) -> "BucketPath":
        node = self._node.get(name) if isinstance(self._node, dict) else None
        return BucketPath(self._bucket, f"{self._key}/{name}".lstrip("/"), node)

    def is_dir(self) -> bool:
        """Whether there are objects under it."""
        return isinstance(self._node, dict)

    def is_file(self) -> bool:
        """Whether it is an object."""
        return isinstance(self._node, Stamp)

    def is_symlink(self) -> bool:
        """Never, in a bucket."""
        return False

    def iterdir(self) -> list["BucketPath"]:
        """What lies directly under it."""
        return [self / name for name in self._node] if isinstance(self._node, dict) else []

    def stamp(self) -> Stamp:
        """The object's size, time and version."""
        if not isinstance(self._node, Stamp):
            raise FileNotFoundError("there is no such object or prefix")
        return self._node

    def open(self, mode: str, buffering: int = _READ_AHEAD) -> IO[bytes]:
        """The object, up to the size that it was listed with."""
        raw = _Ranges(self._bucket, self._key, self.stamp().size)
        return cast(IO[bytes], io.BufferedReader(raw, buffering) if buffering else raw)


class BucketInput:
    """An INPUT argument that starts with `s3://`."""

    def __init__(self, url: str) -> None:
        scheme, _, rest = url.partition("://")
        name, _, key = rest.partition("/")
        if scheme != "s3":
            raise CapsulelogError(f"{url}: an input is a file, a folder or s3://bucket/prefix")
        self._bucket, self._key = cast("Bucket", open_storage(f"s3://{name}")), key.strip("/")

    def look(self) -> BucketPath:
        """List what is there now: one object, or all under a prefix."""
        top: _Folder = {}
        single = None
        for path, size, version in self._bucket.describe(self._key):
            stamp = Stamp(size, version)
            if path == self._key:
                single = stamp
                continue
            folder, (*above, name) = top, path.removeprefix(self._key).lstrip("/").split("/")
            for part in above:
                # Some tools mark a folder with an empty object of its name.
                if not isinstance(inner := folder.get(part), dict):
                    inner = folder[part] = {}
                folder = inner
            folder.setdefault(name, stamp)
        return BucketPath(self._bucket, self._key, top or single)


class _Ranges(io.RawIOBase):
    def __init__(self, bucket: "Bucket", key: str, size: int) -> None:
        self._bucket, self._key, self._size, self._at = bucket, key, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        end = min(self._size, self._at + len(buffer))
        data = self._bucket.read_range(self._key, self._at, end) if self._at < end else b""
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)
