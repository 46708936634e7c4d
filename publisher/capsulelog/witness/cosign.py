"""Collecting cosignatures for the committed checkpoint, and adding them to the site.

Each comes from the checkpoint that its witness shows, or else through `add-checkpoint`
(c2sp.org/tlog-witness). Whatever a witness says is verified or discarded.
"""

import asyncio
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

from capsuleverify.gather.live import Gatherer
from capsuleverify.gather.site import Site, fetch_checkpoint
from capsuleverify.kernel.report import Checklist
from capsuleverify.kernel.view import View, relate
from capsuleverify.kernel.vouchers import record_tally
from capsuleverify.ports import Progress, quiet
from capsuleverify.problems import Contradiction, Problem, Unproven
from capsuleverify.scan.scanner import Scanner
from capsuleverify.text import b64, counted, decimal, quoted
from capsuleverify.tlog.checkpoint import Checkpoint, parse_checkpoint
from capsuleverify.tlog.cosignature import cosigned_at
from capsuleverify.tlog.note import (
    MAX_NOTE_BYTES,
    MAX_SIGNATURES,
    Note,
    SignatureLine,
    parse_signature_line,
)
from capsuleverify.tlog.policy import Party, Policy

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

_STATIC = "it takes no requests, and has not caught up: it shows no checkpoint of this log yet"
_REFUSALS = {
    400: "it found the request malformed",
    403: "it does not accept this log's key",
    404: "it does not know this log",
    405: _STATIC,
    422: "it rejected the consistency proof, so it may hold another history",
    501: _STATIC,
}
_ROUNDS = 4


@dataclass(frozen=True)
class Cosigned:
    """The checkpoint's size, and the policy's witnesses whose cosignatures it bears."""

    size: int
    cosigners: list[str]


def cosign(
    site: StrPath, policy: Given, *, push: bool = False, progress: Progress = quiet
) -> Result:
    """Add the policy's witnesses to the checkpoint. `incomplete` means too few for the quorum."""
    rules, storage, checks = read_policy(policy), open_storage(site), Checklist("witnesses")
    if push:  # What is committed is what the remote has, so the checkout catches up first.
        run_keyless(site, lambda state: None, push, "Finish a change", progress)
    # No lock is held while witnesses are asked, so a slow one holds up no publisher.
    asked, lines = wait(_collect(storage, rules, checks))

    def prepare(state: State) -> Refresh | None:
        named = [
            {"vkey": str(party.key), "url": party.url and _without_password(party.url)}
            for party in rules.witnesses.values()
        ]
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
        checks.warn("The log grew meanwhile, so run `cosign` again.")
    names = [
        n for n, party in rules.witnesses.items() if wait(_line_of(party, now, now.note.lines))
    ]
    record_tally(rules, names, checks)
    checks.learn(Cosigned(now.size, names))
    return Result.of(checks.close())


async def _collect(
    storage: Storage, policy: Policy, checks: Checklist
) -> tuple[Checkpoint, list[SignatureLine]]:
    """The site's checkpoint, and the cosignatures that could be had for it."""

    async def fetch(path: str, limit: int) -> bytes:
        return await (web.get(path, limit) if is_url(path) else storage.fetch(path, limit))

    async def one(name: str, witness: Party) -> SignatureLine | None:
        try:
            return await _ask(log, witness, web)
        except Unproven as trouble:
            checks.warn(f"The witness {quoted(name)} did not cosign: {trouble}.")
        except Contradiction as alarm:
            checks.problem("witnesses", alarm, f"witness {quoted(name)}")
        return None

    site = Site(fetch)
    with undamaged(storage):
        log = await Scanner.open(site, load_settings(storage).key, verify_here)
    if policy.logs and policy.log_keys.isdisjoint(log.view.succession.keys):
        raise CapsulelogError("the policy does not list this site's key as a log")
    web = Web(retries=1)
    try:
        lines = await asyncio.gather(*(one(*named) for named in policy.witnesses.items()))
    finally:
        await web.close()
    return log.view.checkpoint, [line for line in lines if line]


