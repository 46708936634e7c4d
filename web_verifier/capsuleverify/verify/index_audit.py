"""Whether the index tells the truth about every capsule that an audit has seen.

A missing line hides a capsule or a child. So do false lines, since a look-up follows only so many.
"""

import re
from itertools import groupby

from ..capsule.links import OLD_SPELLINGS
from ..concurrency import ahead
from ..log.index import Index, Line, parse_line, shard_path
from ..log.roster import Roster
from ..ports import Fetch
from ..problems import Contradiction, Unproven
from .report import Report

_OLD_SPELLING = re.compile("|".join(OLD_SPELLINGS))


async def check_index(fetch: Fetch, roster: Roster, report: Report, known: int) -> None:
    """`known` is how many entries were all read, so that a line about one can be called false."""
    index = Index(fetch, cached=16)

    async def seek(prefix: str, ids: list[str], true: set[str], unseen: set[str]) -> None:
        """Follow the shards as a look-up of each of `ids` would, crossing lines off `unseen`."""
        with report.checking("index"):
            shard, wanted = await index.shard(prefix), set(ids)
            text = _OLD_SPELLING.sub("child", shard.text)
            listed = {line for line in text.splitlines(keepends=True) if line[:64] in wanted}
            unseen -= listed
            for line in sorted(map(parse_line, listed - true)):
                if line.entry < known and not (line.relation and line.entry in roster.unplaced):
                    raise Contradiction(f"the index points falsely from {_spelt(line)}")
            if shard.full:
                for deeper, group in groupby(ids, lambda one: one[: len(prefix) + 1]):
                    await seek(deeper, list(group), true, unseen)
            elif hidden := [line for line in unseen if line.startswith(prefix)]:
                if not shard.present:
                    raise Unproven(f"{shard_path(prefix)} is missing")
                line = min(map(parse_line, hidden), key=lambda line: line.entry)
                hides = f"the index hides {'a child of' if line.relation else 'the capsule'}"
                # Shards only grow, so one that stops short of the line was true yesterday.
                if all(
                    parse_line(last).entry < line.entry for last in shard.text.splitlines()[-1:]
                ):
                    raise Unproven(
                        f"{hides} {_spelt(line)}, but {shard_path(prefix)} may only be older than "
                        "the checkpoint; try again in a few minutes"
                    )
                raise Contradiction(f"{hides} {_spelt(line)}")

    seeks = (
        seek(prefix[0], sorted({line[:64] for line in true}), true, true.copy())
        for prefix, true in roster.lines()
    )
    async for _ in ahead(seeks, 6):
        pass


def _spelt(line: Line) -> str:
    return f"{line.capsule_id} at entry {line.entry:,}"
