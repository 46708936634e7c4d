"""The tile writer and the tile reader, against RFC 9162's recursive definitions."""

import random
from functools import cache
from hashlib import sha256

import pytest

from capsulelog.log.state import Edge
from capsulelog.system.loop import wait
from capsuleverify.problems import Contradiction, Missing
from capsuleverify.tlog import merkle
from capsuleverify.tlog.tree import Tree


def entry(position):
    return b"entry %d" % position


def split(count):
    return 1 << (count - 1).bit_length() - 1


@cache
def mth(start, end):
    if end - start < 2:
        return sha256(b"\0" + entry(start) if end > start else b"").digest()
    middle = start + split(end - start)
    return sha256(b"\1" + mth(start, middle) + mth(middle, end)).digest()


def path(index, start, end):
    if end - start == 1:
        return []
    middle = start + split(end - start)
    if index < middle:
        return [*path(index, start, middle), mth(middle, end)]
    return [*path(index, middle, end), mth(start, middle)]


def subproof(old, start, end, whole=True):
    if old == end:
        return [] if whole else [mth(start, end)]
    middle = start + split(end - start)
    if old <= middle:
        return [*subproof(old, start, middle, whole), mth(middle, end)]
    return [*subproof(old, middle, end, False), mth(start, middle)]


def tree_of(files, size, read=None):
    async def fetch(name, limit):
        if read is not None:
            read.append(name)
        if name not in files:
            raise Missing(name)
        return files[name]

    return Tree(fetch, size, mth(0, size))


def grow(stops):
    """Append up to each stop in turn, starting each time from the files alone."""
    files, size = {}, 0
    for stop in stops:
        read = []
        edge = Edge(tree_of(files, size, read))
        assert all(".p/" in name for name in read), "an append reads only the right edge"
        while edge.size < stop:
            end = min(stop, edge.size - edge.size % 256 + 256)
            full = edge.extend(list(map(entry, range(edge.size, end))))
            assert not full.keys() & files.keys()
            files |= full
        assert all(files.setdefault(name, data) == data for name, data in edge.partial().items())
        size = stop
        assert edge.frontier().root() == mth(0, size)
    return files


@pytest.mark.parametrize("size", [0, 1, 255, 256, 257, 65_536, 70_000])
def test_a_tree_is_the_same_however_its_appends_are_split(size):
    at_once, rng = grow([size]), random.Random(size)
    edges = [stop for stop in (1, 255, 256, 257, 511, 512, 65_535, 65_536, 65_537) if stop < size]
    for stops in (edges, sorted(rng.sample(range(size), min(size, 40)))):
        files = grow([*stops, size])
        assert at_once.items() <= files.items()
        assert all(".p/" in name for name in files.keys() - at_once.keys())


@pytest.mark.parametrize("size", [*range(1, 20), 256, 257, 700, 70_000])
def test_proofs_from_tiles_are_those_of_the_rfc(size):
    tree, rng = tree_of(grow([size]), size), random.Random(size)
    for index in {0, size - 1, *rng.sample(range(size), min(size, 20))}:
        proof = wait(tree.inclusion_proof(index))
        assert proof == path(index, 0, size)
        merkle.check_inclusion(index, size, mth(index, index + 1), proof, tree.root)
        old = index + 1
        proof = wait(tree.consistency_proof(old))
        assert proof == subproof(old, 0, size)
        merkle.check_consistency(old, size, wait(tree.root_at(old)), tree.root, proof)
        with pytest.raises(Contradiction):
            merkle.check_consistency(old, size, bytes(32), tree.root, proof)


@pytest.mark.parametrize("size", range(1, 35))
def test_an_inclusion_proof_has_one_shape(size):
    for index in range(size):
        leaf, proof = mth(index, index + 1), path(index, 0, size)
        assert merkle.root_from_inclusion(index, size, leaf, proof) == mth(0, size)
        shorter = [proof[:-1], [*proof[:-1], bytes(31)]] if proof else []
        for wrong in ([*proof, leaf], *shorter):
            with pytest.raises(Contradiction, match="wrong shape"):
                merkle.root_from_inclusion(index, size, leaf, wrong)


@pytest.mark.parametrize(
    "name", ["tile/entries/000", "tile/0/000", "tile/1/000", "tile/2/000.p/1", "tile/0/273.p/112"]
)
def test_no_byte_of_a_tile_goes_unchecked(name):
    files = grow([70_000])
    files[name] = files[name][:-1] + bytes([files[name][-1] ^ 1])
    with pytest.raises(Contradiction):
        wait(tree_of(files, 70_000).bundle.get(0))


def test_a_full_tile_stands_in_for_a_removed_partial_one():
    assert wait(tree_of(grow([300]), 5).bundle.get(0)) == list(map(entry, range(5)))
