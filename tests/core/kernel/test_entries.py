"""Entries are checked a step at a time, many together. None may affect another's result."""

import pickle
import random

from capsulelog.keys import NoteKey
from capsulelog.keys.signatures import verify_here
from capsulelog.system.loop import wait
from capsuleverify.capsule.canonical import jcs
from capsuleverify.kernel.entry import CHECKS, Unchecked, check_entries
from capsuleverify.kernel.view import View
from capsuleverify.log.entry import Author, make_statement, parse_statement
from capsuleverify.log.producers import Producers
from capsuleverify.log.records import record_line
from capsuleverify.log.succession import Succession
from capsuleverify.problems import Missing
from capsuleverify.scitt.receipt import Inclusion, make_receipt
from capsuleverify.strictjson import HANDFUL_BYTES
from capsuleverify.tlog.checkpoint import make_checkpoint
from capsuleverify.tlog.merkle import Frontier, leaf_hash
from support.logs import STRANGER, bare, capsule, envelope, resealed

KEY = NoteKey("log.example", seed=b"k" * 32)
VIEW = View(make_checkpoint(1, bytes(32), KEY.vkey, KEY.sign), Succession(KEY.vkey))


def damaged_entries(rng, count):
    """About half have something wrong, and a few are more than a handful by themselves."""

    def rarely(odd, usual):
        return odd if rng.random() < 0.1 else usual

    frontier = Frontier(0, [])
    for position in range(count):
        one = bare(capsule(position)) | {"note": "x" * rarely(HANDFUL_BYTES, 0)}
        one = resealed(one | rarely({"action_type": "other"}, {}))
        signer, envelopes = rarely(STRANGER, KEY), [envelope(one)]
        author = Author("https://log.example/", 1, {}, signer.public, signer.sign)
        data = make_statement(one["capsule_id"], envelopes, (), author)
        inclusion = Inclusion(position + 1, position, frontier.append(leaf_hash(data)))
        root = rarely(bytes(32), frontier.root())
        receipt = make_receipt(one["capsule_id"], inclusion, root, "", 1, KEY.public, KEY.sign)
        text = rarely(rng.choice([None, jcs(one | {"operator": "edited"})]), jcs(one))
        line = record_line(text, rarely([], envelopes), rarely(receipt[:-1], receipt))
        line = rarely(rng.choice([line[:-1], Missing("no records")]), line)
        yield Unchecked(position, data, parse_statement(data), line, Producers())


def comparable(entry):
    return entry._replace(problems=[(name, type(p), p.code, str(p)) for name, p in entry.problems])


def test_a_batch_gives_what_each_entry_gives_alone():
    batch = list(damaged_entries(random.Random(1), 120))
    together = wait(check_entries(batch, VIEW, verify_here))
    alone = [wait(check_entries([one], VIEW, verify_here))[0] for one in batch]
    assert list(map(comparable, together)) == list(map(comparable, alone))
    assert {name for entry in together for name, _ in entry.problems} == set(CHECKS)
    assert sum(not entry.problems for entry in together) > 30


def test_checked_entries_can_be_sent_to_another_process():
    entries = wait(check_entries(list(damaged_entries(random.Random(2), 30)), VIEW, verify_here))
    copies = pickle.loads(pickle.dumps(entries))
    assert list(map(comparable, copies)) == list(map(comparable, entries))
