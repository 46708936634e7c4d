"""`publish --watch` on a directory: how soon a capsule is signed, and what waiting costs."""

import json
import os
import statistics
import subprocess
import threading
import time
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import psutil

import capsulelog
from capsulelog.extras.server import PagesServer
from capsuleverify.text import counted
from common import BIN, Log, ratio, report
from workload import capsules

RATE = 200  # capsules a second


class Feed:
    """An agent's ledger, and the watcher that follows it."""

    def __init__(self, log, ledger, process):
        self.log, self._ledger, self._process = log, ledger, psutil.Process(process.pid)
        self._lines = (json.dumps(capsule).encode() + b"\n" for capsule in capsules(10**9))
        self.written = 0

    def signed(self):
        return int((self.log.site / "checkpoint").read_text().split("\n")[1])

    def memory(self):
        family = [self._process, *self._process.children(recursive=True)]
        return sum(member.memory_info().rss for member in family)

    def processor_time(self):
        return sum(self._process.cpu_times()[:2])

    def burst(self, count):
        """Write so many at once, and wait until they are signed."""
        self._ledger.write(b"".join(islice(self._lines, count)))
        self.written += count
        while self.signed() < self.written:
            assert self._process.status() != psutil.STATUS_ZOMBIE
            time.sleep(0.005)

    def delays(self, seconds):
        """Write at `RATE`. For each capsule, the time until a checkpoint covered it."""
        lines, base = list(islice(self._lines, RATE * seconds)), self.written
        start, sent, delays = time.perf_counter(), [], []
        while len(delays) < len(lines):
            while len(sent) < min(len(lines), (time.perf_counter() - start) * RATE):
                self._ledger.write(lines[len(sent)])
                sent.append(time.perf_counter())
            covered, now = self.signed() - base, time.perf_counter()
            delays += [now - at for at in sent[len(delays) : covered]]
            time.sleep(0.004)
        self.written += len(lines)
        return delays

    def cost_of_a_batch(self):
        """The watcher's processor time for 50 capsules, averaged over four whole bundles."""
        before = self.processor_time()
        for _ in range(20):
            self.burst(50)
        return (self.processor_time() - before) / 20


@contextmanager
def _watched():
    log = Log(0)
    (folder := Path(f"{log.site}-ledgers")).mkdir()
    command = [BIN / "capsulelog", "publish", log.site, folder, "--key", log.key, "--watch"]
    with (
        open(folder / "ledger.jsonl", "ab", buffering=0) as ledger,
        subprocess.Popen(
            [*command, "--links", f"{log.site}.links"], stdout=subprocess.DEVNULL
        ) as process,
    ):
        try:
            yield Feed(log, ledger, process)
        finally:
            process.terminate()
    assert process.returncode == 0


def _latency(feed, seconds):
    os.sync()
    size, delays = feed.written, feed.delays(seconds)
    median, worst = statistics.median(delays), statistics.quantiles(delays, n=100)[-1]
    start = counted(size, "entry", "entries")
    measure = f"`--watch` at {RATE} a second, from {start}: write to checkpoint"
    figure = f"median {median:.2f} s, 99% within {worst:.2f} s"
    report(measure, "", "", figure, "median ≤ 1 s", median <= 1)


def _read_until(log, stop, answers):
    """A reader who asks, over HTTP, about an old entry and a new one by turns."""
    with PagesServer(log.site, 0, "/") as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        while not stop.is_set():
            size = int((log.site / "checkpoint").read_text().split("\n")[1])
            for entry in (size // 2, size - 1):
                result = capsulelog.verify(entry, log=server.url, log_key=log.vkey)
                answers.append(result.details["trail"]["complete"] if result else result.verdict)
        server.shutdown()


def race(seconds=40):
    stop, answers = threading.Event(), []
    with _watched() as feed:
        feed.burst(15_000)  # The top shards close during the race.
        reader = threading.Thread(target=_read_until, args=(feed.log, stop, answers))
        reader.start()
        feed.delays(seconds)
        stop.set()
        reader.join()
    figure = f"{answers.count(True)} of {len(answers)} complete, {answers.count('failed')} failed"
    measure = f"A reader who races `--watch` at {RATE} a second"
    report(measure, "", "", figure, "all", set(answers) == {True})


def watch(size=100_000, seconds=20):
    with _watched() as feed:
        feed.burst(1)
        _latency(feed, seconds)
        early_cost, early_size, memory = feed.cost_of_a_batch(), feed.written, {}
        while feed.written < size:
            feed.burst(500)
            memory[feed.written] = feed.memory() / 1e6
        _latency(feed, seconds)
        cost = f"`--watch`: processor time of a batch of 50, at {size:,} / at {early_size:,}"
        ratio(cost, feed.cost_of_a_batch() * 1000, early_cost * 1000, 1.5, "ms")
        halves = [[mb for at, mb in memory.items() if (at > size / 2) == late] for late in (1, 0)]
        measure = f"`--watch`: peak memory over {size:,}, second half / first half"
        ratio(measure, *map(max, halves), 1.2, "MB")

        time.sleep(2)
        before = feed.processor_time()
        time.sleep(seconds)
        share = (feed.processor_time() - before) / seconds
        report("`--watch` when idle", "", "", f"{share:.2%} of a core", "< 0.5%", share < 0.005)
