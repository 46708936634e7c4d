"""The way in for every command that signs."""

import os
from collections.abc import Iterable
from pathlib import Path

from capsuleverify.ports import Progress, quiet

from .. import keys
from ..errors import CapsulelogError, Refused
from ..files import StrPath
from ..settings import Settings, load_settings
from ..storage.locate import change, open_storage
from ..workers import Workers
from .against import sight
from .guard import Guard
from .high_water import HighWaterMark
from .journal import Journal
from .state import State
from .writer import Prepare, Writer


class Signing:
    """One command's use of a log's key on a site.

    Making one reads the addresses in `against` and finishes any unfinished job, so make it before
    loading input.
    """

    def __init__(
        self,
        site: StrPath,
        key: StrPath | keys.NoteKey | None,
        workers: Workers,
        *,
        push: bool = False,
        against: StrPath | Iterable[StrPath] = (),
        first_deployment: bool = False,
        progress: Progress = quiet,
    ) -> None:
        self._site, self._push, self._workers, self._progress = site, push, workers, progress
        addresses = [against] if isinstance(against, str | os.PathLike) else list(against)
        if first_deployment and not addresses:
            raise CapsulelogError("--first-deployment goes with --against")
        settings = own_settings(site)
        self.key = key if isinstance(key, keys.NoteKey) else _log_key(site, key, settings)
        self.warnings: list[str] = []
        """About the host, and about evidence that could not be had. They grow with each change."""
        # Read before the site is, so that a rival's newer root is never taken for a lost one.
        seen = [sight(log, settings.key, first_deployment=first_deployment) for log in addresses]
        self._guard = Guard(self.key, HighWaterMark(self.key.vkey), list(filter(None, seen)))
        if Journal(open_storage(site)).pending():
            self.change(lambda state: None, "Finish an append")

    def change(self, prepare: Prepare, message: str) -> State:
        """Carry out the job that `prepare` makes, and return the site as it then is.

        `prepare` is given a site that extends every known root, and is called again after a lost
        race. It signs no root: it returns the job of `append.stage`, a `Refresh`, or None.
        """
        with self._guard.mark.lock():
            state, warnings = change(
                self._site,
                lambda to: Writer(to, self._workers, self._progress, self._guard).run(prepare),
                push=self._push,
                message=message,
            )
            self._guard.mark.advance(state.head)
        self.warnings += warnings
        return state


def own_settings(site: StrPath) -> Settings:
    """The settings of a site that can be added to, which a mirror cannot."""
    settings = load_settings(open_storage(site))
    if settings.mirror:
        raise CapsulelogError(f"{site} is a mirror; only `capsulelog mirror` adds to it")
    return settings


def _log_key(site: StrPath, given: StrPath | None, settings: Settings) -> keys.NoteKey:
    if isinstance(place := keys.locate_log_key(given, settings.key.name), Path):
        keys.keep_outside(place, site)
    key = keys.load_log_key(given, settings.key.name)
    if key.vkey != settings.key:
        raise Refused(
            f"that is the wrong key: {site} is signed by {settings.vkey}, not by {key.vkey}. "
            "Pass the site's own key with --key or CAPSULELOG_KEY"
        )
    return key
