"""Changing a mirror's copy as its keeper's `withhold` does: through the copy's own journal."""

from collections.abc import Set

from capsuleverify.ports import Progress

from ..log.journal import Journal, Refresh, refresh_job
from ..log.state import State, sound_entries
from ..log.writer import run_keyless
from ..site.settings import load_settings
from ..storage.directory import Directory


def finish_unfinished(copy: Directory, progress: Progress) -> None:
    """A job holds the settings of its day, so it must end before the copy moves on."""
    if Journal(copy).pending():
        run_keyless(copy.root, lambda state: None, False, "", progress)


def honour(copy: Directory, taken_down: Set[str], progress: Progress) -> list[str]:
    """Take these capsules' texts off the copy for good. Returns those that were not off already."""
    new = taken_down and taken_down - {*(load_settings(copy).held_back or ())}

    def prepare(state: State) -> Refresh:
        positions = [
            entry.position
            for checked in sound_entries(state)
            for entry in checked.entries
            if entry.statement.capsule_id in new and not entry.withheld
        ]
        settings = state.settings.holding_back(new)
        return refresh_job(settings, rebuild=bool(positions), withhold=positions)

    if new:
        run_keyless(copy.root, prepare, False, "", progress)
    return sorted(new)
