"""Recomputing the roots of the index that a log's new entries name, before a mirror takes them."""

from contextlib import suppress

from capsuleverify.gather.site import Site
from capsuleverify.log.entry import IndexRoot, Statement
from capsuleverify.log.index import EMPTY_INDEX, IndexTree, OldLinks
from capsuleverify.ports import Fetch
from capsuleverify.problems import Problem, Unproven
from capsuleverify.scan.index import RootCheck, Roots
from capsuleverify.scan.judging import Scan
from capsuleverify.tlog.tree import Tree

from ..log.state import undamaged
from ..site.index import entries_between, root_under
from ..site.old_links import TextLinks, load_old_links
from ..site.settings import FORMAT, PATH, load_settings
from ..system.loop import wait
from .copy import MirrorFolders


class NewRoots:
    """Use it once every new entry has been verified and staged."""

    def __init__(self, scan: Scan, copy: MirrorFolders, own: Fetch, host: Fetch) -> None:
        """`own` gives the records as the mirror is about to hold them."""
        self._scan, self._copy, self._host = scan, copy, Site(host)
        self._own_texts, self._hosts_texts = TextLinks(own), TextLinks(host)
        self._position = 0
        self._own_list: OldLinks | None = None
        self.to_keep: OldLinks = {}
        """What the roots rest on, and the mirror's own texts do not give."""

    def are_true(self, *, any_new: bool) -> bool:
        """If not, the scan's checks say why. `any_new` says that a new entry is of format 3."""
        view = self._scan.view
        if self._has_checked():
            due = view.checkpoint.size > self._copy.size
        else:
            due = any_new or bool(view.last and view.last.index_root)
        if not due:
            return True
        try:
            self._check()
        except Problem as problem:
            wait(RootCheck(self._scan).stop(self._position, problem))
            return False
        self._scan.checks.ran("index", "each new root follows from the entries")
        return True

    def _has_checked(self) -> bool:
        """An older release copied roots without checking them, and wrote an older format."""
        shown = self._copy.shown
        return shown.read(PATH, 1) is not None and load_settings(shown).format == FORMAT

    def _check(self) -> None:
        tree = wait(self._scan.site.tree())
        if self._has_checked() and (held := root_under(tree, self._copy.size)):
            with suppress(Unproven):  # The mirror's own index is damaged, but its entries serve.
                return self._recompute(tree, held)
        return self._recompute(tree, EMPTY_INDEX)

    def _recompute(self, tree: Tree, start: IndexRoot) -> None:
        roots = Roots(IndexTree(start, self._copy.shown.read), start)
        for position, entry in entries_between(tree, start.size, tree.size):
            self._position = position
            if entry.index_root:
                roots.check(position, entry.index_root)
            if isinstance(entry, Statement) and entry.links is not None:
                roots.add(position, entry.capsule_id, entry.links)
            elif isinstance(entry, Statement):
                self._add_old(roots, position, entry)

    def _add_old(self, roots: Roots, position: int, entry: Statement) -> None:
        """The host's list says which links the log has lost. For others, it is the last resort."""
        if self._own_list is None:
            with undamaged(self._copy.shown):
                self._own_list = load_old_links(self._copy.shown)
        own, hosts = self._own_list, wait(self._host.old_links())
        is_lost = own.get(position, ()) is None or hosts.get(position, ()) is None
        links = held = None if is_lost else self._own_texts.of(position, entry)
        if links is None and not is_lost:
            links = own[position] if position in own else self._hosts_texts.of(position, entry)
        listed: OldLinks = {position: None} if is_lost else hosts
        roots.add_old(position, entry.capsule_id, links, listed)
        if held is None:
            self.to_keep[position] = listed[position] if links is None else links
