"""`withhold`: which entries lose their text, which notices say so, and where copies remain."""

from collections.abc import Iterable, Set
from pathlib import Path
from typing import Unpack

from capsuleverify.gather.site import MAX_SETTINGS_BYTES
from capsuleverify.log.notice import MAX_REASON, Takedown
from capsuleverify.ports import Progress
from capsuleverify.scan import reading
from capsuleverify.text import is_digest, quoted
from capsuleverify.tlog.tiles import WIDTH
from capsuleverify.trails.trail import KnownKeys

from ..errors import CapsulelogError, Refused
from ..site.deriver import is_current
from ..site.old_links import load_old_links
from ..site.settings import load_settings
from ..site.trails import StoredMembers, trail_mates
from ..storage.git import Git
from ..storage.locate import open_storage
from ..system.files import StrPath
from ..system.loop import wait
from .journal import Refresh, refresh_job
from .plan import NewNotices, check_text
from .sensitive import kind_of
from .state import State, check_all, check_right_edge, sound_bundle, undamaged
from .takedowns import indexed_entries, noticed, search_entries, with_text, withheld_ids
from .writer import Log, Options, SigningOptions

MAX_NOTICES_AT_ONCE = 1000
"""They all wait in the journal's one file."""


class Withheld(list[int]):
    """The numbers of the entries whose text is down."""

    def __init__(self, entries: Iterable[int], warnings: list[str]) -> None:
        super().__init__(entries)
        self.warnings = warnings
        """What the operator should know, such as evidence that could not be read."""


def withhold(
    site: StrPath,
    capsule_id: str | Iterable[str],
    *,
    reason: str | None = None,
    trail: bool = False,
    links: StrPath | None = None,
    **options: Unpack[SigningOptions],
) -> Withheld:
    """Take the text of one capsule, or of many, off the site. Returns their entries, which stay.

    A `reason` is logged in a notice for each, which takes the log's key. With `trail`, every
    capsule of their trails goes too. `links` is the file of permalinks, which names their actions.
    """
    wanted = _ids(capsule_id)
    given = Options(site, links=links, **options)
    if reason is None and (given.key is not None or given.against or given.first_deployment):
        raise CapsulelogError(
            "without --reason nothing is signed, so --key and --against do nothing"
        )
    reason = None if reason is None else check_text("the reason", reason, MAX_REASON)
    if kind := kind_of(reason or ""):
        raise CapsulelogError(
            f"the reason holds {kind}, and could never be taken down; leave it out"
        )
    positions: list[int] = []

    def plan(state: State) -> NewNotices | Refresh:
        if state.private:
            raise CapsulelogError(
                f"{site} is a private log, so it shows no text and there is nothing to take down. "
                "The text is in your ledger, and in any link or file that you have given out"
            )
        check_right_edge(state)  # Rewriting the records would drop any that lie past it.
        entries = _entries(state, wanted)
        if entries and trail:
            entries = _entries(state, _whole_trails(state, wanted))
        if entries is None or _came_back(state, entries):
            return _rebuild(state, given.progress, preliminary=True)
        positions[:] = sorted(position for its in entries.values() for position in its)
        # Whoever asks again for what is done may have seen the text on a page that was put back.
        return _take_down(state, entries, reason, wanted) or _rebuild(state, given.progress)

    with Log(given) as log:
        warnings = [] if reason is None else log.begin().warnings
        log.change(plan, "Withhold a capsule" if len(wanted) == 1 else "Withhold capsules")
        log.clear_links(positions)
    return Withheld(positions, warnings)


def _ids(given: str | Iterable[str]) -> set[str]:
    ids = {one.strip().lower() for one in ([given] if isinstance(given, str) else given)}
    if wrong := sorted(one for one in ids if not is_digest(one)):
        raise CapsulelogError(f"a capsule id is 64 hex digits, which {quoted(wrong[0])} is not")
    if not ids:
        raise CapsulelogError("name at least one capsule to withhold")
    return ids


def _entries(state: State, ids: Set[str]) -> dict[str, list[int]] | None:
    """Each capsule's entries, or None if the derived files have to be repaired first."""
    indexed, whole = indexed_entries(state, ids)
    found = indexed if whole else search_entries(state, ids)
    if absent := sorted(ids - found.keys()):
        raise CapsulelogError(f"{absent[0]} is not in the log, so nothing was withheld")
    return found if found == indexed and is_current(state.storage, state.tree) else None


