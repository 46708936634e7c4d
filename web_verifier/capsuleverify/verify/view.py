"""The start of every verification: a key, a checkpoint signed by it, and its place in history."""

from contextlib import suppress
from dataclasses import dataclass, field

from ..log.signed_entry import date_of
from ..log.site import CATCHING_UP, Registration, Site
from ..log.succession import signers_among
from ..ports import Verify
from ..problems import Malformed, Problem, Unproven
from ..text import b64, counted
from ..tlog.checkpoint import Checkpoint
from ..tlog.history import Bridge, Fork, check_one_history, needs_bridge
from ..tlog.note import VerifierKey
from ..tlog.policy import Party, Policy, key_policy
from .histories import (
    RETIRED,
    Signed,
    check_handovers,
    check_seen,
    key_history,
    seen_to_retire,
    signed_as_trusted,
    signed_under,
)
from .notices import Notices
from .report import Head, ProvenFork, Report
from .source import Source
from .trust import Trust

NO_KEY = (
    "the only key at hand is the one that the host names, and a dishonest host would name its "
    "own; get the log's key from its operator by another route, and supply it"
)


@dataclass
class View:
    """A log as of one checkpoint whose signature has been verified."""

    source: Source
    trust: Trust
    verify: Verify
    report: Report
    notices: Notices
    largest_known: int = field(init=False)
    bridges: list[tuple[Checkpoint, Bridge | None]] = field(default_factory=list)
    """The witnesses' own checkpoints, kept for evidence."""
    registrations: list[Registration] = field(default_factory=list)
    """Likewise, other services' receipts that hold."""

    def __post_init__(self) -> None:
        self.largest_known = self.checkpoint.size

    @property
    def checkpoint(self) -> Checkpoint:
        """The one that every check of this view is made against."""
        return self.notices.checkpoint

    @property
    def key(self) -> VerifierKey:
        """The key that signed the checkpoint. The reader's may be an earlier one."""
        return self.notices.succession.key

    async def recognise(self, other: Checkpoint) -> Signed:
        """Raises a `Problem` unless a key of this log, earlier or later, signed the checkpoint."""
        return await signed_under(other, self.notices.succession.keys, self.verify)

    async def relate(
        self, other: Checkpoint, witness: Party | None = None, bridge: Bridge | None = None
    ) -> Bridge | None:
        """Prove that a checkpoint of this log, which a third party shows, is of its history."""
        ours, theirs = Signed(self.checkpoint, self.notices.succession), await self.recognise(other)
        # What a thief signs with a key that has handed over is no fault of the log.
        if (theft := theirs.overruled_by(ours)) and not ours.overruled_by(theirs):
            raise Unproven(f"its checkpoint is by a retired key ({theft})")
        return await self._join(theirs, witness, bridge)

    async def _join(
        self, theirs: Signed, witness: Party | None, bridge: Bridge | None
    ) -> Bridge | None:
        other = theirs.checkpoint
        self.largest_known = max(self.largest_known, other.size)
        try:
            check_handovers(Signed(self.checkpoint, self.notices.succession), theirs)
            if bridge is None and needs_bridge(self.checkpoint, other):
                bridge = await self.source.bridge(other, witness)
            check_one_history(self.checkpoint, other, bridge)
        except Fork as fork:
            self.report.fork = ProvenFork(fork, self.key)
            raise
        return bridge

    async def check_history(
        self, earlier: Checkpoint, unusable: str, whose: str = "your checkpoint"
    ) -> None:
        """Hold the log to a kept checkpoint. If this log did not sign that, say `unusable`."""
        try:
            theirs = await self.recognise(earlier)
        except Problem as problem:
            raise Unproven(f"{unusable}: {problem}") from None
        await self._join(theirs, None, None)
        self.report.ran("history", f"it agrees with {whose} of size {earlier.size:,}")

    def check_current(self) -> bool:
        """Whether the host shows every entry that is known to exist. If not, the report says so."""
        known, shown = self.largest_known, self.checkpoint.size
        if known > shown:
            behind = (
                f"the host is behind: the log has signed {known:,} entries, but the host shows "
                f"{shown:,}. {CATCHING_UP}"
            )
            self.report.problem("current", Unproven(behind))
        return known <= shown


