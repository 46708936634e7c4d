"""Queries against an audit of the same log, and reconciliation against a query."""

import json
import shutil
from functools import cache
from itertools import count
from pathlib import Path

from capsuleverify.capsule.canonical import capsule_id, json_digest
from capsuleverify.capsule.envelope import make_envelope
from common import Log, capsulelog, ledger, ratio, report, shared_log, side_by_side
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


@cache
def _every_trail(log, *options):
    return _query(log, *options, "--format", "csv", "--report", "report.html", watch=True)


def memory(size=1_000_000):
    run = _every_trail(shared_log(size, False))
    measure = f"Peak memory of `query`, {size:,} ({run.seconds:.0f} s), printing every trail"
    report(measure, "", "", f"{run.peak_bytes / 1e6:.0f} MB", "< 500 MB", run.peak_bytes < 500e6)


def private(size=1_000_000):
    public, log = shared_log(size, False), Log(size, pages=False, private=True)
    ours = _every_trail(log, "--texts", ledger(size))
    measure = f"`query --texts` of a private log of {size:,}"
    ratio(f"{measure} / a public log's", ours.seconds, _every_trail(public).seconds, 1.3)
    peak = ours.peak_bytes / 1e6
    report(f"Peak memory of {measure}", "", "", f"{peak:.0f} MB", "< 500 MB", peak < 500)
    shutil.rmtree(log.site)


def _audited(size):
    """A log of one capsule for each refund, with the refunds' values and their books."""
    with (
        open("refunds.jsonl", "w") as ledger,
        open("values.jsonl", "w") as values,
        open("books.csv", "w") as books,
    ):
        books.write("order;amount\n")
        for number, capsule in enumerate(capsules(size, chain=1)):
            value = {"order": f"{number * 7919 % 10**7:07}", "amount": f"{number % 900}.50"}
            compute = capsule["model_attestation"]["compute_attestation"]
            compute["agent_input_digest"] = json_digest(value)
            name = capsule["capsule_id"] = capsule_id(capsule)
            capsule["signature"] = make_envelope(name, PRODUCER.public, PRODUCER.sign).hex()
            ledger.write(json.dumps(capsule) + "\n")
            values.write(json.dumps(value) + "\n")
            books.write(f"{value['order']};{number % 900},5\n")
    log = Log(0, pages=False)
    log.publish("refunds.jsonl")
    return log


_REFUNDS = ("--values", "values.jsonl", "--format", "csv")
_FIELDS = ("--field", "input.order", "--field", "input.amount")


def _reconcile(log, watch=False):
    columns = ("--on", "order=input.order", "--compare", "amount=input.amount")
    command = ("reconcile", log.site, "books.csv", "--log-key", log.vkey)
    return capsulelog(*command, *columns, *_REFUNDS, watch=watch)


def reconcile_speed(size=100_000):
    log = _audited(size)
    reconciled, with_fields, bare = side_by_side(
        lambda: _reconcile(log).seconds,
        lambda: _query(log, *_REFUNDS, *_FIELDS).seconds,
        lambda: _query(log, "--format", "csv").seconds,
    )
    ratio(f"`reconcile` of {size:,} / `query` with the same fields", reconciled, with_fields, 1.5)
    ratio("The same / `query` with no fields", reconciled, bare, 1.5)


def reconcile_memory(size=1_000_000):
    run = _reconcile(_audited(size), watch=True)
    measure = f"Peak memory of `reconcile`, {size:,} ({run.seconds:.0f} s)"
    report(measure, "", "", f"{run.peak_bytes / 1e6:.0f} MB", "< 500 MB", run.peak_bytes < 500e6)
