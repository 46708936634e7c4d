"""A host that hides, reorders or replays notices, and a thief with a key that has handed over."""

import shutil
from types import SimpleNamespace

import capsulelog
from capsuleverify.tlog import tiles
from capsuleverify.tlog.merkle import leaf_hash
from support.hostile import F, I, V, flip, put, serve_from
from support.logs import PRODUCER, STRANGER, Log, another_machine, capsule

# The subject is entry 0, so nothing but its notices leads a reader to the second bundle.
BUNDLE, TILE = "tile/entries/001.p/5", "tile/0/001.p/5"
REGISTERED, HANDOVER, COMPROMISED = 0, 2, 3


def build_world(home):
    """Entries 256 to 260: producers, a capsule, a handover, a compromise, a capsule."""
    log = Log(home, pages=False)
    vkey, subject = log.vkey, capsule()
    log.add(subject, *(capsule(by=None) for _ in range(255)))
    (home / "producers").write_text(f"{PRODUCER.public.hex()} {STRANGER.public.hex()}")
    capsulelog.add_producer(log.site, home / "producers", key=log.key)
    log.add(capsule(by=STRANGER))
    before = log.copy("before")
    log.rotate("second.key")
    rotated = log.copy("rotated")
    capsulelog.retire_producer(log.site, PRODUCER.public.hex(), compromised=True, key=log.key)
    log.add(capsule(by=STRANGER))
    thief, usurper = before.copy("thief"), before.copy("usurper")
    with another_machine():
        thief.add(*(capsule() for _ in range(5)))
    with another_machine():
        usurper.rotate("thief.key")
    sites = {"honest": rotated, "disowned": log, "before": before, "thief": thief}
    sites["usurper"] = usurper
    for each in sites.values():
        shutil.rmtree(each.site / "verify")
    return SimpleNamespace(
        vkey=vkey, subject=subject, **{n: each.site for n, each in sites.items()}
    )


def disowned(*changes):
    def change(host):
        for each in (serve_from("disowned"), *changes):
            each(host)

    return change


def entries(edit, *, tile=False):
    """Rewrite the last bundle and, with `tile`, the hashes above it to match."""

    def change(host):
        found = tiles.parse_bundle(host.read(BUNDLE), 5)
        edited = [found[position] for position in edit]
        host.changes[BUNDLE] = tiles.serialize_bundle(edited)
        if tile:
            host.changes[TILE] = b"".join(map(leaf_hash, edited))

    return disowned(change)


def without_last_line(data):
    return b"".join(data.splitlines(True)[:-1])


# name: (what the host does, verdict on the capsule, verdict of an audit), under the first key
CASES = {
    "a handover": (lambda host: None, V, V),
    "a producer disowned": (disowned(), I, I),
    "notice hidden: its bundle dropped": (disowned(put(BUNDLE, None)), I, I),
    "notice hidden: cut from its bundle": (entries([0, 1, 2, 4]), I, I),
    "notice hidden: a capsule in its place": (entries([0, 1, 2, 4, 4]), F, F),
    "notice hidden: log.json says format 1": (disowned(put("log.json", b'{"format": 1}')), I, I),
    "notices reordered": (entries([COMPROMISED, 1, HANDOVER, REGISTERED, 4]), F, F),
    "notices reordered, with their tile": (entries([3, 1, 2, 0, 4], tile=True), F, F),
    "notice replayed": (entries([0, 1, 2, REGISTERED, 4]), F, F),
    "notice replayed, with its tile": (entries([0, 1, 2, REGISTERED, 4], tile=True), F, F),
    "succession line cut off": (put("checkpoint", without_last_line), F, F),
    "succession line edited": (
        put("checkpoint", lambda data: data[:-50] + data[-50:-9].swapcase() + data[-9:]),
        F,
        F,
    ),
    "tile under the handover edited": (put("tile/0/001.p/3", flip(0)), F, F),
    "the old key's history, to a reader who never saw the handover": (serve_from("thief"), V, V),
}

# For a reader who has seen the handover.
LATER = {
    "the handover again": (lambda host: None, V, V),
    "the old key signs on": (serve_from("thief"), F, F),
    "the old key hands over to another": (serve_from("usurper"), F, F),
    "handover hidden: an old checkpoint": (serve_from("before", "checkpoint"), V, I),
    "handover hidden: an old site": (serve_from("before"), I, I),
}
