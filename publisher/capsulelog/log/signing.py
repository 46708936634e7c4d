"""The way in for every command that signs."""

from collections.abc import Iterable
from pathlib import Path

from capsuleverify.ports import Progress, quiet

from .. import keys
from ..errors import CapsulelogError
from ..files import StrPath, one_or_more
from ..settings import Settings, load_settings
from ..storage.locate import open_storage
from ..storage.repository import find_repository, seems_in_git
from ..workers import Workers
from .against import compare, consult_witnesses
from .change import change
from .git_history import GitHistory
from .guard import Guard, Sighting, remembered
from .high_water import HighWaterMark
from .journal import Journal
from .keyring import Keyring
from .state import State, succession_of
from .writer import Prepare

_SETTLE = "Run `capsulelog publish --push` in the checkout, which settles how that push ended"
_UNPUSHED = (
    "without --push, an append is signed at once, and forks the log if anyone else appends before "
    "you push it"
)


class Signing:
    """One command's use of a log's key on a site.

    Making one reads the addresses in `against` and finishes any unfinished job, so make it before
    loading input.
    """

    def __init__(
        self,
        site: StrPath,
        key: keys.KeySource | None,
        workers: Workers,
        *,
        push: bool = False,
        against: StrPath | Iterable[StrPath] = (),
        first_deployment: bool = False,
        progress: Progress = quiet,
        predecessor: keys.SigningKey | None = None,
    ) -> None:
        """With a `predecessor`, the log key or the recovery key, `key` is about to take over."""
        self._site, self._push, self._workers, self._progress = site, push, workers, progress
        self._storage, self.first_deployment = open_storage(site), first_deployment
        """It ends once the log has been seen live, so that a later 404 is an outage again."""
        addresses = one_or_more(against)
        if first_deployment and not addresses:
            raise CapsulelogError("--first-deployment goes with --against")
        self._addresses, settings = list(map(str, addresses)), own_settings(site)
        self.key = existing_key(site, key, settings.key.name)
        ring = Keyring(self.key, predecessor, succession_of(self._storage, settings.key))
        # With a push or an unfinished job, the key may have changed since this copy's checkpoint.
        if not (predecessor or push or Journal(self._storage).pending()):
            ring.require_current(ring.seen, site)
        # The first key names the mark, so one mark serves a log for life.
        self._guard = guard = Guard(ring, HighWaterMark(ring.seen.first))
        for sighting in remembered(HighWaterMark(self.key.vkey)) if predecessor else ():
            guard.sight(sighting)
        self.warnings = guard.warnings
        """About the host, and about evidence that could not be had. They grow with each change."""
        # Read before the site is, so that a rival's newer root is never taken for a lost one.
        self._compare()
        if addresses or guard.mark.read() is None:
            consult_witnesses(guard, settings)
        self._history = _consult_git(guard, Path(site), push) if "://" not in str(site) else None
        self._finish(always=push)

    def renew(self) -> None:
        """Call before each further batch. It reads `against` again, and finishes any job."""
        self.warnings.clear()
        self._compare()
        self._finish(always=False)

    def _compare(self) -> None:
        new = self.first_deployment
        live = [compare(self._guard, log, first_deployment=new) for log in self._addresses]
        if new and all(live):
            self.first_deployment = False
            self._guard.warn("the log is live; from now on, leave out --first-deployment")

    def _finish(self, *, always: bool) -> None:
        if always or Journal(self._storage).pending():
            self.change(lambda state: None, "Finish a change")

    def change(self, prepare: Prepare, message: str) -> State:
        """Carry out the job that `prepare` makes, and return the site as it then is.

        `prepare` is given a site that extends every known root, and is called again after a lost
        race. It signs no root: it returns the job of a `Stage`, a `Refresh`, or None.
        """
        guard = self._guard
        with guard.mark.lock():
            if not self._push and (claim := guard.mark.claim()):
                guard.sight(Sighting(claim, "after a push from here", _SETTLE, certain=False))
            state = change(
                self._site,
                prepare,
                self._workers,
                self._progress,
                push=self._push,
                message=message,
                guard=guard,
                history=self._history,
                opened=self._storage,
            )
            guard.mark.advance(state.head)
            # A later key's own mark is there to keep it from starting a second log.
            own = HighWaterMark(self.key.vkey)
            if state.key == self.key.vkey and not ((signed := own.read()) and signed.size):
                own.advance(state.head)
        return state


def _consult_git(guard: Guard, site: Path, push: bool) -> GitHistory | None:
    """A site that is kept in git is held to its history and its remotes, even with no push."""
    if not (repository := find_repository(site)):
        if seems_in_git(site):
            guard.warn("git cannot open the repository, so its history was not compared")
        return None
    history, remotes = GitHistory(repository, guard), repository.remotes
    if history.search_here() or push:
        history.consult(remotes.others if push else remotes.all)  # A push reads the rest itself.
    if not push and repository.ref in remotes.arbiter.branches:
        guard.warn(_UNPUSHED)
    return history


def own_settings(site: StrPath) -> Settings:
    """The settings of a site that can be added to, which a mirror cannot."""
    settings = load_settings(open_storage(site))
    if settings.mirror:
        raise CapsulelogError(f"{site} is a mirror; only `capsulelog mirror` adds to it")
    return settings


def existing_key(site: StrPath, given: keys.KeySource | None, origin: str) -> keys.SigningKey:
    """The key that the user named, or else the default one. It must not lie in the site."""
    if isinstance(place := keys.locate_log_key(given, origin), Path):
        keys.keep_outside(place, site)
    return keys.load_log_key(given, origin)
