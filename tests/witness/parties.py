"""Hosts, witnesses and other people's logs, all on loopback."""

import json
from hashlib import sha256
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.mldsa import MLDSA44PrivateKey

import capsulelog
from capsulelog.extras.server import PagesHandler, PagesServer
from capsulelog.keys import NoteKey, load_witness_key
from capsuleverify.text import unb64
from capsuleverify.tlog import merkle, tiles
from capsuleverify.tlog.checkpoint import make_checkpoint, parse_checkpoint
from capsuleverify.tlog.cosignature import make_cosignature
from capsuleverify.tlog.note import ML_DSA_44, SignatureLine, VerifierKey
from support import snapshot
from support.logs import another_machine


class Handler(PagesHandler):
    def do_GET(self):
        path = self.path.removeprefix("/")
        self.server.asked.append(path)
        if reply := self.server.interfere(path):
            self.reply(*reply)
        else:
            super().do_GET()

    def reply(self, status, body=b"", headers=None):
        self._send(status, body, **headers or {})

    def send_header(self, name, value):
        if self.server.cors or name != "Access-Control-Allow-Origin":
            super().send_header(name, value)

    def parse_request(self):
        return not self.server.down and super().parse_request()

    def handle_one_request(self):
        super().handle_one_request()
        self.close_connection |= self.server.down


class Host(PagesServer):
    """A static host. `interfere(path)` may answer (status, body, headers) in its place."""

    cors, down = True, False

    def __init__(self, root, handler=Handler):
        super().__init__(root, 0)
        self.RequestHandlerClass, self.asked, self.interfere = handler, [], lambda path: None

    def stop(self):
        self.down = True
        self.shutdown()
        self.server_close()


def folder_of(top, vkey):
    return Path(top) / sha256(vkey.partition("+")[0].encode()).hexdigest()


def checkpoint_at(folder):
    return parse_checkpoint((folder / "checkpoint").read_bytes())


def signers_at(folder):
    return [line.name for line in checkpoint_at(folder).note.lines]


def add_line(folder, line):
    (folder / "checkpoint").write_text(str(checkpoint_at(folder).signed_also(line)))


def flip(path, at=-1):
    data = bytearray(path.read_bytes())
    data[at] ^= 1
    path.write_bytes(data)


def shown(top):
    """What a host would serve of a mirror."""
    return {path: data for path, data in snapshot(top).items() if not path.startswith(".")}


def fork_of(log, *capsules, name="fork"):
    """A second history, from the log as it is now."""
    twin = log.copy(name)
    with another_machine():
        twin.add(*capsules)
    return twin


class Witness:
    def __init__(self, home, name):
        self.name, self.key, self.top = name, home / f"{name}.key", home / name
        self.vkey, self.url = capsulelog.witness_key(f"{name}.example", self.key), ""

    def host(self, serve):
        self.server = serve(Host(self.top))
        self.url = self.server.url
        return self

    def mirror(self, log, source=None, **options):
        trust = {} if "policy" in options else {"log_key": log.vkey}
        source = source or log.site
        return capsulelog.mirror(source, self.top, witness_key=self.key, **trust | options)

    def folder(self, log):
        return folder_of(self.top, log.vkey)


class QuantumWitness:
    """Signs with ML-DSA-44. The message is spelt out from the specification, not from our code."""

    name, url = "quantum", ""

    def __init__(self):
        self._private = MLDSA44PrivateKey.generate()
        public = self._private.public_key().public_bytes_raw()
        self.key = VerifierKey("quantum.example", ML_DSA_44, public)
        self.vkey = str(self.key)

    def line(self, checkpoint, time=1_700_000_000):
        origin, stamp = checkpoint.origin.encode(), time.to_bytes(8)
        message = (
            b"subtree/v1\n\x00\x0fquantum.example"
            + stamp
            + bytes([len(origin)])
            + origin
            + (0).to_bytes(8)
            + checkpoint.size.to_bytes(8)
            + checkpoint.root
        )
        return SignatureLine(self.key.name, self.key.id, stamp + self._private.sign(message))


def write_policy(home, log, witnesses, threshold="all"):
    lines = [
        f"log {log.vkey}",
        *(f"witness {w.name} {w.vkey} {w.url}" for w in witnesses),
        f"group enough {threshold} {' '.join(w.name for w in witnesses)}",
        "quorum enough\n",
    ]
    (home / "policy").write_text("\n".join(lines))
    return home / "policy"


def save(path, value):
    path.write_text(json.dumps(value))
    return path


def root_of(hashes):
    if len(hashes) < 2:
        return hashes[0] if hashes else sha256().digest()
    half = 1 << (len(hashes) - 1).bit_length() - 1
    return sha256(b"\1" + root_of(hashes[:half]) + root_of(hashes[half:])).digest()


class PlainLog:
    """A tiled log of something other than capsules."""

    def __init__(self, site, origin="plain.example/log", seed=b"k" * 32):
        self.site, self.signer = site, NoteKey(origin, seed=seed)
        self.vkey = str(self.signer.vkey)

    def show(self, size, forked_at=None):
        """Sign a tree of this size. Its entries from `forked_at` on are of another history."""
        turn = size if forked_at is None else forked_at
        entries = [b"%s %d" % (b"entry" if n < turn else b"other", n) for n in range(size)]
        return self.show_entries(entries)

    def show_entries(self, entries):
        row = leaves = [sha256(b"\0" + entry).digest() for entry in entries]
        self._write("entries", [len(entry).to_bytes(2) + entry for entry in entries])
        for level in range(8):
            self._write(level, row)
            row = [root_of(row[at : at + 256]) for at in range(0, len(row) - 255, 256)]
        checkpoint = make_checkpoint(
            len(leaves), root_of(leaves), self.signer.vkey, self.signer.sign
        )
        self.site.mkdir(exist_ok=True)
        (self.site / "checkpoint").write_text(str(checkpoint))
        return self

    def _write(self, level, items):
        for at in range(0, len(items), 256):
            path = self.site / tiles.tile_path(level, at // 256, len(items[at : at + 256]))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(b"".join(items[at : at + 256]))


class Posts(Handler):
    def do_POST(self):
        assert self.path == "/add-checkpoint"
        self.reply(*self.server.answer(self.rfile.read(int(self.headers["Content-Length"]))))


class Live(Witness):
    """A witness that speaks tlog-witness. Its `server.answer` can be replaced."""

    def __init__(self, home, serve, name="live"):
        super().__init__(home, name)
        self.server = serve(Host(self.top, Posts))
        self.url, self.server.answer = self.server.url, self.answer
        self.size, self.root, self.olds = 0, b"", []

    def line(self, checkpoint):
        key = load_witness_key(self.key)
        return make_cosignature(checkpoint, 1_700_000_000, key.vkey, key.sign)

    def answer(self, request):
        top, _, note = request.partition(b"\n\n")
        first, *proof = top.decode().split("\n")
        self.offered = head = parse_checkpoint(note)
        self.olds.append(int(first.removeprefix("old ")))
        if self.olds[-1] != self.size:
            return 409, b"%d\n" % self.size
        if self.size:
            merkle.check_consistency(
                self.size, head.size, self.root, head.root, [*map(unb64, proof)]
            )
        assert self.size or not proof
        self.size, self.root = head.size, head.root
        return 200, str(self.line(head)).encode()


def cosign(log, *witnesses, threshold="all", **options):
    policy = write_policy(log.home, log, witnesses, threshold)
    return capsulelog.cosign(log.site, policy, **options)
