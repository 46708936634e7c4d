"""Prints the table in docs/performance.md. Name groups to run only those."""

import os
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import in_browser
import large
import native
import on_cluster
import queries
import tile_layer
import watching

GROUPS = {
    "throughput": native.throughput,
    "chain": native.full_chain,
    "check": native.check,
    "browser": in_browser.browser,
    "explore": in_browser.explore,
    "tiles": tile_layer.beside_tessera,
    "memory": native.memory,
    "cluster": on_cluster.coordinator,
    "private": queries.private,
    "query": queries.speed,
    "query-memory": queries.memory,
    "reconcile": queries.reconcile_speed,
    "reconcile-memory": queries.reconcile_memory,
    "bytes": native.site_bytes,
    "verdict": native.one_verdict,
    "append": native.append,
    "large": large.large_capsules,
    "watch": watching.watch,
    "race": watching.race,
    "takedown": native.takedown,  # Last, since it withholds texts from the logs that others share.
}

if unknown := set(sys.argv[1:]) - GROUPS.keys():
    sys.exit(f"There is no group {unknown.pop()}. Choose from: {', '.join(GROUPS)}")
with TemporaryDirectory(prefix="capsulelog-bench-") as scratch, chdir(scratch):
    os.environ.update(XDG_STATE_HOME=f"{scratch}/state", CAPSULE_WITNESS="off")
    print("| Measure | Ours | Against | Result | Target | Met |\n|---|--:|--:|--:|--:|---|")
    for name in sys.argv[1:] or GROUPS:
        GROUPS[name]()
