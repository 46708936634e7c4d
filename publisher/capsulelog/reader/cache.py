"""Where a query keeps what it has verified: a folder for each log, inside the one that is named.

    <folder>/<SHA-256 of the origin>/trails.sqlite   its trails' members, and questions' places
                                     head.json       what they cover, and a digest of both
                                     fork.json       evidence, if the log ever showed two histories

The digest finds damage. It cannot stop someone who can write here, so the folder is as trusted as
the program itself.
"""

import hashlib
import json
import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import Self

from filelock import FileLock

from capsuleverify import strictjson
from capsuleverify.gather.files import fork_evidence, read_fork
from capsuleverify.kernel.trust import Fork, TrustState
from capsuleverify.scan.query import Coverage, Trails
from capsuleverify.tlog.checkpoint import origin_hash

from .. import __version__
from ..errors import about
from ..system.files import StrPath
from ..trail_store import SqliteStore

REBUILT = "The cache is damaged, or is from another release, so it is being rebuilt."


class Cache:
    """Open, it is locked against other runs. Nothing in it changes until `keep`."""

    def __init__(self, folder: StrPath, origin: str) -> None:
        self._folder = Path(folder, origin_hash(origin))
        self._database, self._head = self._folder / "trails.sqlite", self._folder / "head.json"
        self.fork = self._folder / "fork.json"
        self._lock = FileLock(self._folder / "lock", thread_local=False)
        self.warnings: list[str] = []

    def __enter__(self) -> Self:
        with about(self._folder.parent):
            self._folder.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
            try:
                self.store, coverage = self._open()
            except BaseException:
                self._lock.release()
                raise
        self.trails = Trails(self.store, coverage)
        return self

    def __exit__(self, *_: object) -> None:
        self.store.close()
        self._lock.release()

    def _open(self) -> tuple[SqliteStore, Coverage]:
        coverage, digest, store = Coverage(), None, None
        with suppress(FileNotFoundError, ValueError, TypeError, KeyError, RecursionError):
            head = json.loads(self._head.read_bytes())
            coverage, digest = Coverage(**head["coverage"]), head["digest"]
        with suppress(sqlite3.DatabaseError):
            # Opening it first rolls back what a run that was killed left half done.
            store = SqliteStore(str(self._database))
            if digest == self._digest(coverage):
                return store, coverage
        if store:
            store.close()
        if self._head.exists():
            self.warnings.append(REBUILT)
        for file in self._folder.glob("trails.sqlite*"):
            file.unlink()
        # The checkpoint is signed, so it outlives the damage and still shows up a fork.
        return SqliteStore(str(self._database)), Coverage(str(coverage.checkpoint))

    def _digest(self, coverage: Coverage) -> str:
        with self._database.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
        digest.update(json.dumps([__version__, vars(coverage)]).encode())
        return digest.hexdigest()

    def keep(self) -> None:
        """A crash between the two writes leaves a digest that does not fit, and so a rebuild."""
        self.trails.forget_taken_down()
        self.store.commit()
        coverage, draft = self.trails.coverage, self._head.with_suffix(".new")
        head = {"coverage": vars(coverage), "digest": self._digest(coverage)}
        draft.write_text(json.dumps(head), encoding="utf-8")
        draft.replace(self._head)

    def kept_fork(self) -> TrustState:
        """A log that goes back to its first history has still signed two. Raises `Malformed`."""
        if not self.fork.exists():
            return TrustState()
        return TrustState(forks=(read_fork(strictjson.loads(self.fork.read_bytes())),))

    def keep_fork(self, fork: Fork) -> Path:
        """Write the evidence of a fork, and say where."""
        self.fork.write_text(json.dumps(fork_evidence(fork)), encoding="utf-8")
        return self.fork
