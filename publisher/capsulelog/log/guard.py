"""The one rule that keeps an honest operator from signing two histories, on every storage.

A root that may have been seen is remembered before it can leave, and is given up only on proof
that it was not. Nothing is signed for a site that does not extend every root that is remembered.
"""

from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import platformdirs

from capsuleverify.capsule.times import date_of
from capsuleverify.log.notice import HANDOVER, Notice
from capsuleverify.log.succession import Succession, authenticate, follow, missed_revocation
from capsuleverify.ports import holds
from capsuleverify.problems import Problem
from capsuleverify.tlog.checkpoint import Checkpoint
from capsuleverify.tlog.history import extends
from capsuleverify.tlog.note import VerifierKey

from ..errors import CapsulelogError, Outage, Refused
from ..keys import SigningKey
from ..keys.signatures import verify_here
from ..storage.directory import Directory
from ..system.loop import wait
from .journal import Append
from .state import State, TreeHead, undamaged


class HighWaterMark:
    """The largest tree that a log's key has signed on this machine.

    A site cannot tell that it is an old copy of itself. This file, kept apart from both the site
    and the key, can. A machine without one must ask the site's own address.
    """

    def __init__(self, key: VerifierKey) -> None:
        self._folder = Directory(platformdirs.user_state_path("capsulelog") / key.public.hex())

    def __str__(self) -> str:
        return f"{self._folder}/signed"

    def lock(self) -> AbstractContextManager[object]:
        """Held from check to advance, so two copies of a site cannot both pass the check."""
        return self._folder.lock()

    def read(self) -> TreeHead | None:
        """None on a machine that has signed nothing for this log."""
        return self._read("signed")

    def advance(self, head: TreeHead) -> None:
        """Durably remember this root, unless a larger tree is remembered."""
        mark = self.read()
        if mark is None or mark.size < head.size:
            self._write("signed", head)

    def is_unused(self) -> bool:
        """Whether `init` made this key here, and has not yet started a log with it."""
        return self._folder.read("made") is not None and self.read() is None

    def note_made(self) -> None:
        """Remember that this key is new, so that no other machine can have used it."""
        self._folder.replace({"made": b""})

    def claim(self) -> TreeHead | None:
        """The root of an unsigned job that was pushed from here, to an outcome not yet known."""
        return self._read("claimed")

    def note_claim(self, head: TreeHead | None) -> None:
        """Remember a job before it is pushed or, given None, forget one whose outcome is known."""
        if head:
            self._write("claimed", head)
        else:
            self._folder.delete(["claimed"])

    def _read(self, name: str) -> TreeHead | None:
        data = self._folder.read(name)
        if data is None:
            return None
        try:
            size, root = data.decode().split()
            return TreeHead(int(size), bytes.fromhex(root))
        except ValueError:
            raise CapsulelogError(
                f"{self._folder}/{name} is damaged. Make sure that the site is the latest copy, "
                "then delete that file"
            ) from None

    def _write(self, name: str, head: TreeHead) -> None:
        self._folder.replace({name: f"{head.size} {head.root.hex()}\n".encode()})
        self._folder.flush()


