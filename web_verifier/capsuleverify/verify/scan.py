"""Checking one whole bundle of a log: its tiles, entries and records."""

from typing import NamedTuple

from ..log.entry import Entry, examine, settle
from ..log.site import Site
from ..log.statement import parse_statement
from ..ports import Verify
from ..problems import Contradiction, Malformed, Problem
from ..tlog.merkle import Frontier, leaf_hash
from ..tlog.note import VerifierKey
from ..tlog.tiles import WIDTH
from .logged import receipt_size


class Bundle(NamedTuple):
    number: int
    raw: list[bytes]
    """Every entry, authenticated by the checkpoint."""
    entries: list[Entry]
    """Those that register a capsule."""
    malformed: list[tuple[int, Malformed]]
    """Those that say they do, and do not."""

    @property
    def not_understood(self) -> int:
        return len(self.raw) - len(self.entries) - len(self.malformed)


async def examine_bundle(site: Site, number: int, key: VerifierKey) -> Bundle:
    """All but the signatures. Raises a `Problem` if the entries themselves cannot be had."""
    tree, start = await site.tree(), number * WIDTH
    bundle = Bundle(number, await tree.bundle(number), [], [])
    frontier = Frontier(start, await tree.peaks(0, start))
    for position, data in enumerate(bundle.raw, start):
        path = frontier.append(leaf_hash(data))
        try:
            statement = parse_statement(data)
        except Malformed as error:
            bundle.malformed.append((position, error))
            continue
        if statement is None:
            continue
        try:
            value = await site.record(position)
        except Problem as problem:
            value = problem
        entry = examine(position, data, statement, value, key)
        bundle.entries.append(entry)

        # Our receipts are for the tree that ends with their entry, and then the true path gives
        # the true root. Any other receipt's root is looked up in the tiles.
        if entry.receipt and entry.receipt.inclusion != (position + 1, position, path):
            try:
                if await tree.root_at(receipt_size(entry, tree.size)) != entry.receipt.root:
                    raise Contradiction("the receipt's root is not in the log's history")
            except Problem as problem:
                entry.problems.append(("receipt", problem))
    return bundle


async def check_bundle(site: Site, number: int, key: VerifierKey, verify: Verify) -> Bundle:
    bundle = await examine_bundle(site, number, key)
    await settle(bundle.entries, verify)
    return bundle
