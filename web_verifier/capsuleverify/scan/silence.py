"""Who has stopped: the agents, or the log itself, that nothing was heard from since some time."""

from collections.abc import Callable, Collection, Iterable
from typing import Literal, NamedTuple

from ..capsule.outline import shortened
from ..capsule.times import instant_of, timestamp_of
from ..trails.trail import Member, Trail
from .picks import LOGGED, Picks


class Silent(NamedTuple):
    """An agent, a log or a kind of trail that has stopped. What was never seen has no time."""

    silent: Literal["agent", "log", "trails"]
    name: str
    last_seen: str | None
    """In RFC 3339."""
    capsule_id: str | None = None


def silent_agents(
    trails: Iterable[Trail],
    picked: Callable[[Member], Picks],
    since: int,
    only: Collection[str],
    kind: str,
) -> list[Silent]:
    """The agents with no capsule from `since` on, the longest silent first. `only` names them.

    A capsule counts at the earlier of its own time and the log's, so that neither a date in the
    future nor an old ledger that is published late passes for a sign of life. Nor does a capsule
    that a stranger added to a trail. If the trails are only those of some `kind`, and no agent was
    ever seen in one, that kind is silent.
    """
    named = set(map(shortened, only))
    last: dict[str, tuple[int, str]] = {}
    for trail in trails:
        strangers = trail.marked("unrecognised") if trail.marks else ()
        for member in trail.members:
            outline, time = member.outline, picked(member).get(LOGGED)
            if outline is None or time is None or member in strangers:
                continue
            if instant := instant_of(outline.timestamp):
                time = min(time, int(instant.timestamp()))
            if not named or outline.developer in named:
                seen = time, member.capsule_id
                last[outline.developer] = max(last.get(outline.developer, seen), seen)
    if kind and not (named or last):
        return [Silent("trails", kind, None)]
    never = [Silent("agent", name, None) for name in sorted(named - last.keys())]
    stopped = sorted((seen, name) for name, seen in last.items() if seen[0] < since)
    return never + [Silent("agent", name, timestamp_of(at), one) for (at, one), name in stopped]


def silent_log(origin: str, last: int | None, since: int) -> list[Silent]:
    """The log, if it has no entry from `since` on. `last` is its last entry's time."""
    if last is not None and last >= since:
        return []
    return [Silent("log", origin, None if last is None else timestamp_of(last))]
