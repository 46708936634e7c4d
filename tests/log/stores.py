"""Storage that a test can copy, watch and break, one file operation at a time."""

import builtins
import errno
import os
import shutil
from contextlib import contextmanager
from hashlib import md5
from threading import RLock
from types import SimpleNamespace

from obstore import exceptions

from capsulelog.storage import directory
from support import snapshot


def perform(kind, path, effect):
    """What a store does with a write when no test stands between."""
    return effect()


class MemoryS3:
    """As much of obstore's S3Store as a bucket uses. As on S3, an ETag is a hash of the content."""

    def __init__(self):
        self.files, self.around, self.ignored, self._lock = {}, perform, (), RLock()

    def from_url(self, url, **options):
        return self

    def get(self, path):
        if (data := self.files.get(path)) is None:
            raise FileNotFoundError(path)
        return SimpleNamespace(meta={"e_tag": md5(data).hexdigest()}, bytes=lambda: data)

    def list(self, folder):
        return [[{"path": path} for path in list(self.files) if path.startswith(f"{folder}/")]]

    def put(self, path, data, mode, **options):
        def effect():
            with self._lock:
                held = self.files.get(path)
                if mode == "create":
                    if held is not None and "If-None-Match" not in self.ignored:
                        raise exceptions.AlreadyExistsError(path)
                elif "If-Match" not in self.ignored and (
                    held is None or md5(held).hexdigest() != mode["e_tag"]
                ):
                    raise exceptions.PreconditionError(path)
                self.files[path] = data

        self.around("write", path, effect)

    def delete(self, paths):
        for path in paths:
            self.around("delete", path, lambda path=path: self.files.pop(path, None))


class InBucket:
    def __init__(self, log, store):
        self.log, self._store = log, store

    def files(self):
        return dict(self._store.files)

    def restore(self, files):
        self._store.files = dict(files)

    @contextmanager
    def intercepted(self, around):
        self._store.around = around
        try:
            yield
        finally:
            self._store.around = perform


class InDirectory:
    def __init__(self, log, monkeypatch):
        self.log, self._monkeypatch = log, monkeypatch

    def files(self):
        return snapshot(self.log.site)

    def restore(self, files):
        lay_out(files, self.log.site)

    @contextmanager
    def intercepted(self, around):
        """The site's writes, renames, syncs and deletes go through `around`, as do the mark's."""
        replace, unlink, sync = os.replace, os.unlink, directory.sync

        def name(path):
            return os.path.relpath(path, self.log.site)

        @contextmanager
        def opened(path, mode):
            with builtins.open(path, mode) as file:
                if mode == "rb":
                    yield file
                    return

                def write(data):  # A write that fails has stored half.
                    file.write(data[: len(data) // 2])
                    around("fill", name(path), lambda: file.write(data[len(data) // 2 :]))

                yield SimpleNamespace(write=write, flush=file.flush, fileno=file.fileno)

        with self._monkeypatch.context() as patch:
            patch.setattr(directory, "open", opened, raising=False)
            patch.setattr(directory, "sync", lambda p: around("sync", name(p), lambda: sync(p)))
            patch.setattr(
                os, "replace", lambda a, b: around("write", name(b), lambda: replace(a, b))
            )
            patch.setattr(os, "unlink", lambda p: around("delete", name(p), lambda: unlink(p)))
            yield


def lay_out(files, folder):
    """Make a folder hold these files and no others."""
    held = snapshot(folder)
    for path in held.keys() - files.keys():
        (folder / path).unlink()
    for path, data in files.items():
        if held.get(path) != data:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(data)
    return folder


def forget_marks():
    shutil.rmtree(os.environ["XDG_STATE_HOME"], ignore_errors=True)


class Outage:
    """From the first operation that `when` picks, every one fails, as on a full disk."""

    def __init__(self, when, *, after=False):
        self._when, self._after, self._lock = when, after, RLock()
        self.count, self.struck = 0, None

    def __call__(self, kind, path, effect):
        with self._lock:
            if not self.struck:
                self.count += 1
                if not self._when(self.count, kind, path):
                    return effect()
                self.struck = kind, path
                if self._after:
                    try:
                        effect()
                    except (OSError, exceptions.BaseError):
                        self.struck += ("which failed anyway",)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def at(wanted, *, after=False):
    """An outage that starts with the write of one file."""
    return Outage(lambda _, kind, path: kind == "write" and path == wanted, after=after)
