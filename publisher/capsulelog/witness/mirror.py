"""Mirroring a tiled log into `DIR/<hex SHA-256 of its origin>/`: the read side of tlog-mirror."""

import json
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from hashlib import sha256

from capsuleverify.log.site import Site
from capsuleverify.ports import Progress, quiet
from capsuleverify.verify.evidence import fork_evidence
from capsuleverify.verify.report import Report
from capsuleverify.verify.view import open_view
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
from .install import Installation
from .outcome import KeptFork, Mirrored, Place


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

    with fetching(log, retries=5) as fetch, Workers() as workers, top.lock():
        supply = Supply(fetch)
        view = wait(open_view(supply.site, trust, verify_with(workers), report))
        if view is None:
            return Result.of(report)
        assets.add_rules(top, assets.HOSTING_FILES, unfenced)
        copy = supply.copy = MirrorFolders(top, view.key.name)
        cosigner = Cosigner(key, view.key.name) if key else None
        place = report.learn(Place(str(copy.shown), copy.size))

        with cosigner.memory.lock() if cosigner else nullcontext():
            folders = (copy.shown, copy.staging, *([cosigner.memory] if cosigner else []))
            held = [(f"{f}/checkpoint", kept) for f in folders if (kept := checkpoint_in(f))]
            supply.agreed = wait(may_follow(view, held, cosigns=cosigner is not None))
            download = Download(view, supply.site, copy)
            if supply.agreed and wait(download.run(progress)):
                Installation(view, supply.site, copy, download, cosigner).run(workers, progress)
                wait(download.monitor.tell(replace(view, source=Site(copy.shown.fetch))))
                place.size, outcome.cosigned = view.checkpoint.size, cosigner is not None
                outcome.new_entries = place.size - copy.size
        _keep_fork(top, report)
    return Result.of(report)


def _keep_fork(top: Directory, report: Report) -> None:
    if report.fork:
        data = json.dumps(fork_evidence(report.fork), indent=1).encode() + b"\n"
        name = f"fork-{sha256(data).hexdigest()[:12]}.json"
        top.replace({name: data})
        top.flush()
        report.learn(KeptFork(str(top.root / name)))
