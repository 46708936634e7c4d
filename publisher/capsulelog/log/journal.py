"""The commit point. A job is committed by one compare-and-swap on `journal/head.json`.

Before that swap, a job has signed no root and changed nothing that a reader uses. After it, the
job will be carried out to the same bytes, by its author or by whoever comes next. So whatever a
crash leaves behind is either meaningless or part of the one history.
"""

import json
import random
import time
from hashlib import sha256
from uuid import uuid4

from capsuleverify.problems import Malformed

from ..errors import Refused
from ..storage.base import Overtaken, Storage
from .jobs import Job, UnknownJob, job_to_json, parse_job

FOLDER = "journal"
HEAD = f"{FOLDER}/head.json"

PATIENCE = 5.0
"""Seconds to leave a job on shared storage to its author. Helping sooner is safe, but wasteful."""


def damaged_journal(storage: Storage) -> Refused:
    """The refusal for a head that cannot be understood."""
    return Refused(f"{storage}/{HEAD} is damaged; restore the latest copy of the whole site")


def _era(head: bytes | None) -> str:
    return f"{FOLDER}/stage-{sha256(head or b'').hexdigest()[:16]}"


def stage_name(storage: Storage) -> str:
    """It names the head that the job must replace, which tells a sweep when it never can."""
    return f"{_era(storage.read(HEAD))}-{uuid4().hex}"


def _encode(job: Job | None) -> bytes:
    # The nonce keeps the head from ever returning to bytes that a slow rival has seen.
    return json.dumps({"job": job and job_to_json(job), "nonce": uuid4().hex}).encode() + b"\n"


def parse_head(data: bytes) -> Job | None:
    """The job in a `head.json`, if it holds one. Raises `Malformed` or `UnknownJob`."""
    try:
        job = json.loads(data)["job"]
    except (ValueError, TypeError, KeyError, RecursionError):
        raise Malformed("it is not a journal") from None
    return None if job is None else parse_job(job)


class Journal:
    """A site's journal, as it was when this was made."""

    def __init__(self, storage: Storage) -> None:
        self._storage, self._seen = storage, storage.read(HEAD)

    def pending(self) -> Job | None:
        """The job that is committed and not finished, if there is one."""
        if self._seen is None:
            return None
        try:
            return parse_head(self._seen)
        except Malformed:
            raise damaged_journal(self._storage) from None
        except UnknownJob:
            raise Refused(
                f"{self._storage} has a job under way that needs a newer capsulelog"
            ) from None

    def moved(self) -> bool:
        """Whether another publisher has changed the head since."""
        return self._storage.shared and self._storage.read(HEAD) != self._seen

    def fence(self) -> None:
        """Raise `Overtaken` if the head has moved."""
        if self.moved():
            raise Overtaken

    def finished_by_author(self) -> bool:
        """Wait a little for the pending job's author. True if the head moved."""
        deadline = time.monotonic() + PATIENCE
        while self._storage.shared and time.monotonic() < deadline:
            time.sleep(random.uniform(0.05, 0.25))
            if self.moved():
                return True
        return False

    def adopt(self) -> None:
        """A job's author may have died before its commit was durable."""
        if self._seen and not self._storage.shared:
            self._storage.swap(HEAD, self._seen, self._seen)

    def commit(self, job: Job) -> bool:
        """False if the site has changed since this journal was opened."""
        self._storage.flush()
        encoded = _encode(job)
        if not self._storage.swap(HEAD, self._seen, encoded):
            return False
        self._seen = encoded
        return True

    def close(self) -> None:
        """End the pending job, and sweep up."""
        self._storage.flush()
        # In a bucket a delete cannot be conditional, so the head stays.
        if self._storage.shared:
            self._storage.swap(HEAD, self._seen, _encode(None))
        else:
            self._storage.delete([HEAD])
        Journal(self._storage).sweep()

    def sweep(self) -> None:
        """Remove what was staged for jobs that are over, or that can never be committed."""
        staged = [path for path in self._storage.walk(FOLDER) if "/stage-" in path]
        if self._storage.shared:
            staged = [path for path in staged if not path.startswith(_era(self._seen))]
        # If the head has not moved since the listing, all that was listed is from before it.
        if staged and not self.pending() and not self.moved():
            self._storage.delete(staged)
