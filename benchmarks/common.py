"""Running commands, and keeping the logs that several measures share."""

import os
import resource
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from functools import cache, cached_property
from itertools import count
from pathlib import Path
from typing import NamedTuple

import psutil

from workload import write_ledger

BIN = Path(sys.executable).parent
_names = count()


class Run(NamedTuple):
    seconds: float
    peak_bytes: int
    """The largest sum of resident memory over the process and its workers."""
    processor_seconds: float
    """Theirs too."""


def _children_time():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def run(*command, watch=False):
    start, peak, before = time.perf_counter(), 0, _children_time()
    process = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    while watch and process.poll() is None:
        with suppress(psutil.Error):
            parent = psutil.Process(process.pid)
            family = [parent, *parent.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.05)
    if process.wait():
        sys.exit(f"failed: {command}")
    return Run(time.perf_counter() - start, peak, _children_time() - before)


def capsulelog(*arguments, watch=False):
    return run(BIN / "capsulelog", *arguments, watch=watch)


def side_by_side(*measures, rounds=3):
    """The median of each measure. They take turns, so a slow spell of the machine hits them all."""
    results = [[measure() for measure in measures] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*results, strict=True)]


@cache
def ledger(size):
    return write_ledger(Path(f"ledger-{size}.jsonl"), size)


class Log:
    def __init__(self, size, pages=True, watch=False, private=False):
        name = f"log-{next(_names)}"
        self.site, self.key = Path(name), Path(f"{name}.key")
        command = [
            BIN / "capsulelog",
            "init",
            name,
            "--url",
            f"https://log.example/{name}",
            "--key",
            self.key,
        ]
        options = ["--no-pages"] * (not pages) + ["--private"] * private
        self.vkey = subprocess.run(
            [*command, *options], capture_output=True, text=True, check=True
        ).stdout.strip()
        self.empty_bytes, source = self.bytes(), ledger(size)
        os.sync()
        self.published = self.publish(source, watch)

    def publish(self, source, watch=False):
        return capsulelog("publish", self.site, source, "--key", self.key, watch=watch)

    def audit(self, watch=False):
        return capsulelog("audit", self.site, "--log-key", self.vkey, watch=watch)

    @cached_property
    def watched_audit(self):
        return self.audit(watch=True)

    def files(self):
        return (Path(folder, name) for folder, _, names in os.walk(self.site) for name in names)

    def bytes(self):
        return sum(file.stat().st_size for file in self.files())


@cache
def shared_log(size, pages):
    return Log(size, pages, watch=size >= 100_000)


def report(measure, ours, against, figure, target, met):
    print(
        f"| {measure} | {ours} | {against} | {figure} | {target} | {'yes' if met else 'NO'} |",
        flush=True,
    )


def ratio(measure, ours, against, limit, unit="s"):
    figure = ours / against
    digits = 2 if unit == "s" else 0
    amounts = (f"{value:.{digits}f} {unit}" for value in (ours, against))
    report(measure, *amounts, f"{figure:.2f}×", f"≤ {limit}×", figure <= limit)
