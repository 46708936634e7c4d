"""The steps of publishing, which `publish`, `Log` and the watcher share."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import chain
from typing import Any

from capsuleverify.inputs.batch import Batch
from capsuleverify.ports import Progress

from .. import keys
from ..files import StrPath
from ..intake.check import require_capsules
from ..intake.inputs import Inputs, each_input, load
from ..scratch import Shelves
from ..workers import Workers
from .admission import Admission
from .appended import Appended
from .signing import Signing, own_settings
from .state import State


class Publisher:
    """A site, its key and the rules for what it admits. One thread may use it at a time."""

    def __init__(
        self,
        site: StrPath,
        key: keys.KeySource | None,
        producer_keys: Iterable[StrPath],
        allow_missing_parent: bool,
        push: bool,
        against: StrPath | Iterable[StrPath],
        first_deployment: bool,
        progress: Progress,
    ) -> None:
        self.site, self.settings, self.push = site, own_settings(site), push
        self.producers, self.allow_orphans = keys.producer_keys(producer_keys), allow_missing_parent
        self._key: Any = key
        self._progress, self._first_deployment = progress, first_deployment
        self._against = [against] if isinstance(against, str | os.PathLike) else list(against)
        self.workers = Workers()

    def close(self) -> None:
        """End the workers."""
        self.workers.close()

    def begin(self) -> Signing:
        """Check the key and finish any unfinished job. Each batch starts so, before it is read."""
        signing = Signing(
            self.site,
            self._key,
            self.workers,
            push=self.push,
            against=self._against,
            first_deployment=self._first_deployment,
            progress=self._progress,
        )
        self._key = signing.key
        return signing

    @contextmanager
    def admission(self, *, keep_going: bool) -> Iterator[Admission]:
        """An empty batch, and the room to hold it."""
        with closing(Shelves()) as shelves:
            batch = Batch(self.producers, shelves)
            yield Admission(batch, shelves, keep_going=keep_going, allow_orphans=self.allow_orphans)

    def load(self, admission: Admission, inputs: Inputs, envelopes: Inputs) -> list[str]:
        """Fill the batch. Returns what the user should be told about the input."""
        batch, given = admission.batch, chain(each_input(inputs), each_input(envelopes))
        warnings = load(batch, given, self.workers, self._progress)
        if batch.skipped["other"]:
            require_capsules(batch, warnings)
        if not len(batch.candidates):
            warnings.append("there is no capsule in the input")
        return warnings

    def commit(self, signing: Signing, admission: Admission) -> State:
        """Log what the batch may add, and return the site as it then is."""
        return signing.change(
            lambda state: admission.prepare(state, signing.key, self.workers, self._progress),
            "Append to the log",
        )

    def append(
        self, inputs: Inputs, envelopes: Inputs, *, keep_going: bool, listing: bool = False
    ) -> Appended:
        """All the steps. `listing` says where each capsule is, which takes memory for each."""
        signing = self.begin()
        with self.admission(keep_going=keep_going) as admission:
            warnings = self.load(admission, inputs, envelopes)
            state = self.commit(signing, admission)
            appended = admission.outcome(state, warnings + signing.warnings)
            return replace(appended, capsules=admission.logged(state)) if listing else appended
