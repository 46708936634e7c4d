"""The command line against its floors."""

import gzip
import os
import shutil
import time
from itertools import count
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from capsulelog.keys.signatures import verify_here
from capsulelog.storage.directory import Directory
from capsulelog.system.loop import wait
from capsuleverify.ask import ask_log
from capsuleverify.gather.site import Site
from capsuleverify.kernel.capsule import CapsuleFacts
from capsuleverify.kernel.question import Question
from capsuleverify.kernel.trust import Trust
from capsuleverify.tlog.policy import key_policy
from common import BIN, Log, capsulelog, ledger, ratio, report, run, shared_log, side_by_side
from support import logs
from support.trails import story
from workload import CHAIN, capsules, write_ledger

MILLION = 1_000_000


def openssl(times, verifies, signs):
    key, message = Ed25519PrivateKey.generate(), bytes(200)
    public, signature, start = key.public_key(), key.sign(message), time.perf_counter()
    for _ in range(times * verifies):
        public.verify(signature, message)
    for _ in range(times * signs):
        key.sign(message)
    return time.perf_counter() - start


def throughput():
    size = 30_000
    pair = side_by_side(lambda: Log(size).published.seconds, lambda: openssl(size, 1, 2), rounds=5)
    ratio("`publish` 30,000 with pages / OpenSSL, 1 verify and 2 signs each", *pair, 1.3)
    log = shared_log(size, True)
    pair = side_by_side(lambda: log.audit().seconds, lambda: openssl(size, 3, 0), rounds=5)
    ratio("`audit` 30,000 / OpenSSL, 3 verifies each", *pair, 0.65)


def full_chain(size=100_000):
    log = Log(1, pages=False)
    log.publish(write_ledger(Path("chain.jsonl"), size, chain=size))
    last = "verify", size - 1, "--log", log.site, "--log-key", log.vkey, "--full-chain"
    pair = side_by_side(lambda: capsulelog(*last).seconds, lambda: log.audit().seconds)
    ratio(f"`verify --full-chain` on a chain of {size:,} / `audit` of it", *pair, 1.5)


def check():
    ours = capsulelog("check", ledger(10_000)).seconds
    theirs = run(BIN / "capsule-emit", "verify", "--store", ledger(10_000)).seconds
    measure = "`check` 10,000 / `capsule-emit verify --store`"
    report(
        measure,
        f"{ours:.2f} s",
        f"{theirs:.1f} s",
        f"{theirs / ours:.0f}× faster",
        "≥ 20×",
        theirs >= 20 * ours,
    )


def memory():
    peaks = {"publish": [], "audit": [], "mirror": []}
    for size in (MILLION, MILLION // 10):
        log = shared_log(size, False)
        peaks["publish"].append(log.published)
        peaks["audit"].append(log.watched_audit)
        peaks["mirror"].append(
            capsulelog("mirror", log.site, "copy", "--log-key", log.vkey, watch=True)
        )
        shutil.rmtree("copy")
    for command, (large, small) in peaks.items():
        ours, against = large.peak_bytes / 1e6, small.peak_bytes / 1e6
        measure = f"Peak memory of `{command}`, 1,000,000 ({large.seconds:.0f} s) / 100,000"
        met = ours <= 2 * against and ours < 500
        report(
            measure,
            f"{ours:.0f} MB",
            f"{against:.0f} MB",
            f"{ours / against:.2f}×",
            "≤ 2×, < 500 MB",
            met,
        )


def site_bytes():
    for size, pages, limit in ((MILLION // 10, True, 5000), (MILLION, False, 3000)):
        log = shared_log(size, pages)
        each = (log.bytes() - log.empty_bytes) / size
        measure = f"Site bytes a capsule, {size:,} {'with' if pages else 'without'} pages"
        report(measure, "", "", f"{each:,.0f}", f"≤ {limit:,}", each <= limit)


def one_verdict():
    log, fetched = shared_log(MILLION, False), []
    storage, trust = Directory(log.site), Trust(key_policy(log.vkey))

    async def fetch(path, limit):
        fetched.append(0)
        slot, data = len(fetched) - 1, await storage.fetch(path, limit)
        fetched[slot] = len(gzip.compress(data, 6))
        return data

    def cost(target):
        fetched.clear()
        found = wait(ask_log(Site(fetch), target["capsule_id"], Question(trust, verify_here)))
        assert found.learnt(CapsuleFacts).complete
        return len(fetched), sum(fetched) / 1000

    trails = [story("asked", "approved", "confirmed") for _ in range(20)]
    log.publish(logs.ledger(Path("trails.jsonl"), [one for trail in trails for one in trail]))
    log.publish(write_ledger(Path("later.jsonl"), 400, 20 * MILLION))
    for what, targets in [
        ("one capsule", [next(capsules(1, start)) for start in range(0, MILLION, 50 * CHAIN)]),
        ("a trail of three", [trail[-1] for trail in trails]),
    ]:
        requests, size = map(max, zip(*map(cost, targets), strict=True))
        measure = f"Log data for a complete verdict on {what} at 1,000,000 (worst of 20)"
        figure, met = f"{requests} requests, {size:.0f} KB", requests <= 16 and size <= 400
        report(measure, "", "", figure, "≤ 16, ≤ 400 KB", met)


def append():
    fresh = count(10 * MILLION)

    def one(log):
        return log.publish(write_ledger(Path("one.jsonl"), 1, next(fresh))).seconds

    for size, pages in ((MILLION, False), (MILLION // 10, True)):
        large, small = shared_log(size, pages), shared_log(300, pages)
        os.sync()
        pair = side_by_side(lambda log=large: one(log), lambda log=small: one(log), rounds=9)
        measure = f"Append one to {size:,} {'with' if pages else 'without'} pages"
        ratio(f"{measure} / to 300", *pair, 1.3)
        before = {file: file.stat().st_mtime_ns for file in large.files()}
        one(large)
        # Two more, the staged entry and the journal's head, are gone again by now.
        written = 2 + sum(before.get(file) != file.stat().st_mtime_ns for file in large.files())
        report(f"{measure}: files written", "", "", written, "≤ 30", written <= 30)


def takedown(rounds=5):
    def one(log, capsule_ids):
        command = "withhold", log.site, next(capsule_ids), "--reason", "Erasure", "--key", log.key
        return capsulelog(*command).seconds

    def in_turn(size, pages):
        """Capsules from the first bundle, each of them once."""
        chosen = [one["capsule_id"] for one in capsules(2 + rounds)][1:]
        log, capsule_ids = shared_log(size, pages), iter(chosen)
        one(log, capsule_ids)  # A log's first notice also brings its verifier up to date.
        return lambda: one(log, capsule_ids)

    for size, pages in ((MILLION, False), (MILLION // 10, True)):
        measures = in_turn(size, pages), in_turn(500, pages)
        os.sync()
        measure = f"One takedown at {size:,} {'with' if pages else 'without'} pages / at 500"
        ratio(measure, *side_by_side(*measures, rounds=rounds), 2)
