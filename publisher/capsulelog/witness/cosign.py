"""Collecting cosignatures for the committed checkpoint, and adding them to the site."""

import asyncio
from dataclasses import dataclass, replace

from capsuleverify.log.site import Site
from capsuleverify.ports import Progress, quiet
from capsuleverify.problems import Contradiction, Unproven
from capsuleverify.text import quoted
from capsuleverify.tlog.checkpoint import Checkpoint, parse_checkpoint
from capsuleverify.tlog.note import SignatureLine
from capsuleverify.tlog.policy import Party, Policy
from capsuleverify.verify.notices import open_notices
from capsuleverify.verify.quorum import record_tally
from capsuleverify.verify.report import Report
from capsuleverify.verify.trust import Trust
from capsuleverify.verify.view import View

from ..errors import CapsulelogError, about
from ..keys.signatures import verify_here
from ..log.journal import Refresh, refresh_job
from ..log.state import State, undamaged
from ..log.writer import run_keyless
from ..reader.remote import Given, is_url, read_policy
from ..reader.web import Web
from ..result import Result
from ..site.deriver import is_current
from ..site.settings import load_settings
from ..storage.base import Storage
from ..storage.locate import open_storage
from ..system.files import StrPath
from ..system.loop import wait
from .client import ask, line_of


@dataclass(frozen=True)
class Cosigned:
    """The checkpoint's size, and the policy's witnesses whose cosignatures it bears."""

    size: int
    cosigners: list[str]


def cosign(
    site: StrPath, policy: Given, *, push: bool = False, progress: Progress = quiet
) -> Result:
    """Add the policy's witnesses to the checkpoint. `incomplete` means too few for the quorum."""
    rules, storage, report = read_policy(policy), open_storage(site), Report("witnesses")
    if push:  # What is committed is what the remote has, so the checkout catches up first.
        run_keyless(site, lambda state: None, push, "Finish a change", progress)
    # No lock is held while witnesses are asked, so a slow one holds up no publisher.
    asked, lines = wait(_collect(storage, rules, report))

    def prepare(state: State) -> Refresh | None:
        named = [{"vkey": str(party.key), "url": party.url} for party in rules.witnesses.values()]
        settings, note = replace(state.settings, witnesses=named), state.checkpoint.note
        new = [line for line in lines if note.text == asked.note.text and line not in note.lines]
        if not new and settings == state.settings:
            return None
        with about("the checkpoint has no room for so many cosignatures"):
            parse_checkpoint(str(state.checkpoint.signed_also(*new)).encode())
        rebuild = not is_current(state.storage, state.tree)
        return refresh_job(settings, rebuild=rebuild, cosignatures=[str(line)[:-1] for line in new])

    now = run_keyless(site, prepare, push, "Add cosignatures", progress).checkpoint
    if now.size != asked.size:
        report.warn("The log grew meanwhile, so run `cosign` again.")
    names = [n for n, party in rules.witnesses.items() if wait(line_of(party, now, now.note.lines))]
    record_tally(rules, names, report)
    report.learn(Cosigned(now.size, names))
    return Result.of(report)


async def _collect(
    storage: Storage, policy: Policy, report: Report
) -> tuple[Checkpoint, list[SignatureLine]]:
    """The site's checkpoint, and the cosignatures that could be had for it."""

    async def fetch(path: str, limit: int) -> bytes:
        return await (web.get(path, limit) if is_url(path) else storage.fetch(path, limit))

    async def one(name: str, witness: Party) -> SignatureLine | None:
        try:
            return await ask(view, witness, web)
        except Unproven as trouble:
            report.warn(f"The witness {quoted(name)} did not cosign: {trouble}.")
        except Contradiction as alarm:
            report.problem("witnesses", alarm, f"witness {quoted(name)}")
        return None

    site = Site(fetch)
    with undamaged(storage):
        notices = await open_notices(site, load_settings(storage).key, verify_here)
    if policy.logs and policy.log_keys.isdisjoint(notices.succession.keys):
        raise CapsulelogError("the policy does not list this site's key as a log")
    head = notices.checkpoint
    view = View(site, Trust(policy), verify_here, report, notices)
    web = Web(retries=1)
    try:
        lines = await asyncio.gather(*(one(*named) for named in policy.witnesses.items()))
    finally:
        await web.close()
    return head, [line for line in lines if line]
