"""Counting witnesses.

A witness that works from a schedule lags behind the log, so its signature is seldom on the host's
checkpoint. It also counts for every entry that its own checkpoint covers, once that checkpoint is
proved to be of the same history as the host's.
"""

import asyncio
from dataclasses import asdict, dataclass

from .checkpoint import Checkpoint, check_signed
from .cosignature import cosigned_at
from .policy import Party
from .problems import Contradiction, Problem, Unproven
from .text import counted, quoted, visible
from .view import View


@dataclass
class Witness:
    name: str
    vkey: str
    size: int | None = None
    """The size of the largest checkpoint of this history that it is known to have cosigned."""
    time: int | None = None
    counts: bool = False
    trouble: str = ""


async def check_quorum(view: View, needed: int) -> None:
    """Enough witnesses have seen the first `needed` entries, and none has seen another history."""
    policy, report = view.trust.policy, view.report
    if policy is None or not policy.witnesses:
        return
    witnesses = await asyncio.gather(*(_hear(view, *named) for named in policy.witnesses.items()))
    for witness in witnesses:
        witness.counts = witness.size is not None and witness.size >= needed
        if witness.trouble:
            report.warn(f"The witness {quoted(witness.name)} was not checked: {witness.trouble}.")
        elif witness.size is not None and witness.size > view.checkpoint.size:
            report.warn(
                f"The witness {quoted(witness.name)} holds {witness.size:,} entries, but the host "
                f"shows only {view.checkpoint.size:,}. The rest may be on that witness's mirror."
            )
    report.facts["witnesses"] = list(map(asdict, witnesses))

    names = [witness.name for witness in witnesses if witness.counts]
    tally = f"{len(names)} of {counted(len(witnesses), 'witness', 'witnesses')} cosigned"
    report.ran("witnesses", f"{tally}: {visible(', '.join(names))}" if names else tally)
    if not policy.is_met(names):
        report.problem(
            "witnesses", Unproven(f"not yet witnessed: {tally}, too few for your policy")
        )


async def _hear(view: View, name: str, party: Party) -> Witness:
    witness = Witness(name, str(party.key))
    with view.report.checking("witnesses"):
        _note(witness, view.checkpoint, await cosigned_at(view.checkpoint, party.key, view.verify))
    try:
        for theirs in await view.source.witnessed(party):
            await _hear_own(view, witness, party, theirs)
    except Unproven as trouble:
        witness.trouble = str(trouble)
    except Contradiction as contradiction:
        view.report.problem("witnesses", contradiction, f"witness {quoted(name)}")
    return witness


async def _hear_own(view: View, witness: Witness, party: Party, theirs: Checkpoint) -> None:
    # Junk from a witness must not discredit the log: only what the log signed can contradict it.
    try:
        await check_signed(theirs, view.key, view.verify)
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
    _note(witness, theirs, time)


def _note(witness: Witness, checkpoint: Checkpoint, time: int | None) -> None:
    if time is not None and (witness.size is None or checkpoint.size > witness.size):
        witness.size, witness.time = checkpoint.size, time
