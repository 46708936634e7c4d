"""The checks of `status`. They need no key, take no lock and change nothing."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from capsuleverify.log.notice import parse_notice
from capsuleverify.log.site import fetch_checkpoint
from capsuleverify.log.statement import parse_statement
from capsuleverify.ports import Fetch
from capsuleverify.problems import Contradiction, Problem, Unproven
from capsuleverify.text import counted
from capsuleverify.tlog.checkpoint import Checkpoint
from capsuleverify.tlog.note import VerifierKey
from capsuleverify.tlog.policy import Policy
from capsuleverify.tlog.tiles import WIDTH
from capsuleverify.verify.quorum import hear_witnesses, record_tally
from capsuleverify.verify.report import Report
from capsuleverify.verify.view import View

from ...errors import Refused
from ...log.guard import HighWaterMark, remembered, require_within
from ...log.journal import Append, Job, Journal
from ...log.state import State, check_right_edge, load_state, succession_of
from ...loop import wait
from ...storage.base import Storage
from .facts import Backlog, Live, Room, Status, WitnessLag
from .room import LOW

UNDER_WAY = 2.0
"""Seconds for which a job is watched, in case a publisher is just carrying it out."""


class Checkup:
    """Each method runs one check, and records it in the report."""

    def __init__(self, report: Report, grace: float) -> None:
        self.report, self.now, self._grace = report, int(time.time()), grace
        self._facts = report.learn(Status())

    def _is_overdue(self, since: int | None) -> bool:
        return since is None or not self._grace or self.now - since >= self._grace

    def _lags(self, check: str, text: str, since: int | None) -> None:
        if self._is_overdue(since):
            self.report.problem(check, Unproven(text))
        else:
            self.report.ran(check, f"{text}, for less than the grace")

    @contextmanager
    def refusals(self, check: str) -> Iterator[None]:
        """What would make a publisher refuse fails the check."""
        try:
            yield
        except Refused as refusal:
            self.report.problem(check, Contradiction(str(refusal)))

    def site(self, storage: Storage, key: VerifierKey) -> State:
        """Raises `Refused` where a publisher would."""
        # In the order in which an append writes them, so that one under way is always noticed.
        marks, job = (
            remembered(HighWaterMark(succession_of(storage, key).first)),
            Journal(storage).pending(),
        )
        state = load_state(storage)
        self._facts.size = size = state.tree.size
        for mark in marks:
            if not (isinstance(job, Append) and mark.head == job.after):
                require_within(state, mark)
        try:
            check_right_edge(state)
        except Refused:
            if not (job or Journal(storage).pending()) and load_state(storage).head == state.head:
                raise
        self._facts.last_append = _logged_at(state, size - 1)
        self.report.ran("site", counted(size, "entry", "entries"))
        self._journal(storage, job)
        return state

    def _journal(self, storage: Storage, job: Job | None) -> None:
        deadline = time.monotonic() + UNDER_WAY
        while job and Journal(storage).pending() == job:
            if time.monotonic() >= deadline:
                self._facts.unfinished = job.kind
                text = "a job is committed and not finished; unless one is running, run `publish`"
                self._lags("journal", text, job.time if isinstance(job, Append) else None)
                return
            time.sleep(0.05)
        self.report.ran("journal")

    def ledger(self, backlog: Backlog) -> None:
        """A refused capsule stays in its ledger for good, so it is only warned of."""
        self._facts.ledger, pending = backlog, backlog.waiting + backlog.without_parent
        if backlog.refused:
            refused = counted(backlog.refused, "capsule is", "capsules are")
            self.report.warn(f"In the ledger, {refused} refused; `publish --dry-run` says why.")
        if pending:
            orphans = f", {backlog.without_parent:,} of them for a parent"
            text = counted(pending, "capsule waits", "capsules wait")
            self._lags("ledger", text + (orphans if backlog.without_parent else ""), backlog.since)
        else:
            self.report.ran("ledger")

    def read_live(self, url: str, fetch: Fetch) -> Checkpoint | None:
        """The live site's checkpoint, still to be verified."""
        self._facts.live = Live(url, "unknown")
        with self.report.checking("live", "the live site"):
            return wait(fetch_checkpoint(fetch))
        return None

    def live(self, state: State, view: View, shown: Checkpoint) -> None:
        """A live site that is behind is told as that: it has lost nothing."""
        live, size = self._facts.live, state.tree.size
        assert live
        try:
            wait(view.check_history(shown, "its checkpoint is not one of this log"))
        except Problem as problem:
            self._facts.live = live._replace(state="forked" if self.report.fork else "unknown")
            self.report.problem("live", problem, "the live site")
            return
        if shown.size == size:
            self._facts.live = Live(live.url, "current", size)
            self.report.ran("live", live.url)
        elif shown.size < size:
            self._facts.live = Live(live.url, "behind", shown.size)
            text = f"the live site is behind: it shows {shown.size:,} of the {size:,} entries"
            self._lags("live", text, _logged_at(state, shown.size))
        else:
            self._facts.live = Live(live.url, "ahead", shown.size)
            text = f"this copy is behind: it has {size:,} of the live site's {shown.size:,} entries"
            self.report.problem("live", Unproven(text))

    def witnesses(self, state: State, view: View, policy: Policy) -> None:
        """The quorum must have cosigned every entry that is older than the grace."""
        size, keeping_up = state.tree.size, []
        for witness in wait(hear_witnesses(view)):
            seen = witness.size or 0
            lag = max(0, size - seen)
            self._facts.witnesses.append(
                WitnessLag(witness.name, witness.vkey, witness.size, witness.time, lag)
            )
            if not lag or not self._is_overdue(_logged_at(state, seen)):
                keeping_up.append(witness.name)
            if seen > size:
                ahead = Unproven(f"this copy is behind: a witness has cosigned {seen:,} entries")
                self.report.problem("witnesses", ahead)
        record_tally(policy, keeping_up, self.report)

    def room(self, room: Room) -> None:
        """Running low is `incomplete`, so that a monitor tells of it in time."""
        self._facts.room = room
        limits = zip(("on the disk", "of what GitHub Pages serves"), room, strict=True)
        known = [
            (f"{left // 10**6:,} MB left {of}", left) for of, left in limits if left is not None
        ]
        self.report.ran("room", ", ".join(text for text, _ in known) or "a bucket has no limit")
        for text, left in known:
            if left < LOW:
                self.report.problem("room", Unproven(f"there are only {text}"))


def _logged_at(state: State, position: int) -> int | None:
    """When an entry was made, if it can be told."""
    with suppress(Problem):
        if position >= 0:
            entry = wait(state.tree.bundle.get(position // WIDTH))[position % WIDTH]
            if signed := parse_statement(entry) or parse_notice(entry):
                return signed.time
    return None
