"""A log whose trails, parents and signatures cross its bundles, and what a host can do to it."""

import random
import shutil

import capsulelog
from capsulelog.keys import Signer
from capsuleverify.tlog.tiles import WIDTH

from .logs import PRODUCER, STRANGER, Log, bare, capsule, signed
from .trails import random_ledgers

THIRD = Signer(b"a" * 32)


def crossing_log(home, **options):
    """It has four bundles and a handover. `capsules` has what was published, in order."""
    log, chance = Log(home, pages=False, **options), random.Random(30)
    ledgers = [random_ledgers(chance) for _ in range(12)]
    together = [one for turn in zip(*ledgers, strict=True) for one in turn]
    first = capsule(by=STRANGER)
    log.add(first, capsule(by=None), *together)
    log.first_key = log.vkey
    log.rotate("second.key")
    later = [signed(bare(first), PRODUCER), *(signed(one, THIRD) for one in together[:90])]
    log.add(*later)
    log.capsules = [first, *together]
    assert 3 * WIDTH < log.audit().details["counts"]["entries"] <= 4 * WIDTH
    return log


def _edit(position, **members):
    def damage(log):
        with log.records(f"records/{position // WIDTH:03}.json") as records:
            records[position % WIDTH] |= members

    return damage


def _rewrite(path, change):
    return lambda log: (log.site / path).write_bytes(change((log.site / path).read_bytes()))


def _take_down(log):
    capsulelog.withhold(log.site, log.capsules[300]["capsule_id"], key=log.key, reason="asked")


def _forge_a_text(log):
    with log.records("records/002.json") as records:
        records[5]["capsule"]["operator"] = "Someone Else"


DAMAGE = {
    "none": (lambda log: None, "verified"),
    "a forged text": (_forge_a_text, "failed"),
    "a stripped receipt": (_edit(WIDTH, receipt=""), "failed"),
    "a member named twice": (
        _rewrite("records/001.json", lambda data: data.replace(b'{"', b'{"receipt":1,"', 1)),
        "failed",
    ),
    "a text left out": (_edit(2 * WIDTH - 1, capsule=None), "incomplete"),
    "a takedown": (_take_down, "incomplete"),
    "no records": (lambda log: (log.site / "records/001.json").unlink(), "incomplete"),
    "no bundle": (lambda log: (log.site / "tile/entries/002").unlink(), "incomplete"),
    "a false tile": (_rewrite("tile/0/001", lambda data: data[::-1]), "failed"),
    "no upper tile": (lambda log: shutil.rmtree(log.site / "tile/1"), "incomplete"),
    "a hidden line": (_rewrite("index/7.txt", lambda data: data.partition(b"\n")[2]), "failed"),
}
"""Each with the verdict that an audit must then give."""
