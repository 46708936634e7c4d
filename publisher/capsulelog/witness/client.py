"""Getting one witness's cosignature: from the checkpoint that it shows, or else through
`add-checkpoint` (c2sp.org/tlog-witness). Whatever it says is verified or discarded.
"""

from collections.abc import Iterable
from contextlib import suppress

from capsuleverify.problems import Problem, Unproven
from capsuleverify.text import b64, counted, decimal
from capsuleverify.tlog.checkpoint import Checkpoint
from capsuleverify.tlog.cosignature import cosigned_at
from capsuleverify.tlog.note import (
    MAX_NOTE_BYTES,
    MAX_SIGNATURES,
    Note,
    SignatureLine,
    parse_signature_line,
)
from capsuleverify.tlog.policy import Party
from capsuleverify.verify.view import View

from ..keys.signatures import verify_here
from ..reader.remote import is_url
from ..reader.web import Web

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


async def line_of(
    witness: Party, checkpoint: Checkpoint, lines: Iterable[SignatureLine]
) -> SignatureLine | None:
    """The first of the lines that is the witness's valid cosignature on the checkpoint."""
    for line in lines:
        alone = checkpoint._replace(note=Note(checkpoint.note.text, (line,)))
        with suppress(Problem):
            if await cosigned_at(alone, witness.key, verify_here) is not None:
                return line
    return None


async def ask(view: View, witness: Party, web: Web) -> SignatureLine:
    """Raises `Unproven` with the reason that there is none, or a `Contradiction` on a fork."""
    head, url = view.checkpoint, (witness.url or "").rstrip("/")
    if line := await line_of(witness, head, head.note.lines):
        return line
    if not is_url(url):
        raise Unproven("the policy gives it no web address")
    shown = await _shown(view, witness)
    if shown and (line := await line_of(witness, head, shown.note.lines)):
        return line

    old = shown.size if shown else 0
    for _ in range(_ROUNDS):
        if old > head.size:
            raise Unproven(
                f"it claims {old:,} entries, more than this site has. Is this an old copy?"
            )
        request = await _request(view, old)
        reply = await web.request("POST", f"{url}/add-checkpoint", MAX_NOTE_BYTES, request)
        text = reply.body.decode(errors="replace")
        if reply.status == 200:
            return await _accept(witness, head, text)
        if reply.status != 409:
            raise Unproven(_explain(reply.status, shown, view))
        try:
            old = decimal(text.strip())
        except Problem:
            raise Unproven("it answered 409 with no size, so it may hold another history") from None
    raise Unproven("it kept answering 409, so it may hold another history")


async def _shown(view: View, witness: Party) -> Checkpoint | None:
    """The checkpoint that the witness publishes, if it is one that this log signed."""
    try:
        [shown] = await view.source.witnessed(witness)
        await view.recognise(shown)
    except Problem:
        return None
    with suppress(Unproven):
        await view.relate(shown, witness)
    return shown


async def _request(view: View, old: int) -> bytes:
    """Other witnesses' lines are left out: one of ML-DSA-44 is over 3 KB, and servers cap size."""
    note, key = view.checkpoint.note, view.key
    proof = "".join(f"{b64(node)}\n" for node in await view.source.consistency_proof(old))
    own = tuple(SignatureLine(key.name, key.id, value) for value in note.signatures_by(key))
    return f"old {old}\n{proof}\n{Note(note.text, own)}".encode()


async def _accept(witness: Party, head: Checkpoint, answer: str) -> SignatureLine:
    offered = []
    for text in answer.split("\n")[:MAX_SIGNATURES]:
        with suppress(Problem):
            offered.append(parse_signature_line(text))
    if line := await line_of(witness, head, offered):
        return line
    raise Unproven("its answer held no valid cosignature")


def _explain(status: int, shown: Checkpoint | None, view: View) -> str:
    head, handovers = view.checkpoint, view.notices.succession.handovers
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
