"""Publishing: check the input, then append what is new."""

import json
from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from capsuleverify.capsule.findings import errors
from capsuleverify.inputs.batch import Batch, describe
from capsuleverify.log.permalink import permalink
from capsuleverify.ports import Progress, quiet
from capsuleverify.present.card import is_defined, leaves, shown, spell_path
from capsuleverify.text import counted

from .. import keys
from ..derived.deriver import is_current
from ..errors import CapsulelogError, Refused
from ..files import StrPath
from ..intake.check import require_capsules
from ..intake.inputs import as_list, load
from ..result import Result
from ..scratch import Shelves, SpillingShelf
from ..settings import Settings, load_settings
from ..storage.base import Storage
from ..storage.locate import change, open_storage
from ..workers import Workers
from . import append, keyless_job
from .high_water import Head, HighWaterMark
from .journal import Job
from .plan import Plan, StaleIndex, Tally
from .state import State, check_right_edge, load_state, undamaged
from .writer import Writer


def publish(
    site: StrPath,
    inputs: StrPath | Iterable[StrPath],
    *,
    key: StrPath | None = None,
    envelopes: StrPath | Iterable[StrPath] = (),
    producer_keys: Iterable[StrPath] = (),
    dry_run: bool = False,
    keep_going: bool = False,
    allow_missing_parent: bool = False,
    push: bool = False,
    progress: Progress = quiet,
) -> Result:
    """Append capsules to a site's log. The verdict is `failed` if any capsule was refused."""
    settings = load_settings(open_storage(site))
    if settings.mirror:
        raise CapsulelogError(f"{site} is a mirror; only `capsulelog mirror` adds to it")
    signer = None if dry_run else _log_key(site, key, settings)
    with Workers() as workers, closing(Shelves()) as shelves:
        batch = Batch(keys.producer_keys(producer_keys), shelves)
        notices = load(batch, [*as_list(inputs), *as_list(envelopes)], workers, progress)
        if batch.skipped["other"]:
            require_capsules(batch, notices)
        run = _Run(batch, shelves, workers, progress, keep_going, allow_missing_parent)
        if signer is None:
            state = load_state(open_storage(site))
            return run.result(state, notices, public_fields=run.public_fields(state))

        mark = HighWaterMark(signer.vkey)
        with mark.lock():
            state, about_host = change(
                site,
                lambda storage: run.append(storage, signer),
                push=push,
                message="Append to the log",
            )
            mark.advance(Head(state.checkpoint.size, state.checkpoint.root))
        return run.result(state, notices + about_host)


def _log_key(site: StrPath, given: StrPath | None, settings: Settings) -> keys.NoteKey:
    if isinstance(place := keys.locate_log_key(given, settings.key.name), Path):
        keys.keep_outside(place, site)
    key = keys.load_log_key(given, settings.key.name)
    if key.vkey != settings.key:
        raise Refused(
            f"that is the wrong key: {site} is signed by {settings.vkey}, not by {key.vkey}. "
            "Pass the site's own key with --key or CAPSULELOG_KEY"
        )
    return key


@dataclass
class _Run:
    batch: Batch
    shelves: Shelves
    workers: Workers
    progress: Progress
    keep_going: bool
    allow_orphans: bool
    tally: Tally = field(default_factory=Tally)
    repaired: bool = False

    def _plan(self, state: State) -> Plan:
        plan = Plan(self.batch, state, self.shelves, allow_orphans=self.allow_orphans)
        self.tally = plan.tally
        return plan

    @property
    def _blocked(self) -> bool:
        return bool(self.tally.refused) and not self.keep_going

    def append(self, storage: Storage, key: keys.NoteKey) -> State:
        writer = Writer(storage, self.workers, self.progress, key)
        return writer.run(lambda state: self._prepare(state, key))

    def _prepare(self, state: State, key: keys.NoteKey) -> Job | None:
        if state.settings.key != key.vkey:
            raise Refused(f"{state.storage} has become another log")
        with undamaged(state.storage):
            HighWaterMark(key.vkey).require_within(state.tree, state.storage)
        check_right_edge(state)
        try:
            if not is_current(state.storage, state.tree):
                raise StaleIndex
            plan = self._plan(state)
        except StaleIndex:
            self.repaired = True
            return keyless_job.job_for(state.settings, rebuild=True) | {"preliminary": True}

        # The whole batch is judged before any of it reaches the site, even as a staged file.
        accepted: SpillingShelf[append.Addition] = self.shelves()
        for addition in plan.additions():
            accepted[addition.capsule_id] = addition
        if self._blocked:
            return None
        return append.stage(accepted.values(), state, key, self.workers, self.progress)

    def public_fields(self, state: State) -> list[dict[str, Any]]:
        counts: Counter[tuple[str, bool]] = Counter()
        examples: dict[tuple[str, bool], str] = {}
        try:
            for addition in self._plan(state).additions():
                found = {
                    (spell_path(path, numbered=False), is_defined(path)): value
                    for path, value in leaves(json.loads(addition.text or "{}"))
                }
                counts.update(found.keys())
                examples = {name: shown(found[name]) for name in found.keys() - examples} | examples
        except StaleIndex:
            raise Refused(
                f"the index of {state.storage} is wrong; run `capsulelog rebuild`"
            ) from None
        return [
            {
                "field": name,
                "defined": defined,
                "capsules": count,
                "example": examples[name, defined],
            }
            for (name, defined), count in sorted(counts.items())
        ]

    def result(self, state: State, warnings: list[str], **more: Any) -> Result:
        tally, settings, blocked = self.tally, state.settings, self._blocked
        if not len(self.batch.candidates):
            warnings.append("there is no capsule in the input")
        if self.repaired:
            warnings.append(
                "the site's derived files were missing or out of date, and were rebuilt"
            )
        if tally.unsigned and not blocked:
            unsigned = counted(tally.unsigned, "capsule is", "capsules are")
            warnings.append(f"{unsigned} unsigned; --producer-key would refuse those")
        if tally.orphans and not blocked:
            orphans = counted(tally.orphans, "capsule has", "capsules have")
            warnings.append(f"{orphans} no parent in the log, and will stay incomplete to readers")
        linked = None if blocked or more else tally.last_id
        details = {
            "size": state.checkpoint.size,
            "added": 0 if blocked else tally.added,
            "further_entries": 0 if blocked else tally.further_entries,
            "already_logged": tally.already_logged,
            "unsigned": tally.unsigned,
            "skipped": dict(self.batch.skipped),
            "refused": list(map(describe, tally.refused)),
            "vkey": settings.vkey,
            "permalink": linked and permalink(settings.url, linked, settings.vkey),
            **more,
        }
        if not tally.refused:
            return Result("verified", "", warnings, details)
        first = tally.refused[0]
        return Result("failed", f"{first.where}: {errors(first.findings)[0]}", warnings, details)
