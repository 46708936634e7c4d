"""The job that logs one notice.

A notice names only a root that is already public, so one that is never committed forks nothing.
"""

from collections.abc import Sequence
from dataclasses import replace

from capsuleverify.log.notice import HANDOVER, RECOVERY, Body, Notice, make_notice
from capsuleverify.log.succession import Succession
from capsuleverify.ports import Progress
from capsuleverify.text import b64
from capsuleverify.tlog.checkpoint import make_checkpoint
from capsuleverify.tlog.merkle import leaf_hash
from capsuleverify.tlog.tiles import WIDTH
from capsuleverify.tlog.tree import Tree

from ..keys import SigningKey
from ..settings import Settings
from ..site import assets
from ..site.deriver import Deriver, derive_stored, is_current
from ..storage.base import Fence
from ..workers import Workers
from . import keyless_job
from .edge import Edge, remove_superseded
from .jobs import Announce, Job
from .records_file import RecordsFile
from .state import State, check_right_edge, load_state, record_lines, sound_bundle, undamaged


def job_for(state: State, body: Body, key: SigningKey, withhold: Sequence[int] = ()) -> Job:
    """The job that logs `body` and withholds these entries, or first a repair of the site."""
    check_right_edge(state)
    if not is_current(state.storage, state.tree):
        return keyless_job.job_for(state.settings, rebuild=True, preliminary=True)
    (size, root), author = state.head, state.author(key)
    entry = make_notice(body, size, root, author)
    with undamaged(state.storage):
        frontier = Edge(state.tree).frontier()
        frontier.append(leaf_hash(entry))
        trees = size, root.hex(), frontier.size, frontier.root().hex()
        job = Announce("", *trees, author.time, entry=b64(entry), withhold=[*withhold])
        _succession_after(state, job.notice)  # A committed job has to finish.
    return job.sealed(key)


def carry_out(
    job: Announce, state: State, key: SigningKey, fence: Fence, workers: Workers, progress: Progress
) -> None:
    """Sign and write what is left of a job that the guard has permitted."""
    storage, settings = state.storage, replace(state.settings, vkey=str(key.vkey), format=2)
    if state.head != job.after:
        with undamaged(storage):
            _append(job, state, settings, key, fence, workers, progress)
    remove_superseded(storage, job.base, job.size)
    # `log.json` moves last: its old key leads to the new checkpoint, but not the other way round.
    rest = keyless_job.job_for(settings, rebuild=bool(job.withhold), withhold=job.withhold)
    keyless_job.carry_out(rest, load_state(storage), fence, workers, progress)


def _append(
    job: Announce,
    state: State,
    settings: Settings,
    key: SigningKey,
    fence: Fence,
    workers: Workers,
    progress: Progress,
) -> None:
    storage, notice, edge = state.storage, job.notice, Edge(state.tree)
    records = RecordsFile(job.base // WIDTH)
    if job.base % WIDTH:
        records.add(record_lines(sound_bundle(state, records.number)))
    records.add([b"null"])
    storage.create(edge.extend([notice.data]) | edge.partial())
    records.save(storage, fence)

    checkpoint = make_checkpoint(*job.after, key.vkey, key.sign)
    checkpoint = _succession_after(state, notice).signed(checkpoint, key.sign)
    deriver = Deriver(storage, settings, fence)
    if not notice.heads:  # The site's verifier may be one that knows nothing of notices.
        assets.install(storage, deriver.theme, fence)
    derive_stored(deriver, Tree(storage.fetch, *job.after), workers, progress)
    deriver.finish(checkpoint)
    # Readers start from the checkpoint, so it moves only when all else is durable.
    storage.flush()
    storage.replace({"checkpoint": str(checkpoint).encode()}, fence)
    storage.flush()


def _succession_after(state: State, notice: Notice) -> Succession:
    succession = state.notices.succession
    return succession.then(notice) if notice.kind in (RECOVERY, HANDOVER) else succession
