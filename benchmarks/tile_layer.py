"""The tile layer alone, beside Tessera's `posix-oneshot`, each as a process on the same entries.

Run as a script, this is our side: it logs a folder's files durably, and signs a checkpoint.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

SIZE = 100_000


def append(folder, site, key):
    from capsulelog.keys import load_log_key
    from capsulelog.log.state import Edge
    from capsulelog.storage.directory import Directory
    from capsuleverify.concurrency import batched
    from capsuleverify.tlog.checkpoint import make_checkpoint
    from capsuleverify.tlog.merkle import EMPTY_ROOT
    from capsuleverify.tlog.tree import Tree

    storage, signer = Directory(site), load_log_key(key, "")
    edge = Edge(Tree(storage.fetch, 0, EMPTY_ROOT))
    for names in batched(iter(sorted(os.listdir(folder))), 256):
        storage.create(edge.extend([Path(folder, name).read_bytes() for name in names]))
    storage.create(edge.partial())
    storage.flush()
    checkpoint = make_checkpoint(edge.size, edge.frontier().root(), signer.vkey, signer.sign)
    storage.swap("checkpoint", None, str(checkpoint).encode())


def beside_tessera():
    from capsulelog.keys import NoteKey
    from common import report, run, side_by_side

    if not shutil.which("go"):
        print("Go is absent, so Tessera was not timed.", file=sys.stderr)
        return
    module = Path(__file__).with_name("tessera")
    subprocess.run(["go", "build", "-o", f"{Path.cwd()}/", "tool"], cwd=module, check=True)
    Path("tiles.key").write_text(NoteKey("example.org/tiles").line())
    Path("entries").mkdir()
    for number in range(SIZE):
        Path(f"entries/{number:06}").write_bytes(b"%0330d" % number)  # the size of our entries

    def timed(site, *command):
        shutil.rmtree(site, ignore_errors=True)
        os.sync()
        return run(*command).seconds

    options = ["--storage_dir=theirs", "--entries=entries/*", "--private_key=tiles.key"]
    ours, theirs = side_by_side(
        lambda: timed("ours", sys.executable, __file__, "entries", "ours", "tiles.key"),
        lambda: timed("theirs", "./posix-oneshot", *options),
    )
    roots = {Path(site, "checkpoint").read_text().split("\n\n")[0] for site in ("ours", "theirs")}
    measure = f"Tile layer, {SIZE:,} entries / Tessera's `posix-oneshot`"
    report(
        measure,
        f"{ours:.2f} s",
        f"{theirs:.2f} s",
        f"{ours / theirs:.2f}×",
        "the same root",
        len(roots) == 1,
    )


if __name__ == "__main__":
    append(*sys.argv[1:])