@dataclass(frozen=True)
class Keyring:
    """The keys that one command holds. There are two only while one hands over to the other."""

    key: SigningKey
    predecessor: SigningKey | None
    """The log key or the recovery key, if `key` is about to take over."""
    seen: Succession
    """The log's keys, as the site's checkpoint showed them when the command began."""

    @property
    def known(self) -> list[VerifierKey]:
        """The keys whose checkpoints, and whose successors' checkpoints, are this log's."""
        return [*self.seen.keys, self.key.vkey]

    @property
    def _held(self) -> list[SigningKey]:
        return [self.key, *filter(None, [self.predecessor])]

    @property
    def _recovering(self) -> bool:
        return self.predecessor is not None and self.predecessor.vkey not in self.seen.keys

    def require_current(self, succession: Succession, site: object) -> None:
        """Refuse a key that is not the log key now."""
        if self.key.vkey != succession.key:
            raise wrong_key(succession, self.key, site)

    def inherits(self, job: Append) -> bool:
        """Whether this is a recovery that must take a lost key's job over."""
        return self._recovering and not job.is_sealed_by(self.key)

    def signer(self, state: State, pending: Append | None) -> SigningKey:
        """The key with which to sign on this site, or to finish its `pending` job."""
        succession, storage = state.notices.succession, state.storage
        if succession.first != self.seen.first:
            raise Refused(f"{storage} has become another log")
        if pending and state.head == pending.after:
            pending = None  # Nothing is left of it that needs a key.
        if pending and self.inherits(pending):
            return self.key  # It will sign a job of its own, which `succeeding.take_over` makes.
        handovers = handovers_in(pending) if pending else []
        due = handovers[-1].signature.key if handovers else state.key.public
        for key in self._held:
            if pending and key.public == due and pending.is_sealed_by(key):
                return key
        if due != self.key.public and any(_may_follow(succession, one) for one in handovers):
            raise Refused(
                f"a handover of {storage} to a new key is unfinished. Run `capsulelog rotate` "
                "again with the same --new-key or, if that is lost, with --recovery-key"
            )
        if self.predecessor is None and not handovers:
            self.require_current(succession, storage)
        if pending is None:
            return self.key
        raise Refused(
            f"the unfinished append in {storage} was not made with this key, so someone else has "
            "written to the site. Restore the latest copy of the whole site"
        )

    def may_have_made(self, job: Append) -> bool:
        """Whether a job that was found somewhere may lead to a signed root of this log.

        A lost key's MAC cannot be checked, so a recovery believes every job that has no notice,
        and every notice that a log key signed.
        """
        if any(map(job.is_sealed_by, self._held)):
            return True
        with suppress(Problem):
            signatures = [notice.signature for notice in job.notices]
            return (
                self._recovering
                and {one.key for one in signatures} <= {key.public for key in self.known}
                and all(wait(holds(verify_here, signatures)))
            )
        return False


def handovers_in(job: Append) -> list[Notice]:
    """The handovers that a job from anywhere claims to make."""
    with suppress(Problem):
        return [notice for notice in job.notices if notice.kind == HANDOVER]
    return []


def _may_follow(succession: Succession, handover: Notice) -> bool:
    """Whether this is a true next step for the log's keys, with the consent that it needs."""
    with suppress(Problem):
        wait(follow(succession.first.origin, [*succession.notices, handover], verify_here))
        return bool(succession.then(handover))
    return False


def wrong_key(succession: Succession, key: SigningKey, site: object) -> Refused:
    """Why this is not the key that the site is signed by."""
    if handover := succession.end_of(key.vkey):
        why = f"it handed over on {date_of(handover.time)}, and {site} is now signed by"
    elif key.public == succession.recovery_key:
        why = f"it is the recovery key, for `rotate --recovery-key` alone. {site} is signed by"
    else:
        why = f"it is {key.vkey}, but {site} is signed by"
    return Refused(
        f"that is the wrong key: {why} {succession.key}. Pass the site's own key with --key or "
        "CAPSULELOG_KEY"
    )


class SignedRoot(NamedTuple):
    """A root that the log's key has signed, or has promised to sign."""

    head: TreeHead
    where: str
    """Completes "this key has already signed 7 ..."."""
    remedy: str
    certain: bool = True


