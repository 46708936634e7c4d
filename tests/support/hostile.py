"""A host that misbehaves in one way at a time, and the verdicts that a reader must reach."""

import json
import shutil
import time
from base64 import b64decode, b64encode
from types import SimpleNamespace

from capsulelog.extras.server import PagesHandler, PagesServer
from capsuleverify.text import b64
from support.logs import STRANGER, Log, another_machine, bare, capsule, chain, envelope, resealed

V, F, I = "verified", "failed", "incomplete"  # noqa: E741
HTML = b"<!DOCTYPE html><html><body>Welcome</body></html>"
SIZE, SUBJECT = 300, 10
TILE, BUNDLE, TOP, RECORDS = "tile/0/000", "tile/entries/000", "tile/1/000.p/1", "records/000.json"
SHARDS, HASHES = [f"index/{digit}.txt" for digit in "0123456789abcdef"], "index/hashes.json"


def build_world(home):
    """An honest log in two stages, and what an operator with the key or a forger could make."""
    log = Log(home, pages=False)
    first, rest = chain(20), [capsule(by=None) for _ in range(SIZE - 20)]
    log.add(*first[:5])
    tiny = log.copy("tiny")
    log.add(*first[5:])
    early = log.copy("early")
    log.add(*rest)
    forks = {}
    for name, count in (("fork", SIZE - 20), ("longer_fork", SIZE), ("shorter_fork", 30)):
        with another_machine():
            forks[name] = early.copy(name)
            forks[name].add(*(capsule(by=None) for _ in range(count)))
    forged = Log(home / "forger", pages=False)
    forged.add(*first, *rest)
    sites = {"honest": log, "tiny": tiny, "early": early, "forged": forged, **forks}
    for each in sites.values():
        shutil.rmtree(each.site / "verify")
    return SimpleNamespace(
        vkey=log.vkey,
        subject=first[SUBJECT],
        index=f"index/{first[SUBJECT]['capsule_id'][0]}.txt",
        **{name: each.site for name, each in sites.items()},
    )


class Host(PagesServer):
    """Files are looked up in `changes` first: bytes, None for 404, a status, or a stream."""

    def __init__(self, world):
        super().__init__(world.honest, 0, "/some/where/")
        self.world, self.RequestHandlerClass = world, _Handler
        self.reset()

    def reset(self):
        self.root, self.changes, self.cors = self.world.honest, {}, True

    def read(self, path):
        return (self.root / path).read_bytes()


class _Handler(PagesHandler):
    def send_header(self, name, value):
        if self.server.cors or not name.startswith("Access-Control"):
            super().send_header(name, value)

    def do_GET(self):
        change = self.server.changes.get(self.path.removeprefix(self.server.prefix), "none")
        if change == "none":
            super().do_GET()
        elif isinstance(change, bytes):
            self._send(200, change)
        elif callable(change):
            self.send_response(200)
            self.send_header("Access-Control-Allow-Origin", "*")
            self.end_headers()
            self.close_connection = True
            for chunk in change():
                self.wfile.write(chunk)
        else:
            self._send(change or 404, b"")


def endless():
    while True:
        yield b" " * 2**20
        time.sleep(0.01)  # WebKit buffers all that it is sent, and would be busy in the next test.


def put(path, content):
    def change(host):
        name = getattr(host.world, path, path) if path == "index" else path
        edit = content if content is not endless and callable(content) else None
        host.changes[name] = edit(host.read(name)) if edit else content

    return change


def flip(at):
    return lambda data: data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


