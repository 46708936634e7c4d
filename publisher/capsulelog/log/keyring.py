"""The keys that one command holds, and which of them may sign on a site."""

from contextlib import suppress
from dataclasses import dataclass

from capsuleverify.log.notice import HANDOVER, Notice
from capsuleverify.log.signed_entry import date_of
from capsuleverify.log.succession import Succession
from capsuleverify.problems import Problem
from capsuleverify.tlog.note import VerifierKey

from ..errors import Refused
from ..keys import SigningKey
from .jobs import Announce, Append
from .state import State


@dataclass(frozen=True)
class Keyring:
    """It has two keys only while one hands over to the other."""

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

    def signer(self, state: State, pending: Append | None) -> SigningKey:
        """The key with which to sign on this site, or to finish its `pending` job."""
        succession, storage = state.notices.succession, state.storage
        if succession.first != self.seen.first:
            raise Refused(f"{storage} has become another log")
        handover = _handover_in(pending)
        due = handover.signature.key if handover else state.key.public
        for key in self._held:
            if pending and key.public == due and pending.is_sealed_by(key):
                return key
        if handover and due != self.key.public:
            raise Refused(
                f"a handover of {storage} to a new key is unfinished, and only that key can finish "
                "it. Run `capsulelog rotate` again with the same --new-key"
            )
        if self.predecessor is None and not handover:
            self.require_current(succession, storage)
        if pending is None:
            return self.key
        if self._recovering:
            raise Refused(
                f"an append to {storage} is unfinished, and only the log key can finish it. That "
                "key may have signed its root already, so a handover here could fork the log"
            )
        raise Refused(
            f"the unfinished append in {storage} was not made with this key, so someone else has "
            "written to the site. Restore the latest copy of the whole site"
        )

    def may_have_made(self, job: Append) -> bool:
        """Whether a job that was found somewhere may lead to a signed root of this log.

        A lost key's MAC cannot be checked, so a recovery believes every job. Nor can a handover's,
        which is the new key's, and its consent may be by a recovery key that this copy never saw.
        """
        unchecked = self._recovering or _handover_in(job) is not None
        return unchecked or any(map(job.is_sealed_by, self._held))


def _handover_in(job: Append | None) -> Notice | None:
    with suppress(Problem):
        if isinstance(job, Announce) and job.notice.kind == HANDOVER:
            return job.notice
    return None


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
