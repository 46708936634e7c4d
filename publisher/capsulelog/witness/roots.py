"""Recomputing the roots of the index that a log's new entries name, before a mirror takes them."""

from contextlib import suppress

from capsuleverify.capsule.links import Link
from capsuleverify.gather.site import Site
from capsuleverify.log.entry import IndexRoot, Statement
from capsuleverify.log.index import EMPTY_INDEX, IndexTree, OldLinks
from capsuleverify.ports import Fetch
from capsuleverify.problems import Problem, Unproven
from capsuleverify.scan.index import RootCheck, Roots
from capsuleverify.scan.scanner import Scan

from ..log.state import undamaged
from ..site.index import entries_between, root_under
from ..site.old_links import TextLinks, load_old_links
from ..system.loop import wait
from .copy import MirrorFolders


class NewRoots:
    """Use it once every new entry has been verified and staged."""

    def __init__(self, scan: Scan, copy: MirrorFolders, own: Fetch, host: Fetch) -> None:
        """`own` gives the records as the mirror is about to hold them."""
        self._scan, self._copy, self._host = scan, copy, Site(host)
        self._own_texts, self._hosts_texts = TextLinks(own), TextLinks(host)
        self._tree = wait(scan.site.tree())
        self.held = root_under(self._tree, copy.size)
        """The last root that the mirror has checked."""
        self._position = 0
        self._kept: OldLinks | None = None
        self.to_keep: OldLinks = {}
        """What the roots rest on, and the mirror's own texts do not give."""

    def are_true(self) -> bool:
        """If not, the scan's checks say why."""
        try:
            self._check()
        except Problem as problem:
            wait(RootCheck(self._scan).stop(self._position, problem))
            return False
        self._scan.checks.ran("index", "each new root follows from the entries")
        return True

    def _check(self) -> None:
        if self.held:
            with suppress(Unproven):  # The mirror's own index is damaged, but its entries serve.
                return self._recompute(self.held)
        return self._recompute(EMPTY_INDEX)

    def _recompute(self, start: IndexRoot) -> None:
        roots = Roots(IndexTree(start, self._copy.shown.read), start)
        for position, entry in entries_between(self._tree, start.size, self._tree.size):
            self._position = position
            if entry.index_root:
                roots.check(position, entry.index_root)
            if isinstance(entry, Statement) and entry.links is not None:
                roots.add(position, entry.capsule_id, entry.links)
            elif isinstance(entry, Statement):
                self._add_old(roots, position, entry)

    def _add_old(self, roots: Roots, position: int, entry: Statement) -> None:
        """The log may have lost links that the mirror has, and has texts that the mirror lacks."""
        listed = self._listed()
        own: tuple[Link, ...] | None = self._own_texts.of(position, entry)
        in_text = own
        if own is None and position not in listed:
            in_text = self._hosts_texts.of(position, entry)
        roots.add_old(position, entry.capsule_id, in_text, listed)
        if own is None or listed.get(position, ()) is None:
            self.to_keep[position] = listed.get(position, in_text)

    def _listed(self) -> OldLinks:
        if self._kept is None:
            with undamaged(self._copy.shown):
                own = load_old_links(self._copy.shown)
            # Once a root has vouched for the mirror's list, the host's only fills its gaps.
            hosts = wait(self._host.old_links())
            self._kept = hosts | own if self.held else own | hosts
        return self._kept
