"""Peak memory of every command on capsules that are as large as the format allows."""

import json
import shutil
from pathlib import Path

from capsulelog import seal
from common import Log, capsulelog, report
from workload import PRODUCER

LIMIT = 500_000_000

# Each has a name, the number of capsules, and the extra member that makes them large.
CASES = [
    ("1,280 with a 260 KB string", 1280, "x" * 260_000),
    ("300 with 86,000 empty objects", 300, [{}] * 86_000),
    # A page spells each of these characters out in 12 bytes.
    ("300 whose pages have 3 MB", 300, ["\x7f" * 2000] * 129),
]


def _write(count, note):
    """The capsules as one chain in a ledger, and as many as fit in one JSON array."""
    parent, ledger, array = None, Path("large.jsonl"), Path("large.json")
    with ledger.open("w") as lines, array.open("w") as items:
        for number in range(count + 1):
            draft = {
                "action_id": f"large/{number}",
                "action_type": "fyi",
                "operator": "Example Foods",
                "developer": "buyer",
                "timestamp": "2026-01-01T10:00:00Z",
                "note": note,
            }
            if parent:
                draft["chain"] = {"parent_capsule_id": parent, "relation": "follows"}
            capsule = seal(draft, PRODUCER.seed)
            text = json.dumps(capsule, separators=(",", ":"), ensure_ascii=False)
            if number == count:
                Path("one.jsonl").write_text(text + "\n")
                break
            parent = capsule["capsule_id"]
            lines.write(text + "\n")
            if number < 250:
                items.write(("," if number else "[") + text)
        items.write("]")
    return ledger, array, parent


def _commands(log, ledger, array, last):
    key, trust = ["--key", log.key], ["--log-key", log.vkey]
    reading = ["--log", log.site, *trust]
    yield "check", ["check", ledger]
    yield "check, one array", ["check", array]
    yield "publish --dry-run", ["publish", log.site, ledger, "--dry-run"]
    yield "publish", ["publish", log.site, ledger, *key]
    yield "publish again", ["publish", log.site, ledger, *key, "--links", f"{log.site}.links"]
    yield "publish one more", ["publish", log.site, "one.jsonl", *key]
    yield "status", ["status", log.site, "--ledger", ledger, "--offline"]
    yield "rebuild", ["rebuild", log.site]
    yield "verify 0", ["verify", 0, *reading]
    yield "verify --full-chain", ["verify", last, "--full-chain", *reading]
    yield "export", ["export", last, "-o", "exported", *reading]
    yield "audit", ["audit", log.site, *trust]
    yield "query", ["query", log.site, *trust, "--format", "ledger"]
    yield "mirror", ["mirror", log.site, "copy", *trust]
    Path("store.jsonl").write_bytes(ledger.read_bytes() + Path("one.jsonl").read_bytes())
    yield "verify a store", ["verify", "store.jsonl", *reading]
    yield "withhold", ["withhold", log.site, last]


def large_capsules(cases=CASES):
    for name, count, note in cases:
        log = Log(0)
        for command, arguments in _commands(log, *_write(count, note)):
            peak = capsulelog(*arguments, watch=True).peak_bytes
            measure = f"Peak memory of `{command}`, {name}"
            report(measure, "", "", f"{peak / 1e6:.0f} MB", "< 500 MB", peak < LIMIT)
        for folder in (log.site, "copy", "exported"):
            shutil.rmtree(folder)
