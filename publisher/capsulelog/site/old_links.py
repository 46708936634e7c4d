"""The links of entries from before format 3, which name none.

Their capsules' texts give them. When a text goes, they are kept in `withheld/links.json`, so that
the capsule keeps its place in its trail, and a rebuild comes to the same root.
"""

from collections.abc import Iterable
from functools import lru_cache

from capsuleverify.capsule.class1 import check_capsule
from capsuleverify.capsule.links import Link, links_of
from capsuleverify.gather.site import Site
from capsuleverify.kernel.entry import Entry
from capsuleverify.log.entry import Statement
from capsuleverify.log.index import OLD_LINKS_PATH, OldLinks, parse_old_links, serialize_old_links
from capsuleverify.log.records import parse_record, record_at
from capsuleverify.ports import Fetch
from capsuleverify.problems import Contradiction
from capsuleverify.tlog.tiles import WIDTH

from ..storage.base import Fence, Storage
from ..system.loop import wait


class TextLinks:
    """Reads them from the records. Ask in log order, so that each file is fetched once."""

    def __init__(self, fetch: Fetch) -> None:
        self._records = lru_cache(1)(lambda number: wait(Site(fetch).read_records(number)))

    def of(self, position: int, statement: Statement) -> tuple[Link, ...] | None:
        """None if the text is withheld. Raises a `Problem` unless it is the one that was logged."""
        capsule = parse_record(record_at(self._records(position // WIDTH), position)).capsule
        if capsule is None:
            return None
        if check_capsule(capsule).capsule_id != statement.capsule_id:
            other = f"at entry {position:,}, the text is not the capsule that was logged"
            raise Contradiction(other, "other_text")
        return links_of(capsule)


def load_old_links(storage: Storage) -> OldLinks:
    """The site's list. Raises a `Problem` if it is damaged."""
    data = storage.read(OLD_LINKS_PATH)
    return {} if data is None else parse_old_links(data)


def keep_old_links(storage: Storage, more: OldLinks, fence: Fence) -> None:
    """Put these in the site's list, durably."""
    if more:
        storage.replace(
            {OLD_LINKS_PATH: serialize_old_links(load_old_links(storage) | more)}, fence
        )
        storage.flush()


def keep_links_of(storage: Storage, entries: Iterable[Entry], fence: Fence) -> None:
    """Call it for entries whose text is about to go. Links that are listed as lost stay so."""
    old = {
        entry.position: entry.outline.links
        for entry in entries
        if entry.outline and entry.statement.links is None
    }
    if old:
        lost = {position for position, links in load_old_links(storage).items() if links is None}
        keep_old_links(storage, {at: links for at, links in old.items() if at not in lost}, fence)
