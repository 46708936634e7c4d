"""Changing a site on a git branch, where a push is the journal's compare-and-swap.

An append takes two pushes. The first carries the job, and no signed root, so losing that race
leaves nothing to regret. Once every push URL holds the job, whoever has the key finishes it, to
the same bytes, and pushes that.
"""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..errors import CapsulelogError, Refused
from ..storage.base import Storage
from ..storage.checkout import Checkout
from ..storage.git import PushRejected
from . import journal
from .compare import GitHistory
from .guard import Guard
from .journal import Append, Journal, needs_key
from .state import State, load_state

_ATTEMPTS = 50
_UNKNOWN = "the append may have reached the branch, so run `publish --push` again to settle it"
_COMMITTED = "the append is on the branch, and the next `publish --push` will finish it"


class Pusher:
    """Makes a change on top of the remote's tip, again if need be, until its pushes are taken."""

    def __init__(
        self,
        checkout: Checkout,
        finish: Callable[[Storage], object],
        guard: Guard | None,
        history: GitHistory | None,
    ) -> None:
        """`finish` carries out the job that is committed in a draft of the site."""
        self._checkout, self._finish_in = checkout, finish
        self._guard, self._history = guard, history

    def run(self, change: Callable[[Storage], object], message: str) -> State:
        """Returns once every push URL and the checkout hold what `change` did to a draft."""
        checkout, claimed, lost = self._checkout, False, 0
        with checkout.held():
            while lost < _ATTEMPTS:
                time.sleep(random.uniform(0, min(lost, 10) / 5))
                pending = self._catch_up()
                if pending and self._guard and self._guard.keys.inherits(pending):
                    won = self._attempt(self._finish_in, "Take over an unfinished append")
                elif pending:
                    won = self._finish(pending, lost)
                elif claimed:  # A rival has finished it.
                    won = checkout.deliver(checkout.head())
                else:
                    won = claimed = self._attempt(change, message)
                if won and claimed and not _pending_append(checkout.site):
                    return load_state(checkout.site)
                lost += not won
        raise CapsulelogError(f"other publishers won {_ATTEMPTS} races in a row; try again")

    def _catch_up(self) -> Append | None:
        """Move to the arbiter's tip, check it, and return the append that is under way there."""
        checkout, remotes = self._checkout, self._checkout.repository.remotes
        # The arbiter is read last, so that a rival's newer root is never taken for a lost one.
        for remote in (*remotes.replicas, remotes.arbiter):
            remote.read()
            if self._history:
                self._history.search(remote)
        checkout.catch_up()
        pending = _pending_append(checkout.site)
        if self._guard:
            self._guard.check(state := load_state(checkout.site), pending)
            # A job that a recovery has yet to check may be false, and a mark is never taken back.
            sure = pending and not self._guard.keys.inherits(pending)
            self._guard.mark.advance(pending.after if pending and sure else state.head)
            if sure or not pending:
                self._guard.mark.note_claim(None)  # If it landed, the mark now covers it.
        return pending

    def _attempt(self, change: Callable[[Storage], object], message: str) -> bool:
        with self._checkout.draft() as draft:
            change(draft)
            job, commit = _pending_append(draft), self._checkout.commit(draft, message)
        if not (job and self._guard):
            return self._checkout.deliver(commit)
        # Once it is out, any machine with the key may sign its root, even if we never hear back.
        self._guard.mark.note_claim(job.after)
        try:
            won = self._checkout.push(commit)
        except PushRejected as error:
            self._guard.mark.note_claim(None)
            raise CapsulelogError(f"nothing was published, since {error}") from None
        except CapsulelogError as error:
            raise CapsulelogError(f"{_UNKNOWN}. It stopped because {error}") from None
        if won:
            with _committed():
                self._checkout.follow(commit)
        else:
            self._guard.mark.note_claim(None)
        return won

    def _finish(self, job: Append, lost: int) -> bool:
        checkout = self._checkout
        if self._guard is None:
            if lost >= journal.PATIENCE:  # Its author has had about that many seconds.
                raise needs_key(checkout.site)
            time.sleep(1)
            return False
        with _committed():
            if not checkout.deliver(checkout.head()):
                return False
            with checkout.draft() as draft:
                self._finish_in(draft)
                commit = checkout.commit(draft, f"Sign the log at size {job.size}")
            return checkout.deliver(commit)


def _pending_append(site: Storage) -> Append | None:
    job = Journal(site).pending()
    return job if isinstance(job, Append) else None


@contextmanager
def _committed() -> Iterator[None]:
    """Say where a failure of git leaves the log."""
    try:
        yield
    except Refused:
        raise
    except CapsulelogError as error:
        raise CapsulelogError(f"{_COMMITTED}. It stopped because {error}") from None
