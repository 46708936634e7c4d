"""Those who vouch for a log: the reader's witnesses, and other transparency services.

A witness lags behind a busy log, so its signature is seldom on the host's checkpoint. The last one
that it did cosign may be at its own address, kept on the site, or in a file of evidence. It counts
for every entry that this covers, once that is proved to be of the same history as the host's. So
does a service's receipt for a checkpoint.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from ..ports import Verify, holds
from ..problems import Contradiction, Missing, Problem, Unproven
from ..scitt.keys import ServiceKey
from ..text import counted, quoted, visible
from ..tlog.checkpoint import Checkpoint
from ..tlog.cosignature import cosigned_at
from ..tlog.note import VerifierKey
from ..tlog.policy import Policy
from .entry import Entry
from .evidence import Evidence, KeptReceipt, need
from .question import Question
from .report import Checklist
from .trust import Bridges
from .view import View, relate

if TYPE_CHECKING:
    from ..log.registration import CheckpointStatement
    from ..scitt.service_receipt import Proven


class Witness(NamedTuple):
    """What is known of one of the policy's witnesses."""

    name: str
    vkey: str
    size: int | None
    """The size of the largest checkpoint of this history that it is known to have cosigned."""
    time: int | None
    counts: bool
    trouble: str


class Witnesses(NamedTuple):
    """What each witness of the reader's policy was heard to say."""

    witnesses: list[Witness]


@dataclass(frozen=True)
class ServiceReceipt:
    """A receipt that holds: for one `entry`, or for the checkpoint of that `size`."""

    entry: int | None
    size: int | None
    receipt: "Proven"
    kept: KeptReceipt = field(repr=False)

    def __str__(self) -> str:
        if self.size is None:
            return f"entry {self.entry:,}"
        return f"the checkpoint of {counted(self.size, 'entry', 'entries')}"


class Services(NamedTuple):
    """What the reader's services are proved to have registered."""

    services: list[ServiceReceipt]


class Vouched(NamedTuple):
    """What the vouchers were found to hold."""

    witnesses: Sequence[Witness] = ()
    cosigned: Sequence[Checkpoint] = ()
    """The witnesses' own checkpoints that hold."""
    receipts: Sequence[ServiceReceipt] = ()
    held: int = 0
    """The largest size that a witness is known to hold, by any word but the site's own."""

    @property
    def largest(self) -> int:
        """How many entries the host must show, if it is not to be behind them."""
        return max([self.held, *(one.size or 0 for one in self.receipts)])

    def cover(self, position: int, policy: Policy | None) -> bool:
        """Whether the witnesses are a quorum for this entry."""
        names = [witness.name for witness in self.witnesses if (witness.size or 0) > position]
        return policy is None or policy.is_met(names)


async def check_vouchers(
    view: View,
    evidence: Evidence,
    question: Question,
    checks: Checklist,
    needed: int,
    capsule: Sequence[Entry] = (),
) -> Vouched:
    """Those whom the reader names have seen the first `needed` entries, and no other history.

    If one `capsule` is in question, a service's receipt for one of its entries will do.
    """
    vouched, policy = Vouched(), question.trust.policy
    if policy and policy.witnesses:
        vouched = await hear_witnesses(view, evidence, question, checks, needed)
        checks.learn(Witnesses(list(vouched.witnesses)))
        record_tally(policy, [one.name for one in vouched.witnesses if one.counts], checks)
    if question.trust.services:
        needed = capsule[0].position + 1 if capsule else needed
        receipts = await _check_services(view, evidence, question, checks, needed, capsule)
        vouched = vouched._replace(receipts=receipts)
    return vouched


def record_tally(policy: Policy, names: list[str], checks: Checklist) -> None:
    """Pass the check `witnesses` if those with these names are a quorum."""
    tally = f"{len(names)} of {counted(len(policy.witnesses), 'witness', 'witnesses')} cosigned"
    checks.ran("witnesses", f"{tally}: {visible(', '.join(names))}" if names else tally)
    if not policy.is_met(names):
        short = f"not yet witnessed: {tally}, too few for your policy"
        checks.problem("witnesses", Unproven(short, "not_witnessed"))


