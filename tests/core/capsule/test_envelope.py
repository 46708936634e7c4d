"""Reading a producer's header once gives just what reading each envelope whole does."""

import random
from collections import Counter

import cbor2

from capsuleverify.capsule import envelope
from capsuleverify.scitt import cose


def outcome(parse, *arguments):
    try:
        return parse(*arguments)
    except envelope.EnvelopeError as error:
        return error.code, str(error)


def mutant(rng, keys):
    """An envelope and its id. Its parts may have other lengths, and hold what looks like CBOR."""

    def part(usual):
        length = rng.choice([usual] * 12 + [0, usual - 1, usual + 1, 30, 98, 100, 300])
        framed = rng.randbytes(300) + b"\x58\x20" + rng.randbytes(32) + b"\x58\x40" + bytes(64)
        return rng.choice([framed[: -length - 1 : -1][::-1], rng.randbytes(length), bytes(length)])

    header = {1: cose.EDDSA, 3: cose.CAPSULE_ID_TYPE, 4: rng.choice(keys)}
    header |= rng.choice([{}] * 20 + [{1: -7}, {3: "other"}, {4: b""}, {5: 0}, {"a": 0}])
    protected = cbor2.dumps(dict(rng.sample(list(header.items()), len(header))))
    payload = part(32)
    data = cose.serialize(protected, rng.choice([{}] * 20 + [{1: 1}]), payload, part(64))
    for _ in range(rng.choice([0, 0, 1, 1, 2])):
        at = rng.choice([rng.randrange(len(data)), max(0, len(data) - rng.randrange(62, 103))])
        data = data[:at] + rng.randbytes(rng.randrange(2)) + data[at + rng.randrange(2) :]
    return data, payload.ljust(32)[:32].hex()


def test_an_envelope_is_read_the_same_either_way():
    rng, seen = random.Random(1), Counter()
    keys = [rng.randbytes(32) for _ in range(3)]
    for _ in range(10_000):
        data, named = mutant(rng, keys)
        asked = rng.choice([named, named, None, "ab" * 32])
        whole = outcome(envelope._parse, data, asked)
        assert outcome(envelope.parse_envelope, data, asked) == whole, data.hex()
        sound = isinstance(whole, envelope.Envelope)
        seen[("usual" if len(whole.signature.value) == 64 else "odd") if sound else whole[0]] += 1
    assert len(seen) == 8, seen
    assert min(seen["usual"], seen["odd"], seen["envelope_malformed"]) > 500, seen
