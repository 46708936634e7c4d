"""Someone who has a log key, but not our publisher's scruples."""

import json

from capsulelog.log.state import Edge, load_state
from capsulelog.storage.directory import Directory
from capsulelog.system.loop import wait
from capsuleverify.log.entry import make_statement
from capsuleverify.log.notice import make_notice
from capsuleverify.log.records import record_line, records_path, serialize_records
from capsuleverify.scitt.receipt import Inclusion, make_receipt
from capsuleverify.tlog.checkpoint import make_checkpoint
from capsuleverify.tlog.merkle import leaf_hash
from capsuleverify.tlog.tiles import WIDTH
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
        """They must fit in the last bundle."""
        full = self.edge.extend(list(entries))
        self.lines += [line] * len(entries)
        plain = make_checkpoint(self.edge.size, self.root, self.key.vkey, self.key.sign)
        checkpoint = str(self.succession.signed(plain, self.key.sign)).encode()
        files = {"checkpoint": checkpoint, records_path(self.number): serialize_records(self.lines)}
        self.storage.replace(files | full | self.edge.partial())

    @property
    def root(self):
        return self.edge.frontier().root()

    def notice(self, body, **changes):
        self.append(make_notice(body, self.edge.size, self.root, self.author._replace(**changes)))

    def capsule(self, one, by=PRODUCER, receipt_key=None, **changes):
        author, envelopes = self.author._replace(**changes), [envelope(one, by)]
        entry, position = (
            make_statement(one["capsule_id"], envelopes, *author[:2], *author[3:], author.heads),
            self.edge.size,
        )
        frontier = self.edge.frontier()
        inclusion = Inclusion(position + 1, position, frontier.append(leaf_hash(entry)))
        signer = (receipt_key.public, receipt_key.sign) if receipt_key else author[-2:]
        receipt = make_receipt(one["capsule_id"], inclusion, frontier.root(), *author[:2], *signer)
        self.append(entry, line=record_line(json.dumps(bare(one)).encode(), envelopes, receipt))
        with open(self.log.site / "index" / f"{one['capsule_id'][0]}.txt", "a") as shard:
            shard.write(f"{one['capsule_id']} {position}\n")
        return position
