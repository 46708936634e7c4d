"""The job that needs no key: settings, withheld text, cosignatures and derived files."""

from capsuleverify.log.records import records_path, serialize_records
from capsuleverify.ports import Progress
from capsuleverify.tlog.note import parse_signature_line
from capsuleverify.tlog.tiles import WIDTH

from .. import settings as settings_file
from ..derived import assets
from ..derived.deriver import Deriver
from ..derived.stored import derive_stored
from ..settings import Settings, parse_settings
from ..storage.base import Fence
from ..workers import Workers
from .journal import Job, damaged_journal
from .state import State, record_lines, sound_bundle, undamaged


def job_for(
    settings: Settings,
    *,
    rebuild: bool,
    withhold: list[int] | None = None,
    cosignatures: list[str] | None = None,
    theme: dict[str, str] | None = None,
) -> Job:
    return {
        "kind": "refresh",
        "settings": settings.serialize().decode(),
        "rebuild": rebuild,
        "withhold": withhold or [],
        "cosignatures": cosignatures or [],
        "theme": theme or {},
    }


def carry_out(job: Job, state: State, fence: Fence, workers: Workers, progress: Progress) -> None:
    storage = state.storage
    if not _is_well_formed(job, state.checkpoint.size):
        raise damaged_journal(storage)
    with undamaged(storage):
        settings = parse_settings(job["settings"].encode())
        checkpoint = state.checkpoint.signed_also(*map(parse_signature_line, job["cosignatures"]))
    if settings.key != state.settings.key:
        raise damaged_journal(storage)
    theme = {
        f"theme/{name}": job["theme"][name].encode()
        for name in settings.theme
        if name in job["theme"]
    }
    storage.replace(theme, fence)
    storage.replace({settings_file.PATH: settings.serialize()}, fence)

    for number in sorted({position // WIDTH for position in job["withhold"]}):
        lines = record_lines(sound_bundle(state, number), withheld=job["withhold"])
        storage.replace({records_path(number): serialize_records(lines)}, fence)

    deriver = Deriver(storage, settings, fence, afresh=job["rebuild"])
    if job["rebuild"]:
        with undamaged(storage):
            derive_stored(deriver, state.tree, workers, progress)
        assets.install(storage, deriver.theme, fence)
        _remove_unused(state, settings, fence)
    deriver.finish(checkpoint)
    storage.replace({"checkpoint": str(checkpoint).encode()}, fence)


def _is_well_formed(job: Job, size: int) -> bool:
    """Such a job has no MAC. It can do only what anyone who can write to the site can."""
    match job:
        case {
            "settings": str(settings),
            "rebuild": bool(),
            "withhold": list(positions),
            "cosignatures": list(lines),
            "theme": dict(theme),
        }:
            texts = [settings, *lines, *theme.values()]
            return all(isinstance(text, str) for text in texts) and all(
                isinstance(position, int) and 0 <= position < size for position in positions
            )
    return False


def _remove_unused(state: State, settings: Settings, fence: Fence) -> None:
    unused = set(state.storage.walk("theme")) - {f"theme/{name}" for name in settings.theme}
    pages = [] if settings.pages else state.storage.walk("c")
    fence()
    state.storage.delete([*unused, *pages])
