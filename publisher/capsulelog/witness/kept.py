"""The last checkpoint that each witness cosigned, as a site or a mirror keeps it.

An append replaces the log's checkpoint, and its cosignatures with it, and most live witnesses serve
none of their own. With this file, an entry that was once witnessed stays witnessed.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from capsuleverify.gather.live import Gatherer
from capsuleverify.gather.site import Site, fetch_checkpoint
from capsuleverify.kernel.trust import Bridges
from capsuleverify.kernel.view import View, relate
from capsuleverify.problems import Problem
from capsuleverify.tlog.checkpoint import Checkpoint
from capsuleverify.tlog.cosignature import cosigned_at, witnessed_path
from capsuleverify.tlog.note import Note, SignatureLine, VerifierKey
from capsuleverify.tlog.policy import Party

from ..keys.signatures import verify_here


async def bridges_to(other: Checkpoint, site: Site, witness: Party | None = None) -> Bridges:
    """What joins another checkpoint to the site's."""
    gatherer = Gatherer(site, await site.checkpoint())
    await gatherer.bridge_to(other, witness)
    return gatherer.evidence().bridges


async def line_of(
    witness: VerifierKey, checkpoint: Checkpoint, lines: Iterable[SignatureLine]
) -> SignatureLine | None:
    """The first of the lines that is the witness's valid cosignature on the checkpoint."""
    for line in lines:
        alone = checkpoint._replace(note=Note(checkpoint.note.text, (line,)))
        with suppress(Problem):
            if await cosigned_at(alone, witness, verify_here) is not None:
                return line
    return None


async def read_kept(witness: VerifierKey, site: Site, view: View) -> Checkpoint | None:
    """What the site keeps for this witness, unless it would not count."""
    with suppress(Problem):
        kept = await fetch_checkpoint(site.fetch, witnessed_path(witness))
        return await _verified(kept, witness, site, view)
    return None


async def files_to_keep(
    offered: Mapping[VerifierKey, Checkpoint], site: Site, view: View
) -> dict[str, str]:
    """By path, those that hold for this site, and cover more than what it keeps already."""
    files = {}
    for witness, theirs in offered.items():
        kept = await read_kept(witness, site, view)
        if kept is None or kept.size < theirs.size:
            with suppress(Problem):
                if new := await _verified(theirs, witness, site, view):
                    files[witnessed_path(witness)] = str(new)
    return files


async def _verified(
    theirs: Checkpoint, witness: VerifierKey, site: Site, view: View
) -> Checkpoint | None:
    """With the lines of the log and of this witness alone, if the site's tree extends it."""
    line = await line_of(witness, theirs, theirs.note.lines)
    if line is None or theirs.size > view.checkpoint.size:
        return None
    signed = await relate(view, theirs, await bridges_to(theirs, site), verify_here)
    return signed.bare().signed_also(line)
