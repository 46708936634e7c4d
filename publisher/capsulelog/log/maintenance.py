"""Rebuilding a site and withholding a capsule. Only the reason for a takedown needs the key."""

from dataclasses import replace
from pathlib import Path

from capsuleverify.log.notice import MAX_REASON, Takedown
from capsuleverify.ports import Progress, quiet
from capsuleverify.text import is_digest
from capsuleverify.verify import notices

from ..errors import CapsulelogError, Refused, about
from ..files import StrPath, read_text
from ..keys import KeySource
from ..loop import wait
from ..settings import THEME_FILE, check_url, load_settings
from ..site.pages import Theme
from ..storage.locate import open_storage
from ..workers import Workers
from . import notice_job
from .announcing import Against, check_text, signing_for
from .change import change
from .create import check_title
from .jobs import Job
from .keyless_job import job_for
from .state import State, check_right_edge, sound_entries, undamaged
from .writer import Prepare


def run_keyless(
    site: StrPath,
    prepare: Prepare,
    push: bool,
    message: str,
    progress: Progress,
) -> State:
    """Commit and finish the job that `prepare` makes, and return the site as it then is."""
    load_settings(open_storage(site))
    with Workers() as workers:
        return change(site, prepare, workers, progress, push=push, message=message)


def rebuild(
    site: StrPath,
    *,
    title: str | None = None,
    theme: StrPath | None = None,
    pages: bool | None = None,
    address: str | None = None,
    push: bool = False,
    progress: Progress = quiet,
) -> int:
    """Recreate every derived file, with this release's verifier. Returns the log's size.

    `address` is the URL at which the site is served from now on. The log's origin stays.
    """
    check_title(title)
    address = None if address is None else check_url(address)
    overrides = None if theme is None else _read_theme(Path(theme))

    def prepare(state: State) -> Job:
        if address and state.settings.mirror:
            raise CapsulelogError(f"{site} is a mirror, which works at any address")
        settings = replace(
            state.settings,
            address=address or state.settings.address,
            title=title or state.settings.title,
            pages=state.settings.pages if pages is None else pages,
            theme=state.settings.theme if overrides is None else sorted(overrides),
        )
        # A committed job has to finish, so whatever could stop it is tried first.
        if overrides is None:
            Theme.load(state.storage, settings).try_out()
        else:
            Theme(settings, overrides).try_out()
        _check_all(state, progress)
        return job_for(settings, rebuild=True, theme=overrides)

    return run_keyless(site, prepare, push, "Rebuild the site", progress).checkpoint.size


def withhold(
    site: StrPath,
    capsule_id: str,
    *,
    reason: str | None = None,
    key: KeySource | None = None,
    push: bool = False,
    against: Against = (),
    first_deployment: bool = False,
    progress: Progress = quiet,
) -> list[int]:
    """Take a capsule's text off the site. Returns its entries, which stay in the log.

    A `reason` is logged in a notice, which takes the log's key.
    """
    if not is_digest(capsule_id := capsule_id.strip().lower()):
        raise CapsulelogError("a capsule id is 64 hex digits")
    if reason is None and (key is not None or against or first_deployment):
        raise CapsulelogError(
            "without --reason nothing is signed, so --key and --against do nothing"
        )
    reason = None if reason is None else check_text("the reason", reason, MAX_REASON)
    positions: list[int] = []

    def prepare(state: State) -> Job:
        check_right_edge(state)  # Rewriting the records would drop any that lie past it.
        positions[:] = _check_all(state, progress, capsule_id)
        if not positions:
            raise CapsulelogError(f"{capsule_id} is not in the log")
        settings = state.settings
        if settings.mirror:
            settings = settings.holding_back([capsule_id])
        return job_for(settings, rebuild=True, withhold=positions)

    if reason is None:
        run_keyless(site, prepare, push, "Withhold a capsule", progress)
        return positions

    def with_notice(state: State) -> Job:
        plain, takedown = prepare(state), Takedown(capsule_id, reason)
        with undamaged(state.storage):
            takedowns = wait(state.notices.takedowns())
        if (earlier := takedowns.get(capsule_id)) is None:
            if len(takedowns) >= notices.MAX_TAKEDOWNS:
                raise Refused(
                    f"the log has {len(takedowns):,} takedown notices, which is all that a reader "
                    "takes; withhold this capsule without --reason"
                )
            return notice_job.job_for(state, takedown, signing.key, positions)
        if earlier.body != takedown:
            raise CapsulelogError(f"entry {earlier.position:,} gives another reason, which stands")
        return plain

    with signing_for(site, key, push, against, first_deployment, progress) as signing:
        signing.change(with_notice, "Withhold a capsule")
    return positions


def _check_all(state: State, progress: Progress, capsule_id: str = "") -> list[int]:
    """Refuse a damaged log. Returns the given capsule's entries, found without the index."""
    size, found = state.checkpoint.size, []
    for checked in sound_entries(state):
        progress("Checking the log", checked.end, size)
        found += [e.position for e in checked.entries if e.statement.capsule_id == capsule_id]
    return found


def _read_theme(folder: Path) -> dict[str, str]:
    with about(folder):
        files = [file for file in folder.iterdir() if THEME_FILE.fullmatch(file.name)]
    return {file.name: read_text(file) for file in files}