async def hear_witnesses(
    view: View, evidence: Evidence, question: Question, checks: Checklist, needed: int = 0
) -> Vouched:
    """How far each of the policy's witnesses has cosigned. Another history fails the checks."""
    witnesses, cosigned, policy = [], [], question.trust.policy
    largest = 0
    for name, (key, _) in policy.witnesses.items() if policy else ():
        signed: list[tuple[int, int]] = []  # The size and the time of each cosignature.
        held, trouble = 0, ""
        own = (one for one in evidence.cosigned if one.note.signatures_by(key))
        kept, shown = evidence.kept.get(key), evidence.shown.get(key)
        for theirs in (view.checkpoint, *own, *filter(None, [kept, shown])):
            try:
                if theirs is view.checkpoint:
                    time = await cosigned_at(view.checkpoint, key, question.verify)
                    signed += [] if time is None else [(view.checkpoint.size, time)]
                elif not (isinstance(theirs, Missing) and signed):  # It need not publish one.
                    theirs = need(theirs, "its checkpoint")
                    time = await _cosigned(view, theirs, key, evidence, question)
                    signed.append((theirs.size, time))
                    cosigned.append(theirs)
                    # The site's own is read later than its checkpoint, so a busy log's is larger.
                    held = held if theirs is kept else max(held, theirs.size)
            except Contradiction as contradiction:
                checks.problem("witnesses", contradiction, f"witness {quoted(name)}")
            except Problem as problem:
                trouble = f"as the site keeps it, {problem}" if theirs is kept else str(problem)
        size, time = max(signed, key=lambda pair: pair[0]) if signed else (None, None)
        counts = size is not None and size >= needed
        witnesses.append(Witness(name, str(key), size, time, counts, trouble))
        _warn_of(witnesses[-1], held, view.checkpoint.size, checks)
        largest = max(largest, held)
    return Vouched(witnesses, cosigned, held=largest)


async def _cosigned(
    view: View, theirs: Checkpoint, key: VerifierKey, evidence: Evidence, question: Question
) -> int:
    """When a witness cosigned a checkpoint of its own, which must be of the view's history."""
    await relate(view, theirs, evidence.bridges, question.verify)
    try:
        time = await cosigned_at(theirs, key, question.verify)
    except Problem as problem:  # The log did not write that line.
        raise Unproven(str(problem), problem.code) from None
    if time is None:
        raise Unproven("its checkpoint does not bear its cosignature", "not_witnessed")
    return time


def _warn_of(witness: Witness, held: int, shown: int, checks: Checklist) -> None:
    who = f"The witness {quoted(witness.name)}"
    if witness.trouble:
        what = "was" if witness.size is None else "has cosigned, but its latest checkpoint was"
        checks.warn(f"{who} {what} not checked: {witness.trouble}.")
    if held > shown:
        checks.warn(
            f"{who} holds {held:,} entries, but the host shows only {shown:,}. "
            "The rest may be on that witness's mirror."
        )


async def _check_services(
    view: View,
    evidence: Evidence,
    question: Question,
    checks: Checklist,
    needed: int,
    entries: Sequence[Entry],
) -> list[ServiceReceipt]:
    """A trusted service has registered one of `entries`, or the first `needed` of the log.

    Other services' receipts are no proof to this reader, and no fault of the log.
    """
    keys, receipts = {key.fingerprint: key for key in question.trust.services}, []
    with checks.checking("service"):
        for kept in need(evidence.receipts, "its receipts"):
            if key := keys.get(kept.key):
                with checks.checking("service", f"the receipt under the key {kept.key[:16]}"):
                    held = await _check_receipt(view, kept, key, entries, evidence, question.verify)
                    receipts.append(held)
        covering = [one for one in receipts if one.size is None or one.size >= needed]
        if not covering:
            only = f"; there is one for {receipts[-1]}" if receipts else ""
            raise Unproven(
                f"no receipt from a service that you trust covers it{only}", "no_receipt"
            )
        checks.ran("service", f"it holds {', and '.join(dict.fromkeys(map(str, covering)))}")
    checks.learn(Services(receipts))
    return receipts


async def _check_receipt(
    view: View,
    kept: KeptReceipt,
    key: ServiceKey,
    entries: Sequence[Entry],
    evidence: Evidence,
    verify: Verify,
) -> ServiceReceipt:
    # Few readers name a service, and a permalink's reader waits for every import.
    from ..log.registration import check_kept, checkpoint_in
    from ..scitt.foreign import bare

    statement, proven = await check_kept(kept.statement, key, verify)
    if wrapped := checkpoint_in(statement):
        await check_registered(view, wrapped, evidence.bridges, verify)
        return ServiceReceipt(None, wrapped.checkpoint.size, proven, kept)
    for entry in entries:
        if entry.data == bare(statement):
            return ServiceReceipt(entry.position, None, proven, kept)
    raise Unproven("it is for another statement than the capsule's entry", "no_receipt")


async def check_registered(
    view: View, wrapped: "CheckpointStatement", bridges: Bridges, verify: Verify
) -> None:
    """The log signed this statement, around a checkpoint of the view's history."""
    signed = await relate(view, wrapped.checkpoint, bridges, verify)
    by_the_log = wrapped.signature.key == signed.succession.key.public
    if not (by_the_log and all(await holds(verify, [wrapped.signature]))):
        unsigned = "the log did not sign the statement around its checkpoint"
        raise Contradiction(unsigned, "bad_signature")
