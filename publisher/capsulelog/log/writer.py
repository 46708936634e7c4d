"""The loop that every change to a site goes through: recover, prepare, commit, carry out."""

from collections.abc import Callable
from dataclasses import dataclass

from capsuleverify.ports import Progress

from ..errors import CapsulelogError
from ..storage.base import LandedLate, Overtaken, Storage
from ..workers import Workers
from . import append, keyless_job, notice_job
from .guard import Guard
from .jobs import Announce, Append, Job, Refresh
from .journal import Journal
from .state import State, load_state

Prepare = Callable[[State], Job | None]


def needs_key(storage: Storage) -> CapsulelogError:
    """The error for a keyless command that meets an unfinished append."""
    return CapsulelogError(
        f"a publish to {storage} is unfinished, and finishing it needs the key. "
        "Run `capsulelog publish` again first"
    )


@dataclass
class Writer:
    """Changes one storage, a committed job at a time."""

    storage: Storage
    workers: Workers
    progress: Progress
    guard: Guard | None = None
    """It holds the key. Without one, nothing can be signed."""
    _must_rebuild: bool = False

    def run(self, prepare: Prepare) -> State:
        """Carry out the job that `prepare` makes for the current state, and return the new state.

        `prepare` is called again after a lost race, and after a job marked `preliminary`.
        """
        state = self._run(prepare)
        while self._must_rebuild:
            self._must_rebuild = False
            state = self._run(lambda now: keyless_job.job_for(now.settings, rebuild=True))
        return state

    def _run(self, prepare: Prepare) -> State:
        with self.storage.lock():
            while True:
                journal = Journal(self.storage)
                if unfinished := journal.pending():
                    if not journal.finished_by_author():
                        journal.adopt()
                        self._carry_out(journal, unfinished)
                    continue
                journal.sweep()  # A full disk may be full of what an earlier run staged.
                try:
                    state = load_state(self.storage)
                    if self.guard:
                        self.guard.check(state)
                    job = prepare(state)
                except CapsulelogError:
                    if journal.moved():  # What looked like damage was a rival at work.
                        continue
                    raise
                if job is None and not journal.moved():
                    return state
                if job and journal.commit(job):
                    if self.storage.tentative and isinstance(job, Append):
                        return state  # The position is not won yet, so no root may be signed.
                    self._carry_out(journal, job, state if isinstance(job, Append) else None)
                    del state
                    if not (isinstance(job, Refresh) and job.preliminary):
                        return load_state(self.storage)

    def _carry_out(self, journal: Journal, job: Job, prepared: State | None = None) -> None:
        """An append goes on from the state that it was prepared on, whose edge is already read."""
        try:
            state = prepared or load_state(self.storage)
            if isinstance(job, Refresh):
                keyless_job.carry_out(job, state, journal.fence, self.workers, self.progress)
            elif self.guard is None:
                raise needs_key(self.storage)
            else:
                key, tools = self.guard.permit(state, job), (journal.fence, self.workers)
                if isinstance(job, Announce):
                    notice_job.carry_out(job, state, key, *tools, self.progress)
                else:
                    append.Finisher(state, key, *tools).carry_out(job, self.progress)
        except LandedLate:
            self._must_rebuild = True
            return
        except (Overtaken, CapsulelogError):
            if journal.moved():
                return
            raise
        journal.close()
