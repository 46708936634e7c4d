"""What is left for the coordinator when a Dask cluster does the checking."""

from pathlib import Path

import psutil

from common import Log, capsulelog, ratio, report, shared_log
from support.cluster import running_cluster
from workload import write_ledger

ESTIMATED = 100_000_000


def _audits(log, size):
    """Microseconds of processor time an entry: a local audit, the coordinator and the scheduler."""
    (folder := Path(f"{log.site}-dask").absolute()).mkdir()
    with running_cluster(folder, workers=2) as cluster:
        scheduler = psutil.Process(cluster.scheduler.pid)
        idle = sum(scheduler.cpu_times()[:2])
        run = capsulelog("audit", log.site, "--log-key", log.vkey, "--cluster", cluster.address)
        scheduling = sum(scheduler.cpu_times()[:2]) - idle
    times = log.watched_audit.processor_seconds, run.processor_seconds, scheduling
    return [seconds / size * 1e6 for seconds in times]


def coordinator(size=1_000_000):
    local, serial, scheduler = _audits(shared_log(size, False), size)
    measure = "The coordinator's processor time an entry / a local audit's"
    ratio(f"{measure}, {size:,}", serial, local, 0.1, "µs")
    report("The scheduler's, in that audit", "", "", f"{scheduler:.1f} µs", "", True)
    for cores in (16, 256):
        minutes = ESTIMATED * (serial + (local - serial) / cores) / 60e6
        report(f"Estimate: {ESTIMATED:,} on {cores} cores", "", "", f"{minutes:.0f} min", "", True)

    log, size = Log(0, pages=False), size // 20
    log.publish(write_ledger(Path("long-trails.jsonl"), size, relation="confirms"))
    local, serial, _ = _audits(log, size)
    figures = f"{serial:.0f} µs", f"{local:.0f} µs", f"{serial / local:.2f}×"
    report(f"The same, {size:,} in trails of 1,000", *figures, "", True)
