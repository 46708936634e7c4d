"""Holding a log to the receipts that it keeps from services that the reader trusts.

A receipt for a checkpoint counts for every entry under it, once that checkpoint is proved to be of
the same history as the host's. Other services' receipts are left alone: they are no proof to this
reader, and no fault of the log.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from ..log.entry import Entry
from ..log.registration import CheckpointStatement, check_kept, checkpoint_in
from ..log.site import Registration
from ..ports import holds
from ..problems import Contradiction, Problem, Unproven
from ..scitt import foreign
from ..scitt.keys import ServiceKey
from ..scitt.service_receipt import Proven
from ..text import counted
from ..tlog.history import needs_bridge
from .view import View


@dataclass(frozen=True)
class Registered:
    """A receipt that holds: for one `entry`, or for the checkpoint of that `size`."""

    entry: int | None
    size: int | None
    receipt: Proven

    def __str__(self) -> str:
        if self.size is None:
            return f"entry {self.entry:,}"
        return f"the checkpoint of {counted(self.size, 'entry', 'entries')}"


@dataclass(frozen=True)
class Services:
    """What the reader's services are proved to have registered."""

    services: list[Registered]


async def check_registered(view: View, needed: int, entries: Sequence[Entry]) -> None:
    """A trusted service has registered one of `entries`, or the first `needed` of the log."""
    report, keys = view.report, {key.fingerprint: key for key in view.trust.services}
    registered = report.learn(Services([])).services
    with report.checking("service"):
        for kept in await view.source.registrations([e.position for e in entries], keys):
            with report.checking("service", f"the receipt under the key {kept.key[:16]}"):
                registered.append(await _check(view, kept, keys[kept.key], entries))
                view.registrations.append(kept)
        covering = [one for one in registered if one.size is None or one.size >= needed]
        if not covering:
            only = f"; there is one for {registered[-1]}" if registered else ""
            raise Unproven(f"no receipt from a service that you trust covers it{only}")
        report.ran("service", f"it holds {', and '.join(dict.fromkeys(map(str, covering)))}")


async def _check(
    view: View, kept: Registration, key: ServiceKey, entries: Sequence[Entry]
) -> Registered:
    statement, proven = await check_kept(kept.statement, key, view.verify)
    if wrapped := checkpoint_in(statement):
        await _check_ours(view, wrapped)
        if kept.bridge is None and needs_bridge(view.checkpoint, wrapped.checkpoint):
            raise Unproven("nothing joins its checkpoint to the log's; try again in a few minutes")
        await view.relate(wrapped.checkpoint, bridge=kept.bridge)
        return Registered(None, wrapped.checkpoint.size, proven)
    for entry in entries:
        if entry.data == foreign.bare(statement):
            return Registered(entry.position, None, proven)
    raise Unproven("it is for another statement than the capsule's entry")


async def _check_ours(view: View, wrapped: CheckpointStatement) -> None:
    """Anyone can register anything, so only what the log signed can contradict it."""
    try:
        key = (await view.recognise(wrapped.checkpoint)).succession.key
    except Problem as problem:
        raise Unproven(f"its checkpoint is not one of this log ({problem})") from None
    signature = wrapped.signature
    if signature.key != key.public or not all(await holds(view.verify, [signature])):
        raise Contradiction("the log did not sign the statement around its checkpoint")
