"""Publishing: check the input, then append what is new."""

import json
from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from capsuleverify.capsule.findings import errors
from capsuleverify.inputs.batch import Batch, describe
from capsuleverify.log.permalink import permalink
from capsuleverify.ports import Progress, quiet
from capsuleverify.present.card import is_defined, leaves, shown, spell_path
from capsuleverify.text import counted

from .. import keys
from ..derived.deriver import is_current
from ..errors import Refused
from ..files import StrPath
from ..intake.check import require_capsules
from ..intake.inputs import as_list, load
from ..result import Result
from ..scratch import Shelves, SpillingShelf
from ..storage.locate import open_storage
from ..workers import Workers
from . import append, keyless_job
from .jobs import Job
from .plan import Plan, StaleIndex, Tally
from .signing import Signing, own_settings
from .state import State, check_right_edge, load_state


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
    against: StrPath | Iterable[StrPath] = (),
    first_deployment: bool = False,
    progress: Progress = quiet,
) -> Result:
    """Append capsules to a site's log. The verdict is `failed` if any capsule was refused."""
    own_settings(site)
    with Workers() as workers, closing(Shelves()) as shelves:
        signing = None
        if not dry_run:
            signing = Signing(
                site,
                key,
                workers,
                push=push,
                against=against,
                first_deployment=first_deployment,
                progress=progress,
            )
        batch = Batch(keys.producer_keys(producer_keys), shelves)
        notices = load(batch, [*as_list(inputs), *as_list(envelopes)], workers, progress)
        if batch.skipped["other"]:
            require_capsules(batch, notices)
        run = _Run(batch, shelves, workers, progress, keep_going, allow_missing_parent)
        if signing is None:
            state = load_state(open_storage(site))
            return run.result(state, notices, public_fields=run.public_fields(state))

        state = signing.change(lambda state: run.prepare(state, signing.key), "Append to the log")
        return run.result(state, notices + signing.warnings)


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

    def prepare(self, state: State, key: keys.SigningKey) -> Job | None:
        check_right_edge(state)
        try:
            if not is_current(state.storage, state.tree):
                raise StaleIndex
            plan = self._plan(state)
        except StaleIndex:
            self.repaired = True
            return keyless_job.job_for(state.settings, rebuild=True, preliminary=True)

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
            "permalink": linked and permalink(settings.home, linked, settings.vkey),
            **more,
        }
        if not tally.refused:
            return Result("verified", "", warnings, details)
        first = tally.refused[0]
        return Result("failed", f"{first.where}: {errors(first.findings)[0]}", warnings, details)
