"""Counting witnesses.

A witness that works from a schedule lags behind the log, so its signature is seldom on the host's
checkpoint. It also counts for every entry that its own checkpoint covers, once that checkpoint is
proved to be of the same history as the host's.
"""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from ..log.entry import Entry
from ..problems import Contradiction, Missing, Problem, Unproven
from ..text import counted, quoted, visible
from ..tlog.checkpoint import Checkpoint
from ..tlog.cosignature import cosigned_at
from ..tlog.policy import Party, Policy
from .report import Report
from .view import View


@dataclass
class Witness:
    """What is known of one of the policy's witnesses."""

    name: str
    vkey: str
    size: int | None = None
    """The size of the largest checkpoint of this history that it is known to have cosigned."""
    time: int | None = None
    counts: bool = False
    trouble: str = ""

    def take(self, checkpoint: Checkpoint, time: int | None) -> None:
        """Note a checkpoint that it cosigned at `time`. None means that it did not."""
        if time is not None and (self.size is None or checkpoint.size > self.size):
            self.size, self.time = checkpoint.size, time


@dataclass(frozen=True)
class Witnesses:
    """What each witness of the reader's policy was heard to say."""

    witnesses: list[Witness]


async def check_quorum(view: View, needed: int, capsule: Sequence[Entry] = ()) -> None:
    """Those whom the reader names have seen the first `needed` entries, and no other history.

    They are witnesses and other services. If one `capsule` is in question, a service's receipt for
    one of its entries will do.
    """
    if view.trust.services:
        from .registrations import check_registered

        await check_registered(view, capsule[0].position + 1 if capsule else needed, capsule)
    policy = view.trust.policy
    if policy is None or not policy.witnesses:
        return
    witnesses = await hear_witnesses(view)
    for witness in witnesses:
        witness.counts = witness.size is not None and witness.size >= needed
    view.report.learn(Witnesses(witnesses))
    record_tally(policy, [witness.name for witness in witnesses if witness.counts], view.report)


def is_witnessed(view: View, position: int) -> bool:
    """Whether the witnesses that `check_quorum` heard are also a quorum for another entry."""
    heard = view.report.learnt(Witnesses) or Witnesses([])
    names = [witness.name for witness in heard.witnesses if (witness.size or 0) > position]
    return view.trust.policy is None or view.trust.policy.is_met(names)


def record_tally(policy: Policy, names: list[str], report: Report) -> None:
    """Pass the check `witnesses` if those with these names are a quorum."""
    tally = f"{len(names)} of {counted(len(policy.witnesses), 'witness', 'witnesses')} cosigned"
    report.ran("witnesses", f"{tally}: {visible(', '.join(names))}" if names else tally)
    if not policy.is_met(names):
        short = Unproven(f"not yet witnessed: {tally}, too few for your policy")
        report.problem("witnesses", short)


async def hear_witnesses(view: View) -> list[Witness]:
    """How far each of the policy's witnesses has cosigned. Another history fails the report."""
    named = view.trust.policy.witnesses.items() if view.trust.policy else ()
    witnesses = await asyncio.gather(*(_hear(view, name, party) for name, party in named))
    for witness in witnesses:
        who, size = f"The witness {quoted(witness.name)}", view.checkpoint.size
        if witness.trouble:
            what = "was" if witness.size is None else "has cosigned, but its latest checkpoint was"
            view.report.warn(f"{who} {what} not checked: {witness.trouble}.")
        if witness.size is not None and witness.size > size:
            view.report.warn(
                f"{who} holds {witness.size:,} entries, but the host shows only {size:,}. "
                "The rest may be on that witness's mirror."
            )
    return witnesses


async def _hear(view: View, name: str, party: Party) -> Witness:
    witness, shown = Witness(name, str(party.key)), []
    with _listening(view, witness):
        witness.take(view.checkpoint, await cosigned_at(view.checkpoint, party.key, view.verify))
    with _listening(view, witness):
        try:
            shown = await view.source.witnessed(party)
        except Missing:
            if witness.size is None:  # A live witness need not publish a checkpoint.
                raise
    for theirs in shown:
        with _listening(view, witness):
            await _hear_own(view, witness, party, theirs)
    return witness


@contextmanager
def _listening(view: View, witness: Witness) -> Iterator[None]:
    try:
        yield
    except Unproven as trouble:
        witness.trouble = str(trouble)
    except Contradiction as contradiction:
        view.report.problem("witnesses", contradiction, f"witness {quoted(witness.name)}")


async def _hear_own(view: View, witness: Witness, party: Party, theirs: Checkpoint) -> None:
    # Junk from a witness must not discredit the log: only what the log signed can contradict it.
    try:
        await view.recognise(theirs)
    except Problem as problem:
        raise Unproven(f"its checkpoint is not one of this log ({problem})") from None
    bridge = await view.relate(theirs, party)
    try:
        time = await cosigned_at(theirs, party.key, view.verify)
    except Problem as problem:
        raise Unproven(str(problem)) from None
    if time is None:
        raise Unproven("its checkpoint does not bear its cosignature")
    view.bridges.append((theirs, bridge))
    witness.take(theirs, time)
