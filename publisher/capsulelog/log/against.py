"""What the world has seen of a log: the checkpoints at its live addresses and its witnesses'."""

import asyncio
from uuid import uuid4

from capsuleverify.log.succession import signers_among
from capsuleverify.problems import Malformed, Unproven
from capsuleverify.text import visible
from capsuleverify.tlog.checkpoint import Checkpoint, origin_hash, parse_checkpoint
from capsuleverify.tlog.note import MAX_NOTE_BYTES

from ..errors import CapsulelogError, Outage, Refused
from ..loop import wait
from ..settings import Settings
from ..storage.locate import open_storage
from .guard import Guard, Sighting

_WEB = ("http://", "https://")
_WITNESS_SECONDS = 5
_MAX_WITNESSES = 32
_RESTORE = "Restore the latest copy of the site, from git, from that address or from a mirror"
_IF_NEW = (
    "If the log has never been deployed there, say so this once with --first-deployment (in the "
    "workflow: Run workflow, and tick First deployment)"
)


def compare(guard: Guard, log: str, *, first_deployment: bool) -> bool:
    """Hold the site to the root that `log` shows. False for none, on a first deployment only."""
    try:
        checkpoint = wait(_read_checkpoint(log))
    except Unproven as problem:
        raise Outage(
            f"nothing was signed, since the site cannot be compared with {log}: {problem}. Run "
            "this again when that address is back"
        ) from None
    if checkpoint and (head := guard.head_of(checkpoint)):
        guard.sight(Sighting(head, f"at {log}", _RESTORE))
        return True
    if checkpoint and signers_among(checkpoint, guard.keys.known):
        raise Refused(f"nothing was signed, since the checkpoint at {log} has a bad signature")
    if not first_deployment:
        kind, found = (Refused, "another key's") if checkpoint else (Outage, "no")
        raise kind(f"nothing was signed, since {log} has {found} checkpoint. {_IF_NEW}")
    return False


def consult_witnesses(guard: Guard, settings: Settings) -> None:
    """Hold the site to what its witnesses show. One that is down costs a warning, and no more."""

    async def read(url: str) -> Checkpoint | None:
        try:
            async with asyncio.timeout(_WITNESS_SECONDS):
                return await _read_checkpoint(f"{url}/{origin_hash(settings.key.name)}")
        except (Unproven, TimeoutError):
            guard.warn(f"the site was not compared with the witness at {visible(url)}")
            return None

    async def read_all() -> list[Checkpoint | None]:
        return await asyncio.gather(*map(read, urls))

    named = (str(witness.get("url")).rstrip("/") for witness in settings.witnesses)
    urls = [url for url in named if url.startswith(_WEB)][:_MAX_WITNESSES]
    for url, checkpoint in zip(urls, wait(read_all()), strict=True):
        if checkpoint:
            guard.hear(checkpoint, f"at the witness {visible(url)}", _RESTORE)


async def _read_checkpoint(log: str) -> Checkpoint | None:
    """None if the answer is that there is no such file. Any other failure is `Unproven`."""
    if log.startswith(_WEB):
        data = await _download(log.partition("#")[0].removesuffix("/index.html").rstrip("/"))
    else:
        try:
            data = open_storage(log).read("checkpoint", MAX_NOTE_BYTES + 1)
        except (OSError, CapsulelogError) as error:
            raise Unproven(str(error)) from None
    try:
        return None if data is None else parse_checkpoint(data)
    except Malformed as error:
        raise Unproven(f"its answer is not a checkpoint ({error})") from None


async def _download(base: str) -> bytes | None:
    from ..reader.web import Web

    web = Web()
    try:
        # The query gets past caches, which would hide the newest root for minutes.
        reply = await web.request("GET", f"{base}/checkpoint?{uuid4().hex}", MAX_NOTE_BYTES)
    finally:
        await web.close()
    if reply.status not in (200, 404):
        raise Unproven(f"the host answered {reply.status}")
    return reply.body if reply.status == 200 else None