def owed_checks(trust: Trust, *middle: str) -> list[str]:
    """The checks that any question about a log owes under this trust, around its own."""
    owed = ["key", "checkpoint", *middle]
    if trust.producers:
        owed.append("producer")
    if trust.policy and trust.policy.witnesses:
        owed.append("witnesses")
    return owed


async def _choose_policy(source: Source, trust: Trust, report: Report) -> Policy | None:
    if trust.policy:
        report.ran("key", trust.given_by)
        return trust.policy
    report.problem("key", Unproven(NO_KEY))
    with report.checking("checkpoint"):
        await source.checkpoint()
        try:
            return key_policy(await source.own_vkey())
        except Malformed:
            raise Unproven("the host names no usable key either") from None
    return None


async def open_view(
    source: Source, trust: Trust, verify: Verify, report: Report, *, notices_later: bool = False
) -> View | None:
    """None if there is no signed checkpoint to go on from. The report then says why.

    With `notices_later`, the caller must call `read_notices` before it reads any entry.
    """
    policy = await _choose_policy(source, trust, report)
    if policy is None:
        return None
    try:
        (checkpoint, succession), later = await signed_as_trusted(source, policy, trust, verify)
    except Problem as problem:
        report.problem("checkpoint", problem)
        await _hint_at_earlier_key(source, policy, report)
        return None
    report.ran("checkpoint", f"it signed {counted(checkpoint.size, 'entry', 'entries')}")
    key = succession.key
    report.log = Head(checkpoint.origin, checkpoint.size, b64(checkpoint.root), key, checkpoint)
    view = View(source, trust, verify, report, Notices(source, checkpoint, succession, verify))
    if not notices_later:
        await read_notices(view)

    kept = dict.fromkeys(map(trust.earlier, view.notices.succession.keys), "your checkpoint")
    for other, whose in ({later: "your key's checkpoint"} | kept).items():
        if other:
            with report.checking("history"):
                await view.check_history(other, "your earlier checkpoint cannot be used", whose)
                _warn_if_stale(view, other)
    try:
        await check_seen(Signed(checkpoint, view.notices.succession), trust, verify)
    except Fork as fork:
        report.fork = ProvenFork(fork, key)
        report.problem("history", fork)
    if (held := seen_to_retire(key, trust)) and held not in (later, *kept):
        await _join_retired(view, held)
    return view


async def _join_retired(view: View, held: Checkpoint) -> None:
    with view.report.checking("history"):
        try:
            await view.check_history(held, "your earlier checkpoint cannot be used")
        except Unproven as problem:
            raise Unproven(f"{RETIRED} ({problem})") from None


async def _hint_at_earlier_key(source: Source, policy: Policy, report: Report) -> None:
    """Evidence from before a handover cannot be told from a stranger's without the log."""
    with suppress(Problem):
        checkpoint = await source.checkpoint()
        named = any(key.origin == checkpoint.origin for key in policy.log_keys)
        if (
            named
            and not isinstance(source, Site)
            and not signers_among(checkpoint, policy.log_keys)
        ):
            report.warn(
                "If the log has changed its key since this evidence was made, give the log's "
                "address too, or the key that it had then."
            )


async def read_notices(view: View) -> None:
    """Open the view's notices. A format-1 log's report has no line for them."""
    report, notices, policy = view.report, view.notices, view.trust.policy
    try:
        await notices.open()
    except Problem as problem:
        report.problem("notices", problem)
    if view.source.predates_notices:
        note = report.checks["checkpoint"].note
        report.ran("checkpoint", f"{note}; this evidence cannot show any notices among them")
    if not notices.heads:
        return
    history = report.learn(key_history(notices.succession))
    changes = [f"the log's key changed on {date_of(change.time)}" for change in history.handovers]
    report.ran("notices", changes[-1] if changes else "")
    if changes and policy and view.key not in policy.log_keys:
        report.warn(
            f"The log's key changed on {date_of(history.handovers[-1].time)}. Yours is an earlier "
            f"one, and the log's signed handovers lead from it to the present key, {view.key}."
        )


def _warn_if_stale(view: View, earlier: Checkpoint) -> None:
    if earlier.size > view.checkpoint.size:
        view.report.stale = True
        view.report.warn(
            f"This checkpoint is stale: it has {view.checkpoint.size:,} entries, and you have seen "
            f"{earlier.size:,}. The two are consistent, so a cache is probably behind."
        )