def _whole_trails(state: State, ids: Set[str]) -> set[str]:
    stored = StoredMembers(state.storage, state.tree.size, withheld_ids(state))
    with undamaged(state.storage):
        return trail_mates(stored.groups(ids), ids, KnownKeys((), state.notices.producers))


def _came_back(state: State, entries: dict[str, list[int]]) -> bool:
    """Whether a restored records file holds a text that was withheld. Others may, too."""
    gone = withheld_ids(state)
    return any(capsule_id in gone for capsule_id, _ in with_text(state, entries))


def _rebuild(state: State, progress: Progress, *, preliminary: bool = False) -> Refresh:
    check_all(state, progress)  # A committed job has to finish, so damage is found first.
    return refresh_job(state.settings, rebuild=True, preliminary=preliminary)


def _take_down(
    state: State, entries: dict[str, list[int]], reason: str | None, named: Set[str]
) -> NewNotices | Refresh | None:
    """None if all of it has been done."""
    gone = withheld_ids(state)
    new = [capsule_id for capsule_id in entries if capsule_id not in gone]
    positions = sorted(position for capsule_id in new for position in entries[capsule_id])
    for number in sorted({position // WIDTH for position in positions}):
        sound_bundle(state, number)  # A committed job has to finish, so damage is found first.
    with undamaged(state.storage):
        load_old_links(state.storage)  # The takedown may have to add to them.
    if reason is not None and (takedowns := _takedowns(state, entries, reason, named)):
        return NewNotices(takedowns, positions)
    if not new:
        return None
    settings = state.settings.holding_back(new)
    if len(settings.serialize()) > MAX_SETTINGS_BYTES and not settings.mirror:
        raise Refused(
            "log.json has no room to list more capsules that were withheld without a notice; "
            "give these, or some earlier ones, a --reason"
        )
    return refresh_job(settings, rebuild=False, withhold=positions)


def _takedowns(
    state: State, entries: dict[str, list[int]], reason: str, named: Set[str]
) -> list[Takedown]:
    """The notices that the log lacks, in the order of their capsules. Refuses too many."""
    covered = noticed(state)
    new = [
        Takedown(one, reason) for one in sorted(entries.keys() - covered, key=entries.__getitem__)
    ]
    if not new:
        with undamaged(state.storage):
            logged = wait(state.scanner.takedowns())
        for capsule_id in sorted(named):
            if (earlier := logged[capsule_id]).body != Takedown(capsule_id, reason):
                raise CapsulelogError(
                    f"entry {earlier.position:,} gives another reason, which stands"
                )
    if len(new) > MAX_NOTICES_AT_ONCE:
        raise CapsulelogError(
            f"that is {len(new):,} capsules, and one run logs a reason for at most "
            f"{MAX_NOTICES_AT_ONCE:,}; name their ids in several runs"
        )
    if new and len(covered) + len(new) > reading.MAX_TAKEDOWNS:
        raise Refused(
            f"the log has {len(covered):,} takedown notices, and a reader takes no more than "
            f"{reading.MAX_TAKEDOWNS:,}; withhold without --reason"
        )
    return new


def remaining_copies(site: StrPath, *, pushed: bool, links_cleared: bool) -> list[str]:
    """The places that may still hold a text which this site no longer does."""
    settings, places = load_settings(open_storage(site)), []
    if "://" in str(site):
        places.append(f"older versions of the objects in {site}, if the bucket keeps versions")
    else:
        if not settings.mirror:
            when = "the push is deployed" if pushed else "you deploy this folder"
            places.append(f"the live site, {settings.home}, until {when}")
        if (git := Git.around(Path(site))) and git.ask("rev-list", "-1", "--all", "--", "."):
            remotes = git.ask("remote").split()
            where = f", at {', '.join(remotes)} and in every clone" if remotes else ""
            places.append(f"git history, here{where}")
    if settings.mirror:
        places.append(f"the log itself, {settings.home}")
    else:
        names = (str(witness.get("vkey")).partition("+")[0] for witness in settings.witnesses)
        places += [f"the mirror of the witness {name}, if it keeps one" for name in names]
        places.append("the ledger that it was published from")
        if not links_cleared:
            places.append("a file of `publish --links`, which --links would have cleared")
    return [*places, "other mirrors, backups, caches, feed readers, exports and evidence files"]