async def _line_of(
    witness: Party, checkpoint: Checkpoint, lines: Iterable[SignatureLine]
) -> SignatureLine | None:
    """The first of the lines that is the witness's valid cosignature on the checkpoint."""
    for line in lines:
        alone = checkpoint._replace(note=Note(checkpoint.note.text, (line,)))
        with suppress(Problem):
            if await cosigned_at(alone, witness.key, verify_here) is not None:
                return line
    return None


async def _ask(log: Scanner, witness: Party, web: Web) -> SignatureLine:
    """Raises `Unproven` with the reason that there is none, or a `Contradiction` on a fork."""
    head, url = log.view.checkpoint, (witness.url or "").rstrip("/")
    if line := await _line_of(witness, head, head.note.lines):
        return line
    if not is_url(url):
        raise Unproven("the policy gives it no web address")
    shown = await _shown(log, witness)
    if shown and (line := await _line_of(witness, head, shown.note.lines)):
        return line

    old = shown.size if shown else 0
    for _ in range(_ROUNDS):
        if old > head.size:
            raise Unproven(
                f"it claims {old:,} entries, more than this site has. Is this an old copy?"
            )
        request = await _request(log, old)
        reply = await web.request("POST", f"{url}/add-checkpoint", MAX_NOTE_BYTES, request)
        text = reply.body.decode(errors="replace")
        if reply.status == 200:
            return await _accept(witness, head, text)
        if reply.status != 409:
            raise Unproven(_explain(reply.status, shown, log.view))
        try:
            old = decimal(text.strip())
        except Problem:
            raise Unproven("it answered 409 with no size, so it may hold another history") from None
    raise Unproven("it kept answering 409, so it may hold another history")


async def _shown(log: Scanner, witness: Party) -> Checkpoint | None:
    """The checkpoint that the witness publishes, if it is one that this log signed."""
    try:
        shown = await fetch_checkpoint(await log.site.copy_at(witness))
    except Problem:
        return None
    await (gatherer := Gatherer(log.site, log.view.checkpoint)).bridge_to(shown, witness)
    try:
        await relate(log.view, shown, gatherer.evidence().bridges, verify_here)
    except Unproven as problem:
        return None if problem.code == "other_log" else shown
    return shown


async def _request(log: Scanner, old: int) -> bytes:
    """Other witnesses' lines are left out: one of ML-DSA-44 is over 3 KB, and servers cap size."""
    note, key = log.view.checkpoint.note, log.view.key
    proof = "".join(
        f"{b64(node)}\n" for node in await (await log.site.tree()).consistency_proof(old)
    )
    own = tuple(SignatureLine(key.name, key.id, value) for value in note.signatures_by(key))
    return f"old {old}\n{proof}\n{Note(note.text, own)}".encode()


async def _accept(witness: Party, head: Checkpoint, answer: str) -> SignatureLine:
    offered = []
    for text in answer.split("\n")[:MAX_SIGNATURES]:
        with suppress(Problem):
            offered.append(parse_signature_line(text))
    if line := await _line_of(witness, head, offered):
        return line
    raise Unproven("its answer held no valid cosignature")


def _explain(status: int, shown: Checkpoint | None, view: View) -> str:
    head, handovers = view.checkpoint, view.succession.handovers
    untold = (
        f". Unless it is a capsulelog mirror, it must be told that the log's key is now {view.key}"
        if status == 403 and handovers and not (shown and shown.size > handovers[-1].position)
        else ""
    )
    # Static hosts refuse a POST with any of these.
    if shown and shown.size < head.size and status in (403, 404, 405, 501):
        behind = counted(shown.size, "entry", "entries")
        return (
            f"it is still at {behind}, and has not caught up with the log's {head.size:,}. A "
            f"mirror cosigns by itself when it next runs{untold}"
        )
    return _REFUSALS.get(status, f"it answered {status}") + untold


def _without_password(url: str) -> str:
    """The policy is the operator's own file, and `log.json` is public."""
    return re.sub("(?<=://)[^/]*@", "", url, count=1)
