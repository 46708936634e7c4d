import contextlib
from urllib.parse import quote

import cbor2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsulelog.keys import NoteKey
from capsulelog.keys.signatures import verify_here
from capsulelog.system.loop import wait
from capsuleverify.capsule.envelope import parse_envelope
from capsuleverify.log.entry import Author, make_statement, parse_statement
from capsuleverify.log.permalink import parse_address
from capsuleverify.problems import Contradiction, Malformed, Problem, Unproven
from capsuleverify.scitt import cose
from capsuleverify.scitt.receipt import parse_receipt
from capsuleverify.tlog import tiles
from capsuleverify.tlog.checkpoint import check_signed, make_checkpoint, parse_checkpoint
from capsuleverify.tlog.note import SignatureLine, VerifierKey, parse_vkey
from capsuleverify.tlog.proof import TlogProof, parse_tlog_proof

KEY = NoteKey("log.example/a", seed=b"k" * 32)
CHECKPOINT = make_checkpoint(7, b"r" * 32, KEY.vkey, KEY.sign)
ID = "ab" * 32
STATEMENT = make_statement(
    ID, [b"envelope"], (), Author("https://log.example/a/", 5, {}, KEY.public, KEY.sign)
)


@pytest.mark.parametrize(
    ("arguments", "path"),
    [
        ((0, 0), "tile/0/000"),
        ((1, 1000, 5), "tile/1/x001/000.p/5"),
        (("entries", 1234067), "tile/entries/x001/x234/067"),
    ],
)
def test_tile_paths(arguments, path):
    assert tiles.tile_path(*arguments) == path


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n7\n", "\n07\n"),
        ("\n7\n", "\n-7\n"),
        ("\n7\n", "\n\u0667\n"),
        ("\n7\n", f"\n{2**64}\n"),
        ("\n7\n", "\n7\n\n"),
        ("cnI=\n", "cnJ=\n"),
        ("cnI=\n", "\n"),
        ("\n", "\r\n"),
        ("\n\n", "\n"),
        ("— ", "- "),
    ],
)
def test_a_malformed_checkpoint_is_refused(old, new):
    assert old in str(CHECKPOINT)
    with pytest.raises(Malformed):
        parse_checkpoint(str(CHECKPOINT).replace(old, new).encode())


def test_unknown_signatures_are_ignored_but_a_false_one_in_the_logs_name_is_not():
    strangers = [SignatureLine(f"w{n}", b"1234", b"junk") for n in range(20)]
    wait(
        check_signed(
            parse_checkpoint(str(CHECKPOINT.signed_also(*strangers)).encode()),
            KEY.vkey,
            verify_here,
        )
    )
    false = str(CHECKPOINT) + str(SignatureLine(KEY.vkey.name, KEY.vkey.id, bytes(64)))
    with pytest.raises(Contradiction, match="not valid"):
        wait(check_signed(parse_checkpoint(false.encode()), KEY.vkey, verify_here))


@pytest.mark.parametrize(
    ("checkpoint", "key", "message"),
    [
        (CHECKPOINT, NoteKey("log.example/a"), "not signed by this key"),
        (make_checkpoint(0, b"r" * 32, KEY.vkey, KEY.sign), KEY, "wrong root"),
    ],
)
def test_a_checkpoint_that_is_not_this_keys(checkpoint, key, message):
    with pytest.raises(Contradiction, match=message):
        wait(check_signed(checkpoint, key.vkey, verify_here))


def test_the_key_of_a_log_with_another_name_accuses_nobody():
    with pytest.raises(Unproven, match="but the key is for"):
        wait(check_signed(CHECKPOINT, NoteKey("log.example/b", seed=KEY.seed).vkey, verify_here))


@pytest.mark.parametrize(
    "text", ["", "a+b", "a+00000000+AA==", str(KEY.vkey).replace("/a+", "/b+"), KEY.line()]
)
def test_a_bad_vkey_is_refused_without_being_echoed(text):
    with pytest.raises(Malformed) as caught:
        parse_vkey(text)
    assert KEY.line()[-20:] not in str(caught.value)


def test_tlog_proof_round_trip():
    proof = TlogProof(3, [b"a" * 32, b"b" * 32], CHECKPOINT)
    assert parse_tlog_proof(str(proof).encode()) == proof
    assert parse_tlog_proof(str(proof).replace("index", "extra YQ==\nindex").encode()) == proof
    with pytest.raises(Malformed):
        parse_tlog_proof(str(proof).replace("@v1", "@v2").encode())


@pytest.mark.parametrize(
    "change",
    [
        {1: -7},
        {1: -8.0},
        {2: [15]},
        {4: "key"},
        {15: None},
        {"claims": {1: 1}},
        {"claims": {2: "cd" * 32}},
        {"claims": {6: -1}},
        {"claims": {6: 2**62}},
        {"claims": {"producer_envelopes": [b"short"]}},
        {"claims": {"producer_envelopes": [bytes(32)] * 17}},
    ],
)
def test_a_statement_with_our_content_type_must_be_sound(change):
    message = cose.parse(STATEMENT)
    claims = message.protected[15] | change.get("claims", {})
    protected = (
        message.protected | {15: claims} | {k: v for k, v in change.items() if k != "claims"}
    )
    with pytest.raises(Malformed):
        parse_statement(
            cose.serialize(cbor2.dumps(protected, canonical=True), {}, message.payload, b"")
        )


def test_an_entry_of_another_kind_is_not_a_statement():
    assert parse_statement(STATEMENT).capsule_id == ID
    assert parse_statement(b"plain text") is None
    assert parse_statement(STATEMENT.replace(b"capsule-id", b"capsule-xx")) is None


cbor_values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**64), 2**64) | st.binary(max_size=33) | st.floats(),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(st.sampled_from([1, 3, 4, 15, 395, 396, -1]), inner)
    ),
)


@given(cbor_values, cbor_values, cbor_values, st.binary())
def test_parsers_raise_only_problems(protected, unprotected, payload, noise):
    message = cose.TAG + cbor2.dumps(
        [cbor2.dumps(protected), unprotected, payload, b""], canonical=True
    )
    for data in (message, noise, cose.TAG + noise):
        for parse in (
            parse_envelope,
            lambda d: parse_receipt(d, bytes(32)),
            parse_checkpoint,
            parse_tlog_proof,
        ):
            with pytest.raises(Problem):
                parse(data)
        with contextlib.suppress(Problem):
            assert parse_statement(data) is None


VKEY = str(VerifierKey("h/a", 1, b"\xfb\xff" * 16))  # Its base64 has both + and /.


@pytest.mark.parametrize(
    ("url", "log", "target"),
    [
        (f"https://h/a/c/ab/{ID}.html#key={VKEY}", "https://h/a/", ID),
        (
            f"https://h/a/c/ab/{ID}?utm=1#id=5&log=https://evil/&key={quote(VKEY, safe='')}",
            "https://h/a/",
            ID,
        ),
        (f"https://h/a/verify/#id=5&key={VKEY}", "https://h/a/", 5),
        (
            f"file:///v.html#log=https%3A%2F%2Fo%2Fb&id={ID.upper()}&key={VKEY}",
            "https://o/b/",
            ID,
        ),
    ],
)
def test_links(url, log, target):
    assert parse_address(url)[:3] == (log, target, VKEY)
