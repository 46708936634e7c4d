"""Collecting cosignatures for the committed checkpoint (c2sp.org/tlog-witness)."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from capsuleverify.checkpoint import Checkpoint, check_signed
from capsuleverify.cosignature import cosigned_at, origin_hash
from capsuleverify.history import Fork, build_bridge, check_one_history
from capsuleverify.note import MAX_NOTE_BYTES, Note, SignatureLine, parse_signature_line
from capsuleverify.policy import Party, Policy
from capsuleverify.ports import Progress, quiet
from capsuleverify.problems import Contradiction, Problem, Unproven
from capsuleverify.report import Report
from capsuleverify.site import fetch_checkpoint
from capsuleverify.text import b64, counted, decimal, quoted

from ..derived.deriver import is_current
from ..errors import CapsulelogError
from ..files import StrPath
from ..loop import wait
from ..reading.remote import is_url, read_policy
from ..reading.web import Web
from ..result import Result
from ..settings import load_settings
from ..signatures import verify_here
from ..storage.opening import change, open_storage
from ..writing.journal import Job
from ..writing.refresh import job_for
from ..writing.state import State, load_state
from ..writing.upkeep import run_keyless

_REFUSALS = {
    400: "it found the request malformed",
    403: "it does not accept this log's key",
    404: "it does not know this log",
}
_ROUNDS = 4


def cosign(
    site: StrPath, policy: StrPath, *, push: bool = False, progress: Progress = quiet
) -> Result:
    """Add the policy's witnesses to the checkpoint. `incomplete` means too few for the quorum."""
    rules = read_policy(policy)
    if load_settings(open_storage(site)).key not in rules.log_keys and rules.logs:
        raise CapsulelogError(f"{policy} does not list this site's key as a log")
    # No lock is held while witnesses are asked, so a slow one holds up no publisher.
    asked, _ = change(site, load_state, push=push, message="")
    asked, report = load_state(open_storage(site)) if push else asked, Report("witnesses")
    lines = wait(_collect(asked, rules, report))

    def prepare(state: State) -> Job | None:
        named = [{"vkey": str(party.key), "url": party.url} for party in rules.witnesses.values()]
        settings = replace(state.settings, witnesses=named)
        same = state.checkpoint.note.text == asked.checkpoint.note.text
        new = [str(line)[:-1] for line in lines if same and line not in state.checkpoint.note.lines]
        if not new and settings == state.settings:
            return None
        return job_for(
            settings, rebuild=not is_current(state.storage, state.tree), cosignatures=new
        )

    checkpoint = run_keyless(site, prepare, push, "Add cosignatures", progress).checkpoint
    if checkpoint.size != asked.checkpoint.size:
        report.warn("The log grew meanwhile, so run `cosign` again.")
    names = [name for name, party in rules.witnesses.items() if wait(_line_of(party, checkpoint))]
    tally = f"{len(names)} of {counted(len(rules.witnesses), 'witness', 'witnesses')} cosigned"
    report.ran("witnesses", tally)
    if not rules.is_met(names):
        report.problem("witnesses", Unproven(f"not yet witnessed: {tally}, too few for the policy"))
    report.facts |= {"size": checkpoint.size, "cosigners": names}
    return Result.of(report)


async def _line_of(witness: Party, checkpoint: Checkpoint) -> SignatureLine | None:
    """The witness's valid cosignature among a checkpoint's lines. The rest are discarded."""
    for line in checkpoint.note.lines:
        alone = checkpoint._replace(note=Note(checkpoint.note.text, (line,)))
        with suppress(Problem):
            if await cosigned_at(alone, witness.key, verify_here):
                return line
    return None


async def _collect(state: State, policy: Policy, report: Report) -> list[SignatureLine]:
    web = Web(retries=1)

    async def one(name: str, witness: Party) -> SignatureLine | None:
        try:
            return (
                await _line_of(witness, state.checkpoint)
                or await _Asking(state, witness, web).run()
            )
        except Unproven as trouble:
            report.warn(f"The witness {quoted(name)} did not cosign: {trouble}.")
        except Contradiction as alarm:
            report.problem("witnesses", alarm, f"witness {quoted(name)}")
        return None

    try:
        return list(
            filter(None, await asyncio.gather(*(one(*w) for w in policy.witnesses.items())))
        )
    finally:
        await web.close()


class _Asking:
    def __init__(self, state: State, witness: Party, web: Web) -> None:
        self._state, self._witness, self._web = state, witness, web
        self._head, self._url = state.checkpoint, (witness.url or "").rstrip("/")

    async def run(self) -> SignatureLine:
        if not is_url(self._url):
            raise Unproven("the policy gives it no web address")
        shown = await self._shown()
        current = shown and shown.note.text == self._head.note.text
        if shown and current and (line := await _line_of(self._witness, shown)):
            return line
        old = shown.size if shown else 0
        for _ in range(_ROUNDS):
            if old > self._head.size:
                raise Unproven(
                    f"it claims {old:,} entries, more than this site has. Is this an old copy?"
                )
            reply = await self._web.request(
                "POST", f"{self._url}/add-checkpoint", MAX_NOTE_BYTES, await self._request(old)
            )
            if reply.status == 200:
                return await self._accept(reply.body)
            if reply.status != 409:
                raise Unproven(self._explain(reply.status, shown))
            try:
                old = decimal(reply.body.decode(errors="replace").strip())
            except Problem:
                raise Unproven(
                    "it answered 409 with no size, so it may hold another history"
                ) from None
        raise Unproven("it kept answering 409, so it may hold another history")

    async def _shown(self) -> Checkpoint | None:
        """The checkpoint that the witness publishes, if it is one that this log signed."""
        base = f"{self._url}/{origin_hash(self._head.origin)}"
        try:
            shown = await fetch_checkpoint(
                lambda path, limit: self._web.get(f"{base}/{path}", limit)
            )
            await check_signed(shown, self._state.settings.key, verify_here)
            if shown.size <= self._head.size:
                check_one_history(
                    shown, self._head, await build_bridge(self._state.tree, shown.size)
                )
        except Fork:
            raise
        except Problem:
            return None
        return shown

    async def _request(self, old: int) -> bytes:
        proof = "".join(f"{b64(node)}\n" for node in await self._state.tree.consistency_proof(old))
        key = self._state.settings.key
        own = [
            line for line in self._head.note.lines if (line.name, line.key_id) == (key.name, key.id)
        ]
        return f"old {old}\n{proof}\n{Note(self._head.note.text, tuple(own))}".encode()

    async def _accept(self, body: bytes) -> SignatureLine:
        offered = []
        for text in body.decode(errors="replace").split("\n")[:100]:
            with suppress(Problem):
                offered.append(parse_signature_line(text))
        note = Note(self._head.note.text, tuple(offered))
        if line := await _line_of(self._witness, self._head._replace(note=note)):
            return line
        raise Unproven("its answer held no valid cosignature")

    @staticmethod
    def _explain(status: int, shown: Checkpoint | None) -> str:
        if status == 422:
            return "it rejected the consistency proof, so it may hold another history"
        if shown:
            return f"its mirror is still at {counted(shown.size, 'entry', 'entries')}"
        return _REFUSALS.get(status, f"it answered {status}")
