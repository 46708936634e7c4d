"""Mirroring a tiled log into `DIR/<hex SHA-256 of its origin>/`: the read side of tlog-mirror."""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace

from capsuleverify.ports import Progress, quiet
from capsuleverify.tlog.note import VerifierKey
from capsuleverify.verify.report import Report
from capsuleverify.verify.trust import Trust
from capsuleverify.verify.view import View, open_view
from capsuleverify.verify.witnessing import Monitored

from .. import keys
from ..errors import CapsulelogError
from ..keys.signatures import verify_with
from ..reader.remote import Given, fetching, trust_from
from ..result import Result
from ..site import assets
from ..storage.base import unfenced
from ..storage.directory import Directory
from ..system.files import StrPath
from ..system.loop import wait
from ..system.workers import Workers
from .cosigner import Cosigner
from .download import Supply
from .folders import MirrorFolders
from .forks import Forks
from .outcome import Mirrored, Place
from .update import Update


def mirror(
    log: StrPath,
    directory: StrPath,
    *,
    log_key: StrPath | None = None,
    policy: Given | None = None,
    origin: str | None = None,
    witness_key: StrPath | None = None,
    producer_keys: Iterable[StrPath] = (),
    accept_withheld: bool = False,
    honour_takedowns: bool = False,
    progress: Progress = quiet,
) -> Result:
    """Bring a verified copy of a log up to date, and cosign it if there is a witness key.

    With `accept_withheld`, a text may be absent only if the log has a takedown notice for it. With
    `honour_takedowns`, such a notice takes the text off the copy too.
    """
    trust = trust_from(log_key, policy, producer_keys, required=True, origin=origin)
    trust = replace(trust, accept_withheld=accept_withheld)
    if "://" in str(directory):
        raise CapsulelogError(f"{directory}: a mirror is kept in a directory")
    key = None
    if witness_key is not None:
        keys.keep_outside(witness_key, directory)
        key = keys.load_witness_key(witness_key)
    top, report = Directory(directory), Report("key", "checkpoint", "tiles")
    report.learn(Mirrored())
    report.learn(Monitored())

    with fetching(log, retries=5) as fetch, Workers() as workers, top.lock():
        supply, verify = Supply(fetch), verify_with(workers)
        view = wait(open_view(supply.site, trust, verify, report, notices_later=True))
        log_keys = _keys_of_the_log(view, trust)
        if not log_keys:
            return Result.of(report)
        cosigner = Cosigner(key, log_keys[0].origin) if key else None
        with cosigner.memory.lock() if cosigner else nullcontext():
            forks = Forks(top, cosigner.memory if cosigner else None, report)
            # Asked even of a host that shows no checkpoint, so that it cannot silence the alarm.
            stopped = forks.stop(log_keys, verify)
            if view:
                assets.add_rules(top, assets.HOSTING_FILES, unfenced)
                copy = supply.copy = MirrorFolders(top, view.key.origin)
                report.learn(Place(str(copy.shown), copy.size))
                if not stopped:
                    Update(view, supply, copy, cosigner, workers, progress).run(honour_takedowns)
                    forks.keep_new()
    return Result.of(report)


def _keys_of_the_log(view: View | None, trust: Trust) -> list[VerifierKey]:
    """Empty if the host showed no checkpoint, and the trust does not say which log is meant."""
    if view:
        return view.notices.succession.keys
    trusted = [log.key for log in trust.policy.logs] if trust.policy else []
    return trusted if len({key.origin for key in trusted}) == 1 else []
