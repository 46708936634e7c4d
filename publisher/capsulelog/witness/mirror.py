"""Mirroring a tiled log into `DIR/<hex SHA-256 of its origin>/`: the read side of tlog-mirror."""

import json
from collections.abc import Iterable
from contextlib import nullcontext
from hashlib import sha256

from capsuleverify.ports import Progress, quiet
from capsuleverify.problems import Unproven
from capsuleverify.verify.quorum import check_quorum, hear_witnesses
from capsuleverify.verify.report import Report
from capsuleverify.verify.view import View, open_view

from .. import keys
from ..derived import assets
from ..errors import CapsulelogError
from ..files import StrPath
from ..loop import wait
from ..reading.remote import fetching, trust_from
from ..result import Result
from ..signatures import verify_with
from ..storage.base import unfenced
from ..storage.directory import Directory
from ..workers import Workers
from . import monitor
from .cosigner import Cosigner
from .download import Download, Supply
from .folders import MirrorFolders, checkpoint_in
from .install import Installation


def mirror(
    log: StrPath,
    directory: StrPath,
    *,
    log_key: str | None = None,
    policy: StrPath | None = None,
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
    report.facts |= {"new_entries": 0, "cosigned": False} | {name: [] for name in monitor.LISTS}

    with fetching(log, retries=5) as fetch, Workers() as workers, top.lock():
        supply = Supply(fetch)
        view = wait(open_view(supply.site, trust, verify_with(workers), report))
        if view is None:
            return Result.of(report)
        assets.add_rules(top, assets.HOSTING_FILES, unfenced)
        copy = supply.copy = MirrorFolders(top, view.key.name)
        cosigner = Cosigner(key, view.key.name) if key else None
        report.facts |= {"path": str(copy.shown), "size": copy.size}

        with cosigner.memory.lock() if cosigner else nullcontext():
            supply.agreed = wait(_agrees(view, copy, cosigner))
            download = Download(view, supply.site, copy)
            if supply.agreed and wait(download.run(progress)):
                Installation(view, supply.site, copy, download, cosigner).run(workers, progress)
                download.monitor.tell()
                size, cosigned = view.checkpoint.size, cosigner is not None
                report.facts |= {
                    "size": size,
                    "new_entries": size - copy.size,
                    "cosigned": cosigned,
                }
        _keep_fork(top, report)
    return Result.of(report)


async def _agrees(view: View, copy: MirrorFolders, cosigner: Cosigner | None) -> bool:
    """Whether the host's checkpoint extends every one that we hold, or that a witness shows."""
    report, size = view.report, view.checkpoint.size
    for folder in (copy.shown, copy.staging, *([cosigner.memory] if cosigner else [])):
        if earlier := checkpoint_in(folder):
            with report.checking("history"):
                await view.check_history(earlier, f"{folder}/checkpoint is of another log or key")
    if any(check.problems for check in report.checks.values()):
        return False

    if cosigner:  # If each witness waited for the quorum, there would never be one.
        await hear_witnesses(view)
    else:
        await check_quorum(view, size)
    if view.largest_known > size:
        behind = (
            f"the log has signed {view.largest_known:,} entries, but the host shows {size:,}. A "
            "cache may be behind, so try again in a few minutes; if this lasts, the tail was cut"
        )
        report.problem("current", Unproven(behind))
        return False
    return not any(check.contradicted for check in report.checks.values())


def _keep_fork(top: Directory, report: Report) -> None:
    if fork := report.facts.get("fork"):
        data = json.dumps(fork, indent=1).encode() + b"\n"
        name = f"fork-{sha256(data).hexdigest()[:12]}.json"
        top.replace({name: data})
        top.flush()
        report.facts["fork_evidence"] = str(top.root / name)
