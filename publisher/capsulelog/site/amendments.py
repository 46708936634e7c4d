"""`producers/`: the amendments to a whole list of producers, for a reader to take in one fetch."""

import json

from capsuleverify.gather.live import Gatherer
from capsuleverify.gather.site import Site
from capsuleverify.kernel.evidence import need
from capsuleverify.kernel.view import amendments_to
from capsuleverify.log.entry import Heads
from capsuleverify.log.notice import amendments_path, latest_amendment, parse_notice
from capsuleverify.text import b64


async def amendments_in_force(site: Site, heads: Heads) -> list[bytes]:
    """The entries that amend the whole list in these heads, oldest first. Raises a `Problem`."""
    if (position := latest_amendment(heads)) is None:
        return []
    await (gatherer := Gatherer(site, await site.checkpoint())).producers(heads)
    latest = parse_notice(need(gatherer.entries[position], "the amendment").data)
    assert latest, "a log's own heads have been checked"
    return [notice.data for notice in reversed(amendments_to(latest, gatherer.evidence()))]


async def amendments_file(site: Site, heads: Heads) -> dict[str, bytes]:
    """The file that offers them, by its path."""
    entries = list(map(b64, await amendments_in_force(site, heads)))
    return {amendments_path(heads): json.dumps(entries, indent=0).encode() + b"\n"}
