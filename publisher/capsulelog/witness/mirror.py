"""Mirroring a tiled log into `DIR/<hex SHA-256 of its origin>/`: the read side of tlog-mirror."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace

from capsuleverify.log.site import Site
from capsuleverify.ports import Progress, quiet
from capsuleverify.tlog.note import VerifierKey
from capsuleverify.verify.report import Report
from capsuleverify.verify.trust import Trust
from capsuleverify.verify.view import View, open_view
from capsuleverify.verify.witnessing import Monitored, may_follow

from .. import keys
from ..derived import assets
from ..errors import CapsulelogError
from ..files import StrPath
from ..loop import wait
from ..reading.remote import Given, fetching, trust_from
from ..result import Result
from ..signatures import verify_with
from ..storage.base import unfenced
from ..storage.directory import Directory
from ..workers import Workers
from .cosigner import Cosigner
from .download import Download, Supply
from .folders import MirrorFolders, checkpoint_in
from .forks import Forks
from .install import Installation
from .outcome import Mirrored, Place
from .texts import Texts


def mirror(
    log: StrPath,
    directory: StrPath,
    *,
    log_key: StrPath | None = None,
    policy: Given | None = None,
    witness_key: StrPath | None = None,
    producer_keys: Iterable[StrPath] = (),
    progress: Progress = quiet,
) -> Result:
    """Bring a verified copy of a log up to date, and cosign it if there is a witness key."""
    trust = trust_from(log_key, policy, producer_keys, required=True)
    if "://" in str(directory):
        raise CapsulelogError(f"{directory}: a mirror is kept in a directory")
    key = None
    if witness_key is not None:
        keys.keep_outside(witness_key, directory)
        key = keys.load_witness_key(witness_key)
    top, report = Directory(directory), Report("key", "checkpoint", "tiles")
    outcome = report.learn(Mirrored())
    report.learn(Monitored())

    with fetching(log, retries=5) as fetch, Workers() as workers, top.lock(), ExitStack() as locks:
        supply, verify = Supply(fetch), verify_with(workers)
        view = wait(open_view(supply.site, trust, verify, report))
        # A host that shows no checkpoint must not silence the alarm over a fork.
        log_keys = [view.key] if view else _keys_of_one_log(trust)
        if not log_keys:
            return Result.of(report)
        cosigner = Cosigner(key, log_keys[0].name) if key else None
        if cosigner:
            locks.enter_context(cosigner.memory.lock())
        forks = Forks(top, cosigner.memory if cosigner else None, report)
        stopped = forks.stop(log_keys, verify)
        if view is None:
            return Result.of(report)

        assets.add_rules(top, assets.HOSTING_FILES, unfenced)
        copy = supply.copy = MirrorFolders(top, view.key.name)
        place = report.learn(Place(str(copy.shown), copy.size))
        if stopped:
            return Result.of(report)
        if copy.held:  # Its keeper's `withhold` waits, or its texts could be put back.
            locks.enter_context(copy.shown.lock())
        if _follow(view, supply, copy, cosigner, workers, progress):
            place.size, outcome.cosigned = view.checkpoint.size, cosigner is not None
            outcome.new_entries = place.size - copy.size
        forks.keep_new()
    return Result.of(report)


def _keys_of_one_log(trust: Trust) -> list[VerifierKey]:
    """The trusted keys, unless they are of several logs and so do not say which one is meant."""
    trusted = [log.key for log in trust.policy.logs] if trust.policy else []
    return trusted if len({key.name for key in trusted}) == 1 else []


def _follow(
    view: View,
    supply: Supply,
    copy: MirrorFolders,
    cosigner: Cosigner | None,
    workers: Workers,
    progress: Progress,
) -> bool:
    """True if the mirror now shows the view's checkpoint."""
    folders = (copy.shown, copy.staging, *([cosigner.memory] if cosigner else []))
    held = [(f"{f}/checkpoint", kept) for f in folders if (kept := checkpoint_in(f))]
    supply.agreed = wait(may_follow(view, held, cosigns=cosigner is not None))
    if not supply.agreed:
        return False
    download = Download(view, supply.site, copy, Texts(copy))
    if not wait(download.run(progress)):
        return False
    Installation(view, supply.site, copy, download, cosigner).run(workers, progress)
    wait(download.monitor.tell(replace(view, source=Site(copy.shown.fetch))))
    return True
