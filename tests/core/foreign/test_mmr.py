"""Our Merkle Mountain Range against the reference's proofs, and against every change to one."""

from functools import cache
from hashlib import sha256

import pytest
from cll.checkpoint import MemoryNodeStore, core
from hypothesis import given
from hypothesis import strategies as st

from capsuleverify.foreign import mmr
from capsuleverify.problems import Contradiction

ENTRIES = [sha256(bytes([n])).digest() for n in range(70)]
SIZES = st.integers(1, len(ENTRIES))


@cache
def nodes():
    store = MemoryNodeStore()
    for entry in ENTRIES:
        core.add_leaf(store, core.leaf_hash(entry))
    return store


def root(leaves):
    return core.root_from_peaks(list(map(nodes().node, core.peaks(core.node_count(leaves)))))


def raw(hashes):
    return list(map(bytes.fromhex, hashes))


def spoilt(hashes):
    """The list with each hash changed, each dropped, and one more."""
    for at in range(len(hashes)):
        yield [*hashes[:at], bytes(32), *hashes[at + 1 :]]
        yield [*hashes[:at], *hashes[at + 1 :]]
    yield [*hashes, bytes(32)]


def refused(check, *arguments):
    with pytest.raises(Contradiction):
        check(*arguments)


@given(st.integers(0, 300) | st.integers(0, 2**51))
def test_the_same_numbers_are_sizes(size):
    try:
        expected = core.leaf_count(size)
    except core.InvalidArgumentError:
        refused(mmr.leaves_in, size)
    else:
        assert mmr.leaves_in(size) == expected


def test_an_empty_range_has_a_root_of_zeros():
    assert mmr.root_of([], 0) == root(0) == bytes(32)


@given(SIZES, st.data())
def test_inclusion(leaves, data):
    index = data.draw(st.integers(0, leaves - 1))
    theirs = core.inclusion_proof(nodes(), index, core.node_count(leaves))
    proof = mmr.InclusionProof(*map(raw, (theirs.witness, theirs.peaks_left, theirs.peaks_right)))
    entry, tree = ENTRIES[index], (leaves, root(leaves))
    mmr.check_inclusion(entry, index, proof, *tree)

    refused(mmr.check_inclusion, bytes(32), index, proof, *tree)
    for other in {*range(leaves + 2)} - {index}:
        refused(mmr.check_inclusion, entry, other, proof, *tree)
    for name, hashes in proof._asdict().items():
        for wrong in spoilt(hashes):
            refused(mmr.check_inclusion, entry, index, proof._replace(**{name: wrong}), *tree)


@given(SIZES, st.data())
def test_a_tail(leaves, data):
    first = data.draw(st.integers(0, leaves - 1))
    left = raw(core.range_proof(nodes(), first, leaves - 1, core.node_count(leaves)).witness)
    entries, tree = ENTRIES[first:leaves], (leaves, root(leaves))
    mmr.check_tail(entries, left, *tree)

    for wrong in spoilt(left):
        refused(mmr.check_tail, entries, wrong, *tree)
    for wrong in spoilt(entries):
        refused(mmr.check_tail, wrong, left, *tree)


@given(SIZES, st.data())
def test_an_extension(leaves, data):
    old = data.draw(st.integers(1, leaves))
    theirs = core.consistency_proof(nodes(), core.node_count(old), core.node_count(leaves))
    paths = list(map(raw, theirs.witness))
    proof = mmr.Extension(raw(theirs.old_peaks), paths, raw(theirs.new_peaks))
    trees = old, root(old), leaves, root(leaves)
    mmr.check_extension(proof, *trees)

    for name in ("old_peaks", "new_peaks"):
        for wrong in spoilt(getattr(proof, name)):
            refused(mmr.check_extension, proof._replace(**{name: wrong}), *trees)
    for at, path in enumerate(paths):
        for wrong in spoilt(path):
            changed = proof._replace(paths=[*paths[:at], wrong, *paths[at + 1 :]])
            refused(mmr.check_extension, changed, *trees)
    refused(mmr.check_extension, proof._replace(paths=paths[1:]), *trees)
    if old < leaves:
        backwards = mmr.Extension(proof.new_peaks, [[]] * len(proof.new_peaks), proof.old_peaks)
        refused(mmr.check_extension, backwards, *trees[2:], *trees[:2])
