"""A site in an S3 bucket. Nothing is locked, so every write is conditional."""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from itertools import chain
from typing import TYPE_CHECKING, TypeVar
from uuid import uuid4

from obstore import exceptions
from obstore.store import S3Store

from ..errors import CapsulelogError, Refused
from .base import (
    Clash,
    Fence,
    Files,
    LandedLate,
    NoPath,
    Overtaken,
    Storage,
    cache_control,
    content_type,
    unfenced,
)

if TYPE_CHECKING:
    from obstore import PutMode

T = TypeVar("T")
_PARALLEL = 16
_ATTEMPTS = 20
_ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
_NO_PATH = re.compile("contained empty path segment|illegal character sequence")

PATIENCE = 30.0
"""Seconds for which a store may be silent. A transfer that goes on is not cut short."""
_SLOWEST_UPLOAD = 1024
"""Bytes a second, for each of the uploads that share a link."""


def endpoint() -> str | None:
    """The store's address, unless it is AWS."""
    return next(filter(None, map(os.environ.get, _ENDPOINTS)), None)


def _confirm(written: dict[str, bool], fence: Fence) -> None:
    """A version is a hash of the content, so a delayed write does land on a file that later jobs
    took back to its old bytes, or deleted. That can happen to a derived file, never to the log's.
    """
    if any(written.values()):
        try:
            fence()
        except Overtaken:
            raise LandedLate from None


class Bucket(Storage):
    """The objects under one prefix of a bucket."""

    shared = True

    def __init__(self, url: str) -> None:
        """Credentials, region and endpoint come from the usual AWS_* variables."""
        self._url, self._trusted = url.rstrip("/"), False
        self._clients: dict[float, S3Store] = {}
        with self._reporting():
            self._store = self._client()

    def _client(self, upload: int = 0) -> S3Store:
        """A store is silent until an upload ends, so a large one needs a more patient client."""
        patience = PATIENCE
        while patience < upload / _SLOWEST_UPLOAD:
            patience *= 8
        if patience not in self._clients:
            self._clients[patience] = S3Store.from_url(
                self._url,
                client_options={
                    "allow_http": (endpoint() or "").startswith("http://"),
                    "read_timeout": timedelta(seconds=patience),
                    "timeout": timedelta(days=1),  # It cannot be switched off.
                },
            )
        return self._clients[patience]

    def __str__(self) -> str:
        return self._url

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (exceptions.BaseError, ValueError, OSError) as error:
            kind = NoPath if _NO_PATH.search(str(error)) else CapsulelogError
            raise kind(f"{self}: {str(error).splitlines()[0]}") from None

    def _each(self, work: Callable[[str], T], paths: Iterable[str]) -> dict[str, T]:
        paths = list(paths)
        with ThreadPoolExecutor(_PARALLEL) as pool:
            return dict(zip(paths, pool.map(work, paths), strict=True))

    def _get(self, path: str) -> tuple[bytes | None, str | None]:
        with self._reporting():
            try:
                found = self._store.get(path)
                version = found.meta["e_tag"]
                return bytes(found.bytes()), version
            except (FileNotFoundError, exceptions.NotFoundError):
                return None, None

    def _put(self, path: str, data: bytes, version: str | None) -> bool:
        """Write if the object has this version or, for None, does not exist."""
        mode: PutMode = "create" if version is None else {"e_tag": version}
        headers = {"Content-Type": content_type(path), "Cache-Control": cache_control(path)}
        with self._reporting():
            client = self._client(len(data))
            try:
                client.put(path, data, mode=mode, attributes=headers, use_multipart=False)
            except (exceptions.AlreadyExistsError, exceptions.PreconditionError):
                return False
        return True

    def _prove_conditional(self) -> None:
        """Some stores accept the conditions and ignore them. On one of those, a log would fork."""
        if self._trusted:
            return
        path = f"journal/probe-{uuid4().hex}"
        try:
            created, first = self._put(path, b"1", None), self._get(path)[1]
            self._trusted = (
                created
                and first is not None
                and not self._put(path, b"2", None)
                and self._put(path, b"3", first)
                and not self._put(path, b"4", first)
                and self.read(path) == b"3"
            )
        finally:
            self.delete([path])
        if not self._trusted:
            raise Refused(
                f"{self} does not honour conditional writes (If-None-Match and If-Match), so two "
                "publishers could fork the log there. Use a store that does"
            )

    def read(self, path: str, limit: int = 1 << 30) -> bytes | None:
        data = self._get(path)[0]
        return data and data[:limit]

    def walk(self, folder: str) -> list[str]:
        with self._reporting():
            return [item["path"] for page in self._store.list(folder) for item in page]

    def describe(self, place: str) -> Iterator[tuple[str, int, str]]:
        """The path, size and version of each object under a folder, or else of one object."""
        with self._reporting():
            found = (item for page in self._store.list(place, chunk_size=1000) for item in page)
            try:
                first = next(found, None) or (self._store.head(place) if place else None)
            except (FileNotFoundError, exceptions.NotFoundError):
                return
            for item in chain([first] if first else [], found):
                yield item["path"], item["size"], f"{item['e_tag']} {item['size']}"

    def read_range(self, path: str, start: int, end: int) -> bytes:
        """Part of an object that is known to exist."""
        with self._reporting():
            return bytes(self._store.get_range(path, start=start, end=end))

    def create(self, files: Files) -> None:
        def create(path: str) -> None:
            for attempt in range(_ATTEMPTS):
                if self._put(path, files[path], None) or (held := self.read(path)) == files[path]:
                    return
                if held is not None:
                    raise Clash(path)
                time.sleep(0.05 * attempt)  # A rival's write of the same file is still under way.
            raise CapsulelogError(f"{self}/{path} could not be created")

        self._prove_conditional()
        self._each(create, files)

    def replace(self, files: Files, fence: Fence = unfenced, *, pages: bool = False) -> None:
        self._prove_conditional()
        left = list(files)
        if pages:
            fence()
            added = self._each(lambda path: self._put(path, files[path], None), left)
            _confirm(added, fence)
            left = [path for path in left if not added[path]]
        for _ in range(_ATTEMPTS):
            if not left:
                return
            left = self._replace_once(files, left, fence)
        raise CapsulelogError(f"{self}/{left[0]} keeps changing while it is being written")

    def _replace_once(self, files: Files, paths: Iterable[str], fence: Fence) -> list[str]:
        # Versions first, then the fence. If the job is still pending after the versions were read,
        # no later job made them, and a write that is conditional on them cannot undo a later job.
        held = self._each(self._get, paths)
        fence()
        stale = [path for path, (data, _) in held.items() if data != files[path]]
        done = self._each(lambda path: self._put(path, files[path], held[path][1]), stale)
        _confirm(done, fence)
        return [path for path in stale if not done[path]]

    def swap(self, path: str, old: bytes | None, new: bytes) -> bool:
        self._prove_conditional()
        held, version = self._get(path)
        # A retried request can be told "no" about its own earlier success.
        return held == old and (self._put(path, new, version) or self.read(path) == new)

    def delete(self, paths: Iterable[str]) -> None:
        if doomed := list(paths):
            with self._reporting():
                self._store.delete(doomed)
