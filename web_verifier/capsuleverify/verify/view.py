"""The start of every verification: a key, a checkpoint signed by it, and its place in history."""

from dataclasses import dataclass, field

from ..log.site import Registration
from ..ports import Verify
from ..problems import Malformed, Problem, Unproven
from ..text import b64, counted
from ..tlog.checkpoint import Checkpoint, check_signed
from ..tlog.history import Bridge, Fork, check_one_history, needs_bridge
from ..tlog.note import VerifierKey
from ..tlog.policy import Party, Policy, key_policy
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
    key: VerifierKey
    checkpoint: Checkpoint
    largest_known: int
    bridges: list[tuple[Checkpoint, Bridge | None]] = field(default_factory=list)
    """The witnesses' own checkpoints, kept for evidence."""
    registrations: list[Registration] = field(default_factory=list)
    """Likewise, other services' receipts that hold."""

    async def relate(
        self, other: Checkpoint, witness: Party | None = None, bridge: Bridge | None = None
    ) -> Bridge | None:
        """Prove that another checkpoint, signed by the same key, is of the same history."""
        self.largest_known = max(self.largest_known, other.size)
        if bridge is None and needs_bridge(self.checkpoint, other):
            bridge = await self.source.bridge(other, witness)
        try:
            check_one_history(self.checkpoint, other, bridge)
        except Fork as fork:
            self.report.fork = ProvenFork(fork, self.key)
            raise
        return bridge

    async def check_history(self, earlier: Checkpoint, unusable: str) -> None:
        """Hold the log to a kept checkpoint. If this key did not sign that, say `unusable`."""
        try:
            await check_signed(earlier, self.key, self.verify)
        except Problem as problem:
            raise Unproven(f"{unusable}: {problem}") from None
        await self.relate(earlier)
        self.report.ran("history", f"it agrees with your checkpoint of size {earlier.size:,}")

    def check_current(self) -> bool:
        """Whether the host shows every entry that is known to exist. If not, the report says so."""
        known, shown = self.largest_known, self.checkpoint.size
        if known > shown:
            behind = (
                f"the log has signed {known:,} entries, but the host shows {shown:,}. A cache may "
                "be behind, so try again in a few minutes; if this lasts, the tail was cut"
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


async def signer_of(checkpoint: Checkpoint, policy: Policy, verify: Verify) -> VerifierKey:
    """Which of the policy's logs signed this checkpoint."""
    if not policy.logs:
        raise Unproven("the policy lists no log")
    key = max(
        (log.key for log in policy.logs),
        key=lambda key: (key.name == checkpoint.origin, bool(checkpoint.note.signatures_by(key))),
    )
    await check_signed(checkpoint, key, verify)
    return key


async def open_view(source: Source, trust: Trust, verify: Verify, report: Report) -> View | None:
    """None if there is no signed checkpoint to go on from. The report then says why."""
    policy = await _choose_policy(source, trust, report)
    if policy is None:
        return None
    try:
        checkpoint = await source.checkpoint()
        key = await signer_of(checkpoint, policy, verify)
    except Problem as problem:
        report.problem("checkpoint", problem)
        return None
    report.ran("checkpoint", f"it signed {counted(checkpoint.size, 'entry', 'entries')}")
    report.log = Head(checkpoint.origin, checkpoint.size, b64(checkpoint.root), key, checkpoint)
    view = View(source, trust, verify, report, key, checkpoint, checkpoint.size)
    if earlier := trust.earlier(key):
        with report.checking("history"):
            await view.check_history(earlier, "your earlier checkpoint cannot be used")
            _warn_if_stale(view, earlier)
    return view


def _warn_if_stale(view: View, earlier: Checkpoint) -> None:
    if earlier.size > view.checkpoint.size:
        view.report.stale = True
        view.report.warn(
            f"This checkpoint is stale: it has {view.checkpoint.size:,} entries, and you have seen "
            f"{earlier.size:,}. The two are consistent, so a cache is probably behind."
        )
