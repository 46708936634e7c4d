"""What the world has seen of a log: the checkpoints at addresses that the operator names."""

from uuid import uuid4

from capsuleverify.problems import Malformed, Problem, Unproven
from capsuleverify.tlog.checkpoint import Checkpoint, check_signed, parse_checkpoint
from capsuleverify.tlog.note import MAX_NOTE_BYTES, VerifierKey

from ..errors import CapsulelogError, Refused
from ..files import StrPath
from ..loop import wait
from ..signatures import verify_here
from ..storage.locate import open_storage
from .guard import Sighting
from .jobs import Head

_RESTORE = "Restore the latest copy of the site, from git, from that address or from a mirror"
_IF_NEW = (
    "If the log has never been deployed there, say so this once with --first-deployment (in the "
    "workflow: Run workflow, and tick First deployment)"
)


def sight(log: StrPath, key: VerifierKey, *, first_deployment: bool) -> Sighting | None:
    """The root that `log` shows. Only on a first deployment may it plainly show none."""
    try:
        checkpoint = wait(_read_checkpoint(str(log)))
    except Problem as problem:
        raise Refused(
            f"nothing was signed, since the site cannot be compared with {log}: {problem}. Run "
            "this again when that address is back"
        ) from None
    if not (checkpoint and checkpoint.note.signatures_by(key)):
        if first_deployment:
            return None
        found = "the checkpoint of another key" if checkpoint else "no checkpoint"
        raise Refused(f"nothing was signed, since {log} has {found}. Check the address. {_IF_NEW}")
    try:
        wait(check_signed(checkpoint, key, verify_here))
    except Problem as problem:
        raise Refused(f"nothing was signed, since at {log} {problem}") from None
    return Sighting(Head(checkpoint.size, checkpoint.root), f"at {log}", _RESTORE)


async def _read_checkpoint(log: str) -> Checkpoint | None:
    """None if the answer is that there is no such file. Any other failure is `Unproven`."""
    if log.startswith(("http://", "https://")):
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
    from ..reading.web import Web

    web = Web()
    try:
        # The query gets past caches, which would hide the newest root for minutes.
        reply = await web.request("GET", f"{base}/checkpoint?{uuid4().hex}", MAX_NOTE_BYTES)
    finally:
        await web.close()
    if reply.status not in (200, 404):
        raise Unproven(f"the host answered {reply.status}")
    return reply.body if reply.status == 200 else None
