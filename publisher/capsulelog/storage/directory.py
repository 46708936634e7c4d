"""A site in a directory. One process writes at a time, under a lock that dies with it."""

import os
import threading
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from ..system import BINARY, sync, sync_everything
from ..system.files import StrPath
from .base import Clash, Fence, Files, Storage, unfenced

LOCK = ".lock"
# One name will do under the lock, and a crash's leftover is overwritten by the next write.
DRAFT = ".draft"
_SYNC_ONE_BY_ONE = 200
_SYNC_AHEAD = 7000
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | BINARY


class Directory(Storage):
    """The files under one folder."""

    def __init__(self, root: StrPath) -> None:
        self.root = Path(root)
        self._prefix = f"{self.root}/"
        self._unsynced: set[str] = set()
        self._added = 0

    def __str__(self) -> str:
        return str(self.root)

    def lock(self) -> AbstractContextManager[object]:
        from filelock import FileLock

        return FileLock(self.root / LOCK)

    def read(self, path: str, limit: int = 1 << 30) -> bytes | None:
        try:
            with open(self._prefix + path, "rb") as file:
                return file.read(min(limit, os.fstat(file.fileno()).st_size))
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return None

    def walk(self, folder: str) -> list[str]:
        found = (self.root / folder).rglob("*")
        return [path.relative_to(self.root).as_posix() for path in found if path.is_file()]

    def create(self, files: Files) -> None:
        for path, data in files.items():
            if self.read(path) not in (None, data):
                raise Clash(path)
            self.replace({path: data})

    def replace(self, files: Files, fence: Fence = unfenced, *, pages: bool = False) -> None:
        for path, data in files.items():
            if pages and self._add(path, data):
                continue
            self._prepare(path)
            if self.read(path) != data:
                self._swap_in(path, [data], durably=not pages)

    def replace_from(self, path: str, source: IO[bytes], fence: Fence = unfenced) -> None:
        self._prepare(path)
        self._swap_in(path, iter(partial(source.read, 1 << 20), b""), durably=True)

    def swap(self, path: str, old: bytes | None, new: bytes) -> bool:
        if self.read(path) != old:
            return False
        self.replace({path: new})
        self.flush()
        return True

    def delete(self, paths: Iterable[str]) -> None:
        for path in paths:
            (self.root / path).unlink(missing_ok=True)
            self._note(os.path.dirname(path))
            with suppress(OSError):
                for folder in Path(path).parents[:-1]:
                    (self.root / folder).rmdir()

    def flush(self) -> None:
        if sync_everything and len(self._unsynced) > _SYNC_ONE_BY_ONE:
            sync_everything()
        else:
            for path in self._unsynced:
                with suppress(FileNotFoundError):
                    sync(self._prefix + path)
        self._unsynced.clear()

    def _prepare(self, path: str) -> None:
        folder = path.rpartition("/")[0]
        if folder not in self._unsynced or not os.path.isdir(self._prefix + folder):
            os.makedirs(self._prefix + folder, exist_ok=True)
            self._unsynced.update(map(str, PurePosixPath(path).parents))

    def _note(self, path: str) -> None:
        if len(self._unsynced) > _SYNC_ONE_BY_ONE:
            if sync_everything:
                return
            self.flush()
        self._unsynced.add(path)

    def _add(self, path: str, data: bytes) -> bool:
        """There is a page for every capsule, so this makes as few system calls as it can."""
        if path.rpartition("/")[0] not in self._unsynced:
            self._prepare(path)
        self._note(path)
        self._added += 1
        if sync_everything and self._added % _SYNC_AHEAD == 0:
            # The disk works meanwhile, and `flush` finds less to do.
            threading.Thread(target=sync_everything, daemon=True).start()
        try:
            descriptor = os.open(self._prefix + path, _NEW_FILE, 0o666)
        except (FileExistsError, FileNotFoundError):
            return False
        try:
            while data:
                data = data[os.write(descriptor, data) :]
        finally:
            os.close(descriptor)
        return True

    def _swap_in(self, path: str, chunks: Iterable[bytes], *, durably: bool) -> None:
        with open(self._prefix + DRAFT, "wb") as file:
            for chunk in chunks:
                file.write(chunk)
            file.flush()
            if durably:
                os.fsync(file.fileno())
        os.replace(self._prefix + DRAFT, self._prefix + path)
