"""From a checked batch to the job that logs it, and to an account of what became of it."""

from collections.abc import Iterator
from contextlib import closing

from capsuleverify.capsule.candidate import Candidate
from capsuleverify.inputs.batch import Batch
from capsuleverify.log.permalink import permalink
from capsuleverify.ports import Progress
from capsuleverify.text import counted

from ..errors import Refused
from ..keys import SigningKey
from ..loop import wait
from ..scratch import Shelves
from ..site.deriver import is_current
from ..workers import Workers
from . import keyless_job
from .appended import Appended, Logged, Rejected
from .jobs import Job
from .plan import Plan, StaleIndex, Tally, look_up
from .staging import Addition, Stage, parts_of
from .state import State, check_right_edge, undamaged


class Admission:
    """One batch on its way into a log. It is judged afresh for each state that it meets."""

    def __init__(
        self, batch: Batch, shelves: Shelves, *, keep_going: bool, allow_orphans: bool
    ) -> None:
        self.batch, self._shelves = batch, shelves
        self._keep_going, self._allow_orphans = keep_going, allow_orphans
        self.tally, self._repaired = Tally(), False

    @property
    def _blocked(self) -> bool:
        return bool(self.batch.unsound or self.tally.refused) and not self._keep_going

    def _additions(self, state: State) -> Iterator[Addition]:
        plan = Plan(self.batch, state, self._shelves, allow_orphans=self._allow_orphans)
        self.tally = plan.tally
        return plan.additions()

    def preview(self, state: State) -> Iterator[Addition]:
        """What an append would add. Nothing is written."""
        try:
            return self._additions(state)
        except StaleIndex:
            raise _wrong_index(state) from None

    def prepare(
        self, state: State, key: SigningKey, workers: Workers, progress: Progress
    ) -> Job | None:
        """The job for this state: the append, or first a repair of the derived files."""
        check_right_edge(state)
        try:
            if not is_current(state.storage, state.tree):
                raise StaleIndex
            additions = self._additions(state)
        except StaleIndex:
            self._repaired = True
            return keyless_job.job_for(state.settings, rebuild=True, preliminary=True)

        # The whole batch is judged before any of it reaches the site, even as a staged file.
        with closing(Stage(state, key)) as stage:
            parts = parts_of(additions, state.checkpoint.size)
            stage.sign((part for part in parts if not self._blocked), workers, progress)
            return None if self._blocked else stage.write()

    def logged(self, state: State) -> list[Logged]:
        """Where the batch's capsules are, now that the append has led to `state`."""
        given = {
            one.capsule_id: one.action_id
            for one in ([] if self._blocked else self.batch.candidates.values())
            if one.ok and one.capsule_id
        }
        try:
            with undamaged(state.storage):
                known = wait(look_up(state, iter(sorted(given)), self._shelves))
        except StaleIndex:
            raise _wrong_index(state) from None
        url, vkey = state.settings.home, state.settings.vkey
        return [
            Logged(capsule_id, action_id, found.entries[0], permalink(url, capsule_id, vkey))
            for capsule_id, action_id in given.items()
            if (found := known.get(capsule_id))
        ]

    def outcome(self, state: State, warnings: list[str]) -> Appended:
        """The account of the last judgement, which led to `state`. It lists no capsules."""
        tally, settings, blocked = self.tally, state.settings, self._blocked
        linked = None if blocked else tally.last_id
        return Appended(
            size=state.checkpoint.size,
            added=0 if blocked else tally.added,
            further_entries=0 if blocked else tally.further_entries,
            already_logged=tally.already_logged,
            unsigned=tally.unsigned,
            skipped=dict(self.batch.skipped),
            refused=list(map(_rejected, tally.refused)),
            vkey=settings.vkey,
            permalink=linked and permalink(settings.home, linked, settings.vkey),
            warnings=[*warnings, *self._warnings()],
        )

    def _warnings(self) -> Iterator[str]:
        tally = self.tally
        if self._repaired:
            yield "the site's derived files were missing or out of date, and were rebuilt"
        if tally.unsigned and not self._blocked:
            unsigned = counted(tally.unsigned, "capsule is", "capsules are")
            yield f"{unsigned} unsigned; --producer-key would refuse those"
        if tally.orphans and not self._blocked:
            orphans = counted(tally.orphans, "capsule has", "capsules have")
            yield f"{orphans} no parent in the log, and will stay incomplete to readers"


def _wrong_index(state: State) -> Refused:
    return Refused(f"the index of {state.storage} is wrong; run `capsulelog rebuild`")


def _rejected(candidate: Candidate) -> Rejected:
    signers = sorted({key.hex() for key in candidate.envelopes.values()})
    return Rejected(
        candidate.where, candidate.action_id, candidate.capsule_id, signers, candidate.findings
    )
