"""Queries against an audit of the same log."""

import json
import shutil
from itertools import count
from pathlib import Path

from capsuleverify.capsule.canonical import capsule_id
from capsuleverify.capsule.envelope import make_envelope
from common import Log, capsulelog, ratio, report, shared_log, side_by_side
from workload import PRODUCER, capsules


def _trails(size, start=0):
    """The usual capsules, but that of every five, three are one trail."""
    parent = None
    with open(path := Path("trails.jsonl"), "w") as file:
        for number, capsule in enumerate(capsules(size, start)):
            capsule.pop("chain", None)
            joined = number % 5 in (1, 2)
            capsule["assurance"]["ledger_mode"] = "chained" if joined else "standalone"
            if joined:
                capsule["chain"] = {"parent_capsule_id": parent, "relation": "confirms"}
            parent = capsule["capsule_id"] = capsule_id(capsule)
            capsule["signature"] = make_envelope(parent, PRODUCER.public, PRODUCER.sign).hex()
            file.write(json.dumps(capsule) + "\n")
    return path


def _query(log, *options, watch=False):
    return capsulelog("query", log.site, "--log-key", log.vkey, *options, watch=watch)


def speed(size=100_000):
    log, fresh = Log(5, pages=False), count(2 * size, 100)
    log.publish(_trails(size, 5))

    def first():
        shutil.rmtree("cache", ignore_errors=True)
        return _query(log, "--cache", "cache", "--format", "jsonl").seconds

    def cached(*options):
        log.publish(_trails(100, next(fresh)))
        return _query(log, "--cache", "cache", "--format", "jsonl", *options).seconds

    audit, uncached, filtered, everything = side_by_side(
        lambda: log.audit().seconds, first, lambda: cached("--state", "open"), cached
    )
    ratio(f"A first `query` of {size:,}, printing every trail / `audit`", uncached, audit, 1.2)
    ratio("A cached `query --state open` after 100 more / `audit`", filtered, audit, 0.05)
    ratio("The same, printing every trail / `audit`", everything, audit, 0.05)
    each = sum(file.stat().st_size for file in Path("cache").glob("*/*")) / size
    report("Cache bytes a capsule", "", "", f"{each:,.0f}", "", True)


def memory(size=1_000_000):
    run = _query(shared_log(size, False), "--format", "csv", "--report", "report.html", watch=True)
    measure = f"Peak memory of `query`, {size:,} ({run.seconds:.0f} s), printing every trail"
    report(measure, "", "", f"{run.peak_bytes / 1e6:.0f} MB", "< 500 MB", run.peak_bytes < 500e6)
