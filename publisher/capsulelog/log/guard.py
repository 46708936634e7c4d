"""The one rule that keeps an honest operator from signing two histories, on every storage.

A root that may have been seen is remembered before it can leave, and is given up only on proof
that it was not. Nothing is signed for a site that does not extend every root that is remembered.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from capsuleverify.log.succession import authenticate, missed_revocation
from capsuleverify.problems import Problem
from capsuleverify.tlog.checkpoint import Checkpoint
from capsuleverify.tlog.history import extends

from ..errors import Refused
from ..keys import SigningKey
from ..loop import wait
from ..signatures import verify_here
from .high_water import HighWaterMark
from .jobs import Append, Head
from .keyring import Keyring
from .state import State, undamaged


class Sighting(NamedTuple):
    """A root that the log's key has signed, or has promised to sign."""

    head: Head
    where: str
    """Completes "this key has already signed 7 ..."."""
    remedy: str
    certain: bool = True


@dataclass
class Guard:
    """Stands between a key and a site."""

    keys: Keyring
    mark: HighWaterMark
    sightings: dict[Head, Sighting] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    hearsay: dict[Head, str] = field(default_factory=dict)
    """Roots by keys that have since handed over, and where each was shown."""

    def head_of(self, checkpoint: Checkpoint) -> Head | None:
        """The tree that a checkpoint from anywhere commits to, if this log signed it."""
        try:
            wait(authenticate(checkpoint, self.keys.known, verify_here))
        except Problem:
            return None
        return Head(checkpoint.size, checkpoint.root)

    def sight(self, sighting: Sighting) -> None:
        """From now on, the site must extend this root."""
        self.sightings.setdefault(sighting.head, sighting)

    def hear(self, checkpoint: Checkpoint, where: str, remedy: str) -> None:
        """Take in what a third party shows, who may still go by a key that has handed over.

        Anyone may have that key by now, and must not be able to stop the log with it.
        """
        seen, head = self.keys.seen, Head(checkpoint.size, checkpoint.root)
        try:
            theirs = wait(authenticate(checkpoint, self.keys.known, verify_here))
        except Problem:
            return
        if seen.end_of(theirs.key) or missed_revocation(head.size, seen, theirs):
            self.hearsay[head] = where
        else:
            self.sight(Sighting(head, where, remedy))

    def warn(self, warning: str) -> None:
        """Note, once, something that the operator should know, such as evidence not had."""
        if warning not in self.warnings:
            self.warnings.append(warning)

    def check(self, state: State, pending: Append | None = None) -> None:
        """Refuse a site that lacks a sighted root, unless its `pending` job leads to that root."""
        self.keys.signer(state, pending)
        if pending and state.head not in (pending.before, pending.after):
            raise Refused(
                f"the unfinished append in {state.storage} does not fit its checkpoint, so the "
                "site is a mix of two copies. Restore the latest copy of the whole site"
            )
        for sighting in [*self.sightings.values(), *remembered(self.mark)]:
            if not (pending and sighting.head == pending.after):
                require_within(state, sighting)
        for head, where in self.hearsay.items():
            if not _extends(state, head):
                self.warn(f"a key that has handed over has signed another history, shown {where}")

    def permit(self, state: State, job: Append) -> SigningKey:
        """Check a committed job and remember its root. Only then is its key given out."""
        self.check(state, job)
        self.mark.advance(job.after)
        return self.keys.signer(state, job)


def remembered(mark: HighWaterMark) -> list[Sighting]:
    """What this machine knows the key to have signed."""
    remedy = (
        "Publish to the latest copy, or restore that from the live site, git or a mirror. If it is "
        f"lost for good, start a new log with a new key. (What was signed is noted in {mark}.)"
    )
    return [Sighting(head, "on this machine", remedy)] if (head := mark.read()) else []


def _extends(state: State, head: Head) -> bool:
    with undamaged(state.storage):
        return wait(extends(state.tree, *head))


def require_within(state: State, sighting: Sighting) -> None:
    """Refuse a site that does not extend the sighted root."""
    if _extends(state, sighting.head):
        return
    size, tree = sighting.head.size, state.tree
    signed = "has already signed" if sighting.certain else "may have signed"
    if size > tree.size:
        fault = f"has {tree.size:,} entries, but this key {signed} {size:,}"
    else:
        fault = f"differs from the {size:,} entries that this key {signed}"
    raise Refused(
        f"{state.storage} {fault} {sighting.where}, so it is a restored, older or second copy, and "
        f"appending would fork the log. {sighting.remedy}"
    )
