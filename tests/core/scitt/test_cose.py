"""The strict CBOR decoder's quick test accepts just what its rule does."""

import random
import struct

import cbor2

from capsuleverify.problems import Malformed
from capsuleverify.scitt import cose


def is_shortest(data):
    try:
        value = cbor2.loads(
            data, semantic_decoders=cose._NO_TAGS, allow_indefinite=False, max_depth=16
        )
        return len(cbor2.dumps(value, canonical=True)) == len(data)
    except (cbor2.CBORError, ValueError, TypeError):
        return False


def is_decoded(data):
    try:
        cose.decode(data)
    except Malformed:
        return False
    return True


def item(rng, depth=0):
    """CBOR that may have padded numbers and floats, and repeated or unsorted keys."""
    kind = rng.randrange(5 if depth < 2 else 3)
    if kind == 0:
        width = rng.randrange(4)
        return bytes([24 + width]) + rng.choice([1, 24, 255]).to_bytes(1 << width)
    if kind == 1:
        exact = rng.choice("efd")
        [number] = struct.unpack(exact, rng.randbytes(struct.calcsize(exact)))
        width = rng.randrange("efd".index(exact), 3)
        return bytes([0xF9 + width]) + struct.pack(">" + "efd"[width], number)
    if kind == 2:
        return cbor2.dumps(rng.choice([1, -8, True, None, "text", rng.randbytes(4), bytes(4)]))
    count = rng.randrange(4)
    head, parts = (0x80, count) if kind == 3 else (0xA0, 2 * count)
    return bytes([head + count]) + b"".join(item(rng, depth + 1) for _ in range(parts))


def test_the_quick_test_agrees_with_the_rule():
    rng, accepted = random.Random(1), 0
    for _ in range(20_000):
        data = item(rng) + rng.randbytes(rng.choice([0, 0, 0, 1, 4, 6]))
        assert is_decoded(data) == is_shortest(data), data.hex()
        accepted += is_decoded(data)
    assert 2000 < accepted < 18_000