@dataclass
class Guard:
    """Stands between a key and a site."""

    keys: Keyring
    mark: HighWaterMark
    required: dict[TreeHead, SignedRoot] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    by_former_keys: dict[TreeHead, str] = field(default_factory=dict)
    """Roots by keys that have since handed over, and where each was shown."""
    handovers: dict[bytes, tuple[Notice, SignedRoot]] = field(default_factory=dict)
    """Those in jobs that were found, by their bytes. Such a job's MAC is the new key's, so only
    its consent shows it to be true, and only the site's own keys can tell that."""
    unread: str | None = None
    """The site's own address and why it showed no root, until the mark has vouched in its place."""

    def head_of(self, checkpoint: Checkpoint) -> TreeHead | None:
        """The tree that a checkpoint from anywhere commits to, if this log signed it."""
        try:
            wait(authenticate(checkpoint, self.keys.known, verify_here))
        except Problem:
            return None
        return TreeHead(checkpoint.size, checkpoint.root)

    def require(self, root: SignedRoot) -> None:
        """From now on, the site must extend this root."""
        self.required.setdefault(root.head, root)

    def consider(self, checkpoint: Checkpoint, where: str, remedy: str) -> None:
        """Take in what a third party shows, who may still go by a key that has handed over.

        Anyone may have that key by now, and must not be able to stop the log with it.
        """
        seen, head = self.keys.seen, TreeHead(checkpoint.size, checkpoint.root)
        try:
            theirs = wait(authenticate(checkpoint, self.keys.known, verify_here))
        except Problem:
            return
        if seen.end_of(theirs.key) or missed_revocation(head.size, seen, theirs):
            self.by_former_keys[head] = where
        else:
            self.require(SignedRoot(head, where, remedy))

    def warn(self, warning: str) -> None:
        """Note, once, something that the operator should know, such as evidence not had."""
        if warning not in self.warnings:
            self.warnings.append(warning)

    def check(self, state: State, pending: Append | None = None) -> None:
        """Refuse a site that lacks a required root, unless its `pending` job leads to that root."""
        self.keys.signer(state, pending)
        if pending and state.head not in pending.passes:
            raise Refused(
                f"the unfinished append in {state.storage} does not fit its checkpoint, so the "
                "site is a mix of two copies. Restore the latest copy of the whole site"
            )
        lacking = [
            root
            for handover, root in self.handovers.values()
            if _may_follow(state.notices.succession, handover)
            and not (pending and handover in handovers_in(pending))
        ]
        promised = (
            [head for head in pending.passes if head.size > state.head.size] if pending else []
        )
        for root in [*self.required.values(), *remembered(self.mark), *lacking]:
            if root.head not in promised:
                require_within(state, root)
        if self.unread:
            self._vouch(state, pending)
        for head, where in self.by_former_keys.items():
            if not _extends(state, head):
                self.warn(f"a key that has handed over has signed another history, shown {where}")

    def _vouch(self, state: State, pending: Append | None) -> None:
        """With no word from the live log, go on only from where this machine left the site.

        A site past the mark has other writers, and nothing here knows how far they have got.
        """
        heads = pending.passes if pending else [state.head]
        if self.mark.read() not in heads and self.mark.claim() not in heads:
            raise Outage(
                f"nothing was signed, since the site cannot be compared with {self.unread}. This "
                "machine did not sign its latest root, so it may be an old copy. Run this again "
                "when that address is back, or name a copy that you know to be the latest with "
                "--against. If the log has never been deployed, pass --first-deployment once"
            )
        self.warn(f"the site was not compared with {self.unread}; it is as this machine left it")
        self.unread = None

    def permit(self, state: State, job: Append) -> SigningKey:
        """Check a committed job and remember its root. Only then is its key given out."""
        self.check(state, job)
        self.mark.advance(job.after)
        return self.keys.signer(state, job)


def remembered(mark: HighWaterMark) -> list[SignedRoot]:
    """What this machine knows the key to have signed."""
    remedy = (
        "Publish to the latest copy, or restore that from the live site, git or a mirror. If it is "
        f"lost for good, start a new log with a new key. (What was signed is noted in {mark}.)"
    )
    return [SignedRoot(head, "on this machine", remedy)] if (head := mark.read()) else []


def _extends(state: State, head: TreeHead) -> bool:
    with undamaged(state.storage):
        return wait(extends(state.tree, *head))


def require_within(state: State, root: SignedRoot) -> None:
    """Refuse a site that does not extend this root."""
    if _extends(state, root.head):
        return
    size, tree = root.head.size, state.tree
    signed = "has already signed" if root.certain else "may have signed"
    if size > tree.size:
        fault = f"has {tree.size:,} entries, but this key {signed} {size:,}"
    else:
        fault = f"differs from the {size:,} entries that this key {signed}"
    raise Refused(
        f"{state.storage} {fault} {root.where}, so it is a restored, older or second copy, and "
        f"appending would fork the log. {root.remedy}"
    )
