from hashlib import sha256

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from capsulelog.keys import NoteKey
from capsulelog.keys.signatures import verify_here
from capsulelog.system.loop import wait
from capsuleverify.problems import Contradiction
from capsuleverify.tlog.checkpoint import make_checkpoint
from capsuleverify.tlog.cosignature import cosigned_at, make_cosignature
from capsuleverify.tlog.note import COSIGNATURE_V1, Note
from witness.parties import QuantumWitness


def head(size=5, root=b"r" * 32, origin="log.example"):
    key = NoteKey(origin)
    return make_checkpoint(size, root, key.vkey, key.sign)


class ClassicWitness:
    def __init__(self):
        self.signer = NoteKey("classic.example", COSIGNATURE_V1)
        self.key = self.signer.vkey

    def line(self, checkpoint, time=1_700_000_000):
        return make_cosignature(checkpoint, time, self.key, self.signer.sign)


@pytest.fixture(params=[ClassicWitness, QuantumWitness])
def signer(request):
    return request.param()


def time_of(signer, *lines, checkpoint=None):
    checkpoint = checkpoint or head()
    bearing = checkpoint._replace(note=Note(checkpoint.note.text, lines))
    return wait(cosigned_at(bearing, signer.key, verify_here))


def test_ours_is_cosignature_v1():
    signer = ClassicWitness()
    line, public = signer.line(head(), 1679315147), signer.key.public
    assert line.key_id == sha256(b"classic.example\n\x04" + public).digest()[:4]
    assert line.value[:8] == bytes.fromhex("00000000641850cb")
    message = "cosignature/v1\ntime 1679315147\n" + head().note.text
    Ed25519PublicKey.from_public_bytes(public).verify(line.value[8:], message.encode())


@pytest.mark.parametrize("time", [0, 1_700_000_000, 2**63 - 1])
def test_the_time_is_read(signer, time):
    assert time_of(signer, signer.line(head(), time)) == time


def test_the_latest_of_several_times_is_taken(signer):
    assert time_of(signer, *(signer.line(head(), time) for time in (1, 3, 2))) == 3


def test_another_key_with_the_same_name_is_ignored(signer):
    assert time_of(signer, type(signer)().line(head())) is None


@pytest.mark.parametrize(
    "other",
    [head(size=6), head(root=b"s" * 32), head(origin="other.example")],
    ids=["size", "root", "origin"],
)
def test_it_is_bound_to_its_checkpoint(signer, other):
    with pytest.raises(Contradiction, match="not valid"):
        time_of(signer, signer.line(other))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda value: bytes(8) + value[8:],
        lambda value: value[:20] + bytes([value[20] ^ 1]) + value[21:],
        lambda value: value[:-1],
        lambda value: value + b"\0",
        lambda value: value[8:],
        lambda value: value[:3],
    ],
    ids=["time", "bit", "short", "long", "no time", "stub"],
)
def test_a_false_line_contradicts_even_beside_a_true_one(signer, spoil):
    line = signer.line(head())
    with pytest.raises(Contradiction, match="not valid"):
        time_of(signer, line, line._replace(value=spoil(line.value)))


def test_a_time_out_of_range_is_refused(signer):
    with pytest.raises(Contradiction, match="not valid"):
        time_of(signer, signer.line(head(), 2**63))


def test_an_origin_too_long_for_ml_dsa_is_refused():
    signer = QuantumWitness()
    with pytest.raises(Contradiction, match="too long"):
        time_of(signer, signer.line(head()), checkpoint=head(origin="x" * 256))


def test_only_ed25519_covers_extension_lines():
    extended = head()._replace(note=Note(head().note.text + "more\n", ()))
    quantum, classic = QuantumWitness(), ClassicWitness()
    assert time_of(quantum, quantum.line(head()), checkpoint=extended)
    assert time_of(classic, classic.line(extended), checkpoint=extended)
    with pytest.raises(Contradiction):
        time_of(classic, classic.line(head()), checkpoint=extended)
