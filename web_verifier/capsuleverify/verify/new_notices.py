"""What a monitor is told of a notice that it has not seen before."""

from collections.abc import Iterator
from typing import NamedTuple

from ..log.notice import HANDOVER, Appointment, Notice, Takedown
from ..log.producers import Producers
from ..text import quoted
from .histories import key_history
from .notices import Notices

_MAX_CHANGES = 20


class NewNotice(NamedTuple):
    """A notice that a mirror has just copied. Its time and what it says are the operator's word."""

    entry: int
    kind: str
    time: int
    says: str


async def describe(notice: Notice, notices: Notices) -> NewNotice:
    """What this notice, which has been verified, changes."""
    match notice.body:
        case Takedown(capsule_id, reason):
            says = f"{capsule_id} was taken down, for the reason {quoted(reason, 500)}"
        case Appointment(kind) if kind == HANDOVER:
            handovers = key_history(notices.succession).handovers
            [change] = (change for change in handovers if change.entry == notice.position)
            by = "recovery key" if change.recovered else "log key"
            says = f"the {by} handed over to {change.new}"
        case Appointment(_, key):
            says = f"the recovery key is now {key.hex()}"
        case Producers() as now:
            changes = list(_changes(await notices.producers_at(notice.heads), now))
            if len(changes) > _MAX_CHANGES:
                changes[_MAX_CHANGES:] = [f"and {len(changes) - _MAX_CHANGES:,} more changes"]
            says = "; ".join(changes) or "the producers are as they were"
    return NewNotice(notice.position, notice.kind, notice.time, says)


def _changes(before: Producers, now: Producers) -> Iterator[str]:
    for key, producer in now.listed.items():
        if (was := before.listed.get(key)) is None:
            yield f"the producer {producer} is new, and {producer.standing}"
        elif was.standing != producer.standing:
            yield f"the producer {producer} is now {producer.standing}"
        elif was != producer:
            yield f"the producer {producer} has another name, agent or operator"
    for key in sorted(before.listed.keys() - now.listed.keys()):
        yield f"the producer {before.listed[key]} is no longer listed"
    for name in sorted({*before.forbidden} ^ {*now.forbidden}):
        state = "forbidden" if name in now.forbidden else "allowed"
        yield f"the field {quoted(name)} is now {state}"
