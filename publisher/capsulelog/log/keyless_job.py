"""The job that needs no key: settings, withheld text, cosignatures, receipts and derived files."""

from dataclasses import replace

from capsuleverify.log.registration import KEPT_PATH, SERVICES_PATH
from capsuleverify.ports import Progress
from capsuleverify.text import unb64
from capsuleverify.tlog.note import parse_signature_line
from capsuleverify.tlog.tiles import WIDTH

from .. import settings as settings_file
from ..settings import Settings, parse_settings
from ..site import assets
from ..site.deriver import Deriver, bundle_hints, derive_stored
from ..storage.base import Fence
from ..workers import Workers
from .jobs import Refresh
from .journal import damaged_journal
from .records_file import RecordsFile
from .state import State, record_lines, sound_bundle, undamaged


def job_for(
    settings: Settings,
    *,
    rebuild: bool,
    withhold: list[int] | None = None,
    cosignatures: list[str] | None = None,
    theme: dict[str, str] | None = None,
    preliminary: bool = False,
) -> Refresh:
    """The job that leaves a site with these settings and changes."""
    text = settings.serialize().decode()
    return Refresh(text, rebuild, withhold or [], cosignatures or [], theme or {}, preliminary)


def carry_out(
    job: Refresh, state: State, fence: Fence, workers: Workers, progress: Progress
) -> None:
    """Do a committed job. Doing it again changes nothing more."""
    storage = state.storage
    if not all(0 <= position < state.checkpoint.size for position in job.withhold):
        raise damaged_journal(storage)
    with undamaged(storage):
        settings = parse_settings(job.settings.encode())
        checkpoint = state.checkpoint.signed_also(*map(parse_signature_line, job.cosignatures))
        receipts = {path: unb64(text) for path, text in job.receipts.items()}
    listing = {SERVICES_PATH: receipts.pop(SERVICES_PATH)} if SERVICES_PATH in receipts else {}
    notices = state.notices
    if settings.key not in notices.succession.keys or not all(map(KEPT_PATH.fullmatch, receipts)):
        raise damaged_journal(storage)
    if notices.heads:  # A restored `log.json`, or a mirror's, may be from before a notice.
        settings = replace(settings, vkey=str(state.key), format=2)
    storage.replace(receipts, fence)
    storage.replace(listing, fence)
    theme = {
        f"theme/{name}": job.theme[name].encode() for name in settings.theme if name in job.theme
    }
    storage.replace(theme, fence)
    storage.replace({settings_file.PATH: settings.serialize()}, fence)

    for number in sorted({position // WIDTH for position in job.withhold}):
        records = RecordsFile(number)
        records.add(record_lines(sound_bundle(state, number), withheld=job.withhold))
        records.save(storage, fence)

    deriver = Deriver(storage, settings, fence, afresh=job.rebuild)
    if job.rebuild:
        with undamaged(storage):
            derive_stored(deriver, state.tree, workers, progress)
        assets.install(storage, deriver.theme, fence)
        _remove_unused(state, settings, fence)
    deriver.finish(checkpoint)
    storage.replace({"checkpoint": str(checkpoint).encode()}, fence)


def _remove_unused(state: State, settings: Settings, fence: Fence) -> None:
    unused = set(state.storage.walk("theme")) - {f"theme/{name}" for name in settings.theme}
    pages = [] if settings.pages else [*state.storage.walk("c"), *bundle_hints(state.storage)]
    fence()
    state.storage.delete([*unused, *pages])
