"""Holding a log to everything that it has ever shown."""

import json
import os
import subprocess
from collections import Counter

import capsulelog
from capsulelog.storage.directory import Directory
from capsulelog.system.loop import wait
from capsuleverify.scitt import cose
from capsuleverify.scitt.receipt import proofs_of
from capsuleverify.text import unb64
from capsuleverify.tlog.checkpoint import parse_checkpoint
from capsuleverify.tlog.tree import Tree
from support import statuses, warm
from support.logs import ledger


def records(files):
    paths = sorted(path for path in files if path.startswith("records/"))
    return [record for path in paths for record in json.loads(files[path])]


def logged(files):
    return [record["capsule"]["capsule_id"] for record in records(files) if record]


def index_files(files):
    return {path: data for path, data in files.items() if path.startswith(("index/", "producers/"))}


def ids(*capsules):
    return [capsule["capsule_id"] for capsule in capsules]


def proved_by(receipt):
    """What a receipt says, whichever key signed it: a capsule, its place, and the tree before."""
    message = cose.parse(unb64(receipt))
    return message.protected[cose.CLAIMS][cose.SUBJECT], *proofs_of(message)


class Observer:
    """Remembers each tile, receipt and checkpoint that it is shown."""

    def __init__(self):
        self.tiles, self.receipts, self.checkpoints = {}, {}, set()

    def see(self, files):
        for path, data in files.items():
            if path.startswith("tile/"):
                assert self.tiles.setdefault(path, data) == data, f"{path} changed"
        for position, record in enumerate(records(files)):
            receipt = record and record["receipt"]  # A notice has none.
            assert self.receipts.setdefault(position, receipt) == receipt, (
                f"entry {position} has two receipts"
            )
        self.checkpoints.add(files["checkpoint"])

    def confirm(self, files, folder, vkey):
        """`folder` holds `files`, the final state. All that was seen is part of its history."""
        self.see(files)
        audit = capsulelog.audit(folder, log_key=vkey)
        withheld = any(record and record["capsule"] is None for record in records(files))
        assert audit or (withheld and audit.verdict == "incomplete"), audit.reason
        assert statuses(audit)["index"] == "passed", audit.reason
        last = parse_checkpoint(files["checkpoint"])
        assert len(self.receipts) == last.size
        tree = Tree(Directory(folder).fetch, last.size, last.root)
        for shown in map(parse_checkpoint, self.checkpoints):
            assert shown.size <= last.size
            assert wait(tree.root_at(shown.size)) == shown.root


def race(log, batches, sites, *options):
    """Publish each batch from a process that believes itself alone on its machine."""
    runs = []
    for number, (batch, site) in enumerate(zip(batches, sites, strict=True)):
        source = ledger(log.home / f"racer-{number}.jsonl", batch)
        command = [*warm.command(), "publish", site, source, "--key", log.key, "--json", *options]
        state = {"XDG_STATE_HOME": str(log.home / f"state-{number}")}
        runs.append(subprocess.Popen(command, env=os.environ | state, stdout=subprocess.PIPE))
    outputs = [run.communicate(timeout=120)[0] for run in runs]
    assert [run.returncode for run in runs] == [0] * len(runs)
    wanted = Counter({capsule_id for batch in batches for capsule_id in ids(*batch)})
    assert sum(json.loads(output)["added"] for output in outputs) == len(wanted)
    return wanted


def dying_at(event, word):
    """The command line, in a process that is sent SIGKILL just before an audited event."""
    script = f"""
import os, sys
def watch(event, arguments):
    if event == {event!r} and {word!r} in str(arguments[1]):
        os.kill(os.getpid(), 9)
sys.addaudithook(watch)
from capsulelog.cli import main
main()
"""
    return warm.command(script)
