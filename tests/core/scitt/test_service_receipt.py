"""Other services' receipts: what holds, what contradicts, and what is only unknown."""

import cbor2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsulelog.keys.signatures import verify_here
from capsulelog.system.loop import wait
from capsuleverify.problems import Contradiction, Malformed, Problem, Unproven
from capsuleverify.scitt import foreign
from capsuleverify.scitt.service_keys import parse_service_keys
from capsuleverify.scitt.service_receipt import MOUNTAIN_RANGE, OtherService, check_receipt
from support.services import CCF, MMR, RFC9162, Notary, digest, prove, sign1, statement

NOTARY, ENTRY = Notary(), digest(b"entry")
TREES = [RFC9162, CCF, MMR]


def check(receipt, leaves=None, keys=None, **options):
    keys = parse_service_keys(keys or cbor2.dumps(NOTARY.cose_key()))
    return wait(check_receipt(receipt, leaves or {"it": ENTRY}, keys, verify_here, **options))


@pytest.mark.parametrize("tree", TREES)
@pytest.mark.parametrize("algorithm", ["Ed25519", "ES256", "ES384", "ES512"])
def test_a_receipt_holds_for_its_entry_alone(tree, algorithm):
    notary = Notary(algorithm)
    receipt, keys = notary.receipt(ENTRY, tree), cbor2.dumps(notary.cose_key())
    proven = check(receipt, keys=keys)
    assert (proven.root, proven.issuer) == (prove(tree, ENTRY)[0].hex(), "notary.example")
    with pytest.raises(Contradiction):
        check(receipt, {"another": digest(b"another")}, keys)


@given(st.integers(1, 70), st.integers(0, 69))
def test_a_mountain_ranges_proof_leads_to_its_peak(size, number):
    peak, proof = prove(MMR, ENTRY, number % size, size)
    assert MOUNTAIN_RANGE.climb(proof, ENTRY)[:2] == (peak, number % size)


def test_an_inner_node_of_a_mountain_range_does_not_pass_for_a_leaf():
    peak, _ = prove(MMR, ENTRY, 0, 2)
    receipt = NOTARY.receipt(ENTRY, MMR, proofs=lambda _: {-1: [[2, []]]}, number=0, size=2)
    with pytest.raises(Malformed, match="leaf"):
        check(receipt, {"it": peak})


@pytest.mark.parametrize("size", [3, 7])
def test_the_proof_as_datatrails_writes_it(size):
    def inline(proof):
        return {-1: [{1: proof[0], 2: proof[1] or None}]}

    assert check(NOTARY.receipt(ENTRY, MMR, proofs=inline, size=size)).leaf_index == 2


def test_a_mountain_range_may_have_logged_something_that_wraps_the_statement():
    with pytest.raises(Unproven, match="DataTrails"):
        check(NOTARY.receipt(ENTRY, MMR), foreign.leaves_of(statement()))


def test_an_attached_root_must_be_the_one_that_the_proof_leads_to():
    receipt = NOTARY.receipt(ENTRY, attached=True)
    assert check(receipt).leaf == "it"
    with pytest.raises(Contradiction):
        check(receipt, {"another": b"another"})
    with pytest.raises(Contradiction):
        check(receipt.replace(prove(RFC9162, ENTRY)[0], bytes(32)))


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"header": {395: 99}}, "kind of tree, 99,"),
        ({"header": {395: True}}, "kind of tree, “True”,"),
        ({"header": {395: None}}, "names no kind of tree"),
        ({"header": {1: -37}}, "algorithm, -37,"),
        ({"header": {1: -7.0}}, "algorithm, “-7.0”,"),
        ({"header": {2: [999]}}, "critical header 999"),
        ({"proofs": lambda _: {-2: [b""]}}, "no proof of inclusion"),
        ({"proofs": lambda proof: {-1: [cbor2.dumps(proof)] * 17}}, "limit of 16"),
        ({"proofs": lambda proof: {-1: [proof, [1, 0, []]]}}, "other proofs"),
        ({"header": {395: CCF}, "proofs": lambda _: {-1: [{1: 0, 2: []}]}}, "mountain range"),
        ({"header": {"padding": bytes(65536)}}, "64 KiB"),
    ],
)
def test_what_is_unknown_is_named_and_contradicts_nothing(options, named):
    with pytest.raises(Unproven, match=named):
        check(NOTARY.receipt(ENTRY, **options), meant=True)


def test_the_key_is_chosen_by_its_id():
    other, receipt = Notary(kid=b"key-2", seed=2), NOTARY.receipt(ENTRY)
    assert check(receipt, keys=cbor2.dumps([other.cose_key(), NOTARY.cose_key()]))
    with pytest.raises(OtherService, match="“key-1”"):
        check(receipt, keys=cbor2.dumps([other.cose_key()]), meant=True)
    swapped = [other.cose_key() | {2: b"key-1"}, NOTARY.cose_key() | {2: b"key-2"}]
    with pytest.raises(Contradiction):
        check(receipt, keys=cbor2.dumps(swapped))


def test_a_key_with_no_id_convicts_only_a_receipt_that_it_was_meant_for():
    receipt, wrong = NOTARY.receipt(ENTRY), Notary(seed=2).public()
    assert check(receipt, keys=NOTARY.public())
    with pytest.raises(OtherService):
        check(receipt, keys=wrong)
    with pytest.raises(Contradiction):
        check(receipt, keys=wrong, meant=True)


@pytest.mark.parametrize("given_form", [statement(), statement()[1:], statement({394: [b"r"]})])
def test_ccf_logs_the_tagged_statement_whatever_form_it_is_given_in(given_form):
    receipt = NOTARY.receipt(digest(statement()), CCF)
    assert "SHA-256" in check(receipt, foreign.leaves_of(given_form)).leaf


@pytest.mark.parametrize(
    "data",
    [
        statement() + b"\0",
        statement()[:-1],
        statement({1: [[]] * 300_000}),
        statement({1: 0, 2: 0}).replace(b"\xa2\x01\x00\x02\x00", b"\xa2\x01\x00\x01\x00"),
        statement({True: 0}),
        sign1(b"", {}, [], b""),
        sign1(b"", {}, b"", None),
    ],
    ids=range(7),
)
def test_an_ambiguous_or_oversized_message_is_refused(data):
    with pytest.raises(Malformed):
        foreign.parse(data)


@given(st.sampled_from(TREES), st.integers(0, 400), st.integers(1, 255))
def test_no_changed_byte_proves_another_root_or_crashes(tree, at, flip):
    data = bytearray(NOTARY.receipt(ENTRY, tree))
    data[at % len(data)] ^= flip
    try:
        proven = check(bytes(data))
    except Problem:
        return
    # An RFC 9162 tree's size is not signed, and several sizes give a path the same shape.
    assert (tree, proven.root) == (RFC9162, prove(tree, ENTRY)[0].hex())
    assert proven.tree_size != 7
