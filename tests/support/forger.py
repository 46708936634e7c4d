"""Someone who has a log key, but not our publisher's scruples."""

import json
from contextlib import suppress

import capsulelog
from capsulelog.log.state import Edge, load_state
from capsulelog.site.index import Indexer, write_index
from capsulelog.storage.base import unfenced
from capsulelog.storage.directory import Directory
from capsulelog.system.loop import wait
from capsuleverify.capsule.links import links_of
from capsuleverify.log.entry import make_statement
from capsuleverify.log.notice import make_notice
from capsuleverify.log.records import record_line, records_path, serialize_records
from capsuleverify.problems import Problem
from capsuleverify.scitt.receipt import Inclusion, make_receipt
from capsuleverify.tlog.checkpoint import make_checkpoint
from capsuleverify.tlog.merkle import leaf_hash
from capsuleverify.tlog.tiles import WIDTH
from capsuleverify.tlog.tree import Tree
from support.logs import PRODUCER, bare, envelope


class Forger:
    """Appends whatever it is told to a site."""

    def __init__(self, log):
        self.log, self.key, self.storage = log, log.signer, Directory(log.site)
        state = load_state(self.storage)
        self.author, self.succession = state.author(self.key), state.notices.succession
        self.edge, self.number = Edge(state.tree), state.tree.size // WIDTH
        self.lines = (
            list(wait(state.site.records.get(self.number))) if state.tree.size % WIDTH else []
        )

    def append(self, *entries, line=b"null"):
        """They must fit in the last bundle. The index follows them, unless a root is false."""
        full = self.edge.extend(list(entries))
        self.lines += [line] * len(entries)
        plain = make_checkpoint(self.edge.size, self.root, self.key.vkey, self.key.sign)
        checkpoint = str(self.succession.signed(plain, self.key.sign)).encode()
        files = {"checkpoint": checkpoint, records_path(self.number): serialize_records(self.lines)}
        self.storage.replace(files | full | self.edge.partial())
        with suppress(Problem):
            write_index(self.storage, self.tree, 0, unfenced, upgraded=False)

    @property
    def root(self):
        return self.edge.frontier().root()

    @property
    def tree(self):
        return Tree(self.storage.fetch, self.edge.size, self.root)

    def _author(self, changes):
        """It names the true root of the index, unless it is told another, or None."""
        if "index_root" not in changes:
            indexer = Indexer(self.storage)
            with suppress(Problem):
                indexer.read(self.tree)
            changes = changes | {"index_root": indexer.roots.root_for(self.edge.size)}
        return self.author._replace(**changes)

    def notice(self, body, **changes):
        self.append(make_notice(body, self.edge.size, self.root, self._author(changes)))

    def capsule(self, one, by=PRODUCER, receipt_key=None, links=links_of, **changes):
        """`links` gives those that the entry names for a capsule, or None as before format 3."""
        author, envelopes, position = self._author(changes), [envelope(one, by)], self.edge.size
        entry = make_statement(one["capsule_id"], envelopes, links(one), author)
        frontier = self.edge.frontier()
        inclusion = Inclusion(position + 1, position, frontier.append(leaf_hash(entry)))
        signer = (
            (receipt_key.public, receipt_key.sign) if receipt_key else (author.key, author.sign)
        )
        receipt = make_receipt(one["capsule_id"], inclusion, frontier.root(), *author[:2], *signer)
        text = None if author.private else json.dumps(bare(one)).encode()
        self.append(entry, line=record_line(text, envelopes, receipt))
        return position


def write_format_2(log, *capsules):
    """Append to a log that has had no entry of format 3, as release 0.1.0 would."""
    forger, settings = Forger(log), json.loads((log.site / "log.json").read_text())
    (log.site / "log.json").write_text(json.dumps(settings | {"format": 2}))
    for one in capsules:
        forger.capsule(one, links=lambda _: None, index_root=None)
    capsulelog.rebuild(log.site)
