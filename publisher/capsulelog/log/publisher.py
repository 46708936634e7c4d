"""The steps of publishing, which `publish`, `Log` and the watcher share."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path

from capsuleverify.inputs.batch import Batch
from capsuleverify.ports import Progress, quiet

from .. import keys
from ..errors import CapsulelogError
from ..files import StrPath, one_or_more
from ..intake.check import require_capsules
from ..intake.inputs import Input, Inputs, each_input, load
from ..scratch import Shelves
from ..workers import Workers
from .admission import Admission
from .appended import Appended
from .high_water import HighWaterMark
from .links import LinksFile
from .signing import Signing, own_settings
from .state import State

REVIEW = 60.0
"""Seconds for which batches go on without asking witnesses and git remotes again."""


class Publisher:
    """A site, its key and the rules for what it admits. One thread may use it at a time."""

    def __init__(
        self,
        site: StrPath,
        *,
        key: keys.KeySource | None = None,
        producer_keys: Iterable[StrPath | bytes] = (),
        allow_missing_parent: bool = False,
        push: bool = False,
        against: StrPath | Iterable[StrPath] = (),
        first_deployment: bool = False,
        links: StrPath | None = None,
        progress: Progress = quiet,
    ) -> None:
        self.site, self.settings, self.push = site, own_settings(site), push
        self.producers, self.allow_orphans = keys.producer_keys(producer_keys), allow_missing_parent
        self._key, self._progress, self._first_deployment = key, progress, first_deployment
        self._against = one_or_more(against)
        self.links = None if links is None else LinksFile(links, self.settings)
        self.workers = Workers()
        self._signing: Signing | None = None
        self._review_at = 0.0

    def close(self) -> None:
        """End the workers."""
        self.workers.close()

    def begin(self) -> Signing:
        """Check the key and finish any unfinished job. Each batch starts so, before it is read."""
        if self._signing:
            self._first_deployment = self._signing.first_deployment
        if self._signing and time.monotonic() < self._review_at:
            self._signing.renew()
            return self._signing
        signing = Signing(
            self.site,
            self._key,
            self.workers,
            push=self.push,
            against=self._against,
            first_deployment=self._first_deployment,
            progress=self._progress,
        )
        self._key, self._signing = signing.key, signing
        self._review_at = time.monotonic() + REVIEW
        return signing

    @contextmanager
    def admission(self, *, keep_going: bool, allow_orphans: bool = False) -> Iterator[Admission]:
        """An empty batch, and the room to hold it."""
        with closing(Shelves()) as shelves:
            batch = Batch(self.producers, shelves)
            yield Admission(batch, shelves, keep_going=keep_going, allow_orphans=allow_orphans)

    def apart(self, inputs: Iterable[Input], *, site_too: bool = False) -> Iterator[Input]:
        """The inputs. Refuses one that holds what we write, which would come back as capsules."""
        written = [*([self.links.path] if self.links else []), *([self.site] if site_too else [])]
        for given in inputs:
            for ours in written:
                if isinstance(given, str | os.PathLike) and _is_within(ours, given):
                    raise CapsulelogError(f"{ours} is part of the input {given}; keep them apart")
            yield given

    def load(self, admission: Admission, inputs: Inputs, envelopes: Inputs) -> list[str]:
        """Fill the batch. Returns what the user should be told about the input."""
        batch, given = admission.batch, chain(each_input(inputs), each_input(envelopes))
        warnings = load(batch, self.apart(given), self.workers, self._progress)
        if batch.documents:
            where = batch.documents[0].where
            warnings.append(
                f"{where}: a log takes only capsules; proofs and disclosures stay private"
            )
        if batch.skipped["other"] or batch.documents or batch.unsound:
            require_capsules(batch, warnings)
        if not len(batch.candidates):
            warnings.append("there is no capsule in the input")
        return warnings

    def commit(self, signing: Signing, admission: Admission) -> State:
        """Log what the batch may add, and return the site as it then is."""
        self._signing = None  # After a failure, nothing that it has learnt is relied on.
        state = signing.change(
            lambda state: admission.prepare(state, signing.key, self.workers, self._progress),
            "Append to the log",
        )
        self._signing = signing
        if self.links:
            with HighWaterMark(signing.key.vkey).lock():
                self.links.catch_up(state)
        return state

    def catch_up(self) -> State:
        """Finish what a crash or an outage cut short: the job, and its links."""
        with self.admission(keep_going=True) as nothing:
            return self.commit(self.begin(), nothing)

    def append(
        self, inputs: Inputs, envelopes: Inputs, *, keep_going: bool, listing: bool = False
    ) -> Appended:
        """All the steps. `listing` says where each capsule is, which takes memory for each."""
        signing = self.begin()
        with self.admission(keep_going=keep_going, allow_orphans=self.allow_orphans) as admission:
            warnings = self.load(admission, inputs, envelopes)
            state = self.commit(signing, admission)
            appended = admission.outcome(state, warnings + signing.warnings)
            return replace(appended, capsules=admission.logged(state)) if listing else appended


def _is_within(place: StrPath, folder: StrPath) -> bool:
    inner, outer = (Path(p) if "://" in str(p) else Path(p).resolve() for p in (place, folder))
    return inner.is_relative_to(outer)
