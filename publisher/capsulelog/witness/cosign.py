"""Collecting cosignatures for the committed checkpoint, and adding them to the site.

Each comes from the checkpoint that its witness shows, or else through `add-checkpoint`
(c2sp.org/tlog-witness). Whatever a witness says is verified or discarded. The cosignature goes on
the checkpoint if that is still the latest, and into the witness's file (`kept`) in any case.
"""

import asyncio
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from capsuleverify.gather.site import Site, fetch_checkpoint
from capsuleverify.kernel.report import Checklist
from capsuleverify.kernel.view import View, relate
from capsuleverify.kernel.vouchers import record_tally
from capsuleverify.ports import Progress, quiet
from capsuleverify.problems import Contradiction, Problem, Unproven
from capsuleverify.scan.scanner import Scanner
from capsuleverify.text import b64, counted, decimal, quoted
from capsuleverify.tlog.checkpoint import Checkpoint, parse_checkpoint
from capsuleverify.tlog.note import (
    MAX_NOTE_BYTES,
    MAX_SIGNATURES,
    Note,
    SignatureLine,
    VerifierKey,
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
from ..storage.locate import open_storage
from ..system.files import StrPath
from ..system.loop import wait
from .kept import bridges_to, files_to_keep, line_of, read_kept
from .outcome import note_unseen_texts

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
    return Collector(site, policy, push=push, progress=progress).run()


class Collector:
    """Runs `cosign` as often as it is told to, with as few requests as it can."""

    def __init__(
        self,
        site: StrPath,
        policy: Given,
        *,
        push: bool = False,
        progress: Progress = quiet,
        retries: int = 1,
    ) -> None:
        self._site, self._policy, self._push = site, policy, push
        self._progress, self._retries = progress, retries
        self._live: set[Party] = set()
        """Those that cosigned when last asked. Doing so again says all that they could show."""
        self.requests = Counter[str]()
        """How many the last run made of each host, besides retries."""

    def run(self) -> Result:
        """One round. The policy is read afresh."""
        self.requests.clear()
        rules, checks = read_policy(self._policy), Checklist("witnesses")
        if self._push:  # What is committed is what the remote has, so the checkout catches up.
            run_keyless(self._site, lambda state: None, True, "Finish a change", self._progress)
        # No lock is held while witnesses are asked, so a slow one holds up no publisher.
        asked, cosigned = wait(self._collect(rules, checks))
        plan = partial(_plan, rules, cosigned)
        state = run_keyless(self._site, plan, self._push, "Add cosignatures", self._progress)
        now = state.checkpoint
        if now.size != asked.size:
            checks.warn("The log grew meanwhile, so run `cosign` again.")
        names = [
            name
            for name, witness in rules.witnesses.items()
            if wait(line_of(witness.key, now, now.note.lines))
        ]
        record_tally(rules, names, checks)
        note_unseen_texts(state.notices, checks)
        checks.learn(Cosigned(now.size, names))
        return Result.of(checks.close())

    async def _collect(
        self, policy: Policy, checks: Checklist
    ) -> tuple[Checkpoint, dict[VerifierKey, Checkpoint]]:
        """The site's checkpoint, and the latest that each witness was heard to have cosigned."""
        storage, cosigned = open_storage(self._site), dict[VerifierKey, Checkpoint]()

        async def fetch(path: str, limit: int) -> bytes:
            if not is_url(path):
                return await storage.fetch(path, limit)
            self._count(path)
            return await web.get(path, limit)

        async def hear(name: str, witness: Party) -> None:
            head, shown = log.view.checkpoint, None
            try:
                line = await line_of(witness.key, head, head.note.lines)
                if not line and witness not in self._live and (shown := await _shown(log, witness)):
                    cosigned[witness.key] = shown  # If it lags, this still counts for its entries.
                    line = await line_of(witness.key, head, shown.note.lines)
                if not line:
                    self._live.discard(witness)
                    line = await self._ask(log, witness, shown, web)
                    self._live.add(witness)
                cosigned[witness.key] = head.signed_also(line)
            except Unproven as trouble:
                checks.warn(f"The witness {quoted(name)} did not cosign: {trouble}.")
            except Contradiction as alarm:
                checks.problem("witnesses", alarm, f"witness {quoted(name)}")

        with undamaged(storage):
            log = await Scanner.open(Site(fetch), load_settings(storage).key, verify_here)
        if policy.logs and policy.log_keys.isdisjoint(log.view.succession.keys):
            raise CapsulelogError("the policy does not list this site's key as a log")
        web = Web(self._retries)
        try:
            await asyncio.gather(*(hear(*named) for named in policy.witnesses.items()))
        finally:
            await web.close()
        return log.view.checkpoint, cosigned

    async def _ask(
        self, log: Scanner, witness: Party, shown: Checkpoint | None, web: Web
    ) -> SignatureLine:
        """Through `add-checkpoint`. Raises `Unproven` with the reason that there is no line."""
        head, url = log.view.checkpoint, (witness.url or "").rstrip("/")
        if not is_url(url):
            raise Unproven("the policy gives it no web address")
        known = shown, await read_kept(witness.key, log.site, log.view)
        old = max((one.size for one in known if one), default=0)
        for _ in range(_ROUNDS):
            if old > head.size:
                raise Unproven(
                    f"it claims {old:,} entries, more than this site has. Is this an old copy?"
                )
            request = await _request(log, old)
            self._count(url)
            reply = await web.request("POST", f"{url}/add-checkpoint", MAX_NOTE_BYTES, request)
            text = reply.body.decode(errors="replace")
            if reply.status == 200:
                return await _accept(witness, head, text)
            if reply.status != 409:
                raise Unproven(_explain(reply.status, shown, log.view))
            try:
                old = decimal(text.strip())
            except Problem:
                no_size = "it answered 409 with no size, so it may hold another history"
                raise Unproven(no_size) from None
        raise Unproven("it kept answering 409, so it may hold another history")

    def _count(self, url: str) -> None:
        self.requests[_without_password(url).split("/")[2]] += 1


def _plan(policy: Policy, cosigned: dict[VerifierKey, Checkpoint], state: State) -> Refresh | None:
    """Keep what the witnesses cosigned, even if the log has grown since they were asked."""
    now = state.checkpoint
    named = [
        {"vkey": str(party.key), "url": party.url and _without_password(party.url)}
        for party in policy.witnesses.values()
    ]
    settings = replace(state.settings, witnesses=named)
    lines = [
        wait(line_of(key, now, cosigned[key].note.lines))
        for key, _ in policy.witnesses.values()
        if key in cosigned
    ]
    new = [line for line in lines if line and line not in now.note.lines]
    kept = wait(files_to_keep(cosigned, state.site, state.notices))
    if not (new or kept) and settings == state.settings:
        return None
    with about("the checkpoint has no room for so many cosignatures"):
        parse_checkpoint(str(now.signed_also(*new)).encode())
    rebuild = not is_current(state.storage, state.tree)
    job = refresh_job(settings, rebuild=rebuild, cosignatures=[str(line)[:-1] for line in new])
    return replace(job, witnessed=kept)


async def _shown(log: Scanner, witness: Party) -> Checkpoint | None:
    """The checkpoint that the witness publishes, if this log signed it. Raises a `Fork`."""
    try:
        shown = await fetch_checkpoint(await log.site.copy_at(witness))
    except Problem:
        return None
    try:
        await relate(log.view, shown, await bridges_to(shown, log.site, witness), verify_here)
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
    if line := await line_of(witness.key, head, offered):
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