def truncate(data):
    return data[: len(data) // 2 + 1]


def serve_from(site, *paths):
    def change(host):
        folder = getattr(host.world, site)
        if not paths:
            host.root = folder
        for path in paths:
            host.changes[path] = (folder / path).read_bytes()

    return change


def swap(one, other):
    return lambda host: host.changes.update({one: host.read(other)})


def record(edit, position=SUBJECT):
    def change(data):
        records = json.loads(data)
        edit(records[position], records)
        return json.dumps(records).encode()

    return put(RECORDS, change)


def in_capsule(**members):
    return lambda one, _: one["capsule"].update(members)


def _flip_receipt(one, _):
    one["receipt"] = b64encode(flip(-2)(b64decode(one["receipt"]))).decode()


def _two_operators(data):
    lines = data.split(b"\n")
    lines[SUBJECT + 1] = lines[SUBJECT + 1].replace(b'{"capsule":{', b'{"capsule":{"operator":"B",')
    return b"\n".join(lines)


def _hide(data):
    return (
        b"".join(line for line in data.splitlines(True) if not line.endswith(b" 10\n"))
        or b"0" * 64 + b" 1\n"
    )


def _hide_child(data):
    return b"".join(line for line in data.splitlines(True) if b" 11 followed-by" not in line)


def _invent_child(data):
    return data.replace(b" 11 followed-by", b" 11 superseded-by")


# name: (what the host does, verdict on the capsule, verdict of an audit)
CASES = {
    "honest": (lambda host: None, V, V),
    "checkpoint edited": (put("checkpoint", lambda d: d.replace(b"\n300\n", b"\n299\n")), F, F),
    "checkpoint dropped": (put("checkpoint", None), I, I),
    "checkpoint truncated": (put("checkpoint", truncate), I, I),
    "checkpoint swapped for another key's": (serve_from("forged", "checkpoint"), F, F),
    "checkpoint replayed, its partial tiles gone": (serve_from("early", "checkpoint"), V, V),
    "checkpoint older than the page": (serve_from("tiny", "checkpoint"), I, V),
    "checkpoint with CRLF": (put("checkpoint", lambda d: d.replace(b"\n", b"\r\n")), I, I),
    "checkpoint is a web page": (put("checkpoint", HTML), I, I),
    "checkpoint endless": (put("checkpoint", endless), I, I),
    "tile edited": (put(TILE, flip(5000)), F, F),
    "tile dropped": (put(TILE, None), I, I),
    "tile truncated": (put(TILE, truncate), I, I),
    "tile swapped": (serve_from("fork", TILE), F, F),
    "tile is a web page": (put(TILE, HTML.ljust(8192)), I, I),
    "tile huge": (put(TILE, bytes(3_000_000)), I, I),
    "tile answers 500": (put(TILE, 500), I, I),
    "upper tile edited": (put(TOP, flip(0)), F, F),
    "upper tile dropped": (put(TOP, None), I, I),
    "bundle edited": (put(BUNDLE, flip(50)), F, F),
    "bundle dropped": (put(BUNDLE, None), I, I),
    "bundle truncated": (put(BUNDLE, truncate), I, I),
    "bundle swapped": (serve_from("forged", BUNDLE), F, F),
    "bundle replayed": (swap(BUNDLE, "tile/entries/001.p/44"), I, I),
    "bundle endless": (put(BUNDLE, endless), I, I),
    "records dropped": (put(RECORDS, None), I, I),
    "records truncated": (put(RECORDS, truncate), I, I),
    "records swapped": (swap(RECORDS, "records/001.json"), F, F),
    "records replayed": (serve_from("tiny", RECORDS), I, I),
    "records are a web page": (put(RECORDS, HTML), I, I),
    "records with CRLF": (put(RECORDS, lambda d: d.replace(b"\n", b"\r\n")), V, V),
    "records nested without end": (put(RECORDS, b"[" * 200_000), F, F),
    "capsule edited": (record(in_capsule(operator="Other")), F, F),
    "capsule edited and resealed": (
        record(lambda one, _: one.update(capsule=resealed(one["capsule"] | {"operator": "B"}))),
        F,
        F,
    ),
    "capsule replaced by another": (record(lambda one, all: one.update(all[SUBJECT + 1])), F, F),
    "capsule given text that its id omits": (record(in_capsule(signature="Approved")), F, F),
    "capsule given a float": (record(in_capsule(amount=1.0)), F, F),
    "capsule given 2^60": (record(in_capsule(amount=2**60)), F, F),
    "capsule with two operators": (put(RECORDS, _two_operators), F, F),
    "capsule withheld": (record(lambda one, _: one.update(capsule=None)), I, I),
    "ancestor edited": (record(in_capsule(operator="Other"), 3), F, F),
    "ancestor withheld": (record(lambda one, _: one.update(capsule=None), 3), I, I),
    "unrelated capsule edited": (record(in_capsule(operator="Other"), 100), V, F),
    "envelope stripped": (record(lambda one, _: one.update(envelopes=[])), F, F),
    "envelope signed again with a fresh key": (
        record(
            lambda one, _: one.update(envelopes=[b64(envelope(bare(one["capsule"]), STRANGER))])
        ),
        F,
        F,
    ),
    "receipt edited": (record(_flip_receipt), F, F),
    "receipt of another entry": (
        record(lambda one, all: one.update(receipt=all[0]["receipt"])),
        F,
        F,
    ),
    "receipt dropped": (record(lambda one, _: one.pop("receipt")), F, F),
    "index hides the capsule": (put("index", _hide), I, F),
    "index points elsewhere": (put("index", lambda d: d.replace(b" 10\n", b" 12\n")), I, F),
    "index hides a child": (put("index", _hide_child), I, F),
    "index invents a child": (put("index", _invent_child), I, F),
    "index of an earlier day": (serve_from("tiny", *SHARDS), I, I),
    "index of another history": (serve_from("fork", *SHARDS, HASHES), I, F),
    "index's hashes dropped": (put(HASHES, None), I, I),
    "index's hashes of another history": (serve_from("fork", HASHES), I, I),
    "index's hashes are a web page": (put(HASHES, HTML), I, I),
    "index dropped": (put("index", None), I, I),
    "index truncated": (put("index", lambda d: d[:-3]), I, I),
    "index is a web page": (put("index", HTML), I, I),
    "log.json names another key": (serve_from("forged", "log.json"), V, V),
    "log.json dropped": (put("log.json", None), V, V),
    "whole log signed by another key": (serve_from("forged"), F, F),
}

# For a reader who has seen the honest log before.
LATER = {
    "the same again": (lambda host: None, V, V),
    "tail rewritten with the real key": (serve_from("fork"), F, F),
    "tail rewritten and extended": (serve_from("longer_fork"), F, F),
    "tail rewritten and shortened": (serve_from("shorter_fork"), I, I),
    "tail cut": (serve_from("early"), I, I),
    "stale but consistent checkpoint": (serve_from("early", "checkpoint"), V, I),
}
