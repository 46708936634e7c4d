import pytest

from plimsoll.builder import KEY, KEY_ID, NS, STRANGER, Bundle, one_call, refusal, run_import

SUBJECT = {"name": "run-record", "digest": {"sha256": "0" * 64}}
NOT_A_STATEMENT = "not an in-toto v1 statement"


def replacing(old, new):
    return {"edit": lambda payload: payload.replace(old, new, 1)}


ANY_ENVELOPE = {
    "payload type": ({"payload_type": "application/json"}, "payload type “application/json”"),
    "forged": ({"signers": [(KEY_ID, STRANGER)]}, "no valid signature"),
    "not JSON": ({"edit": lambda payload: b"\xff"}, "not UTF-8"),
    "trailing data": ({"edit": lambda payload: payload + b"{}"}, "Extra data"),
    "BOM": ({"edit": lambda payload: b"\xef\xbb\xbf" + payload}, "byte-order mark"),
    "repeated name": (replacing(b"{", b'{"_type":"",'), "two “_type” members"),
    "cased name": (replacing(b"predicateType", b"PredicateType"), NOT_A_STATEMENT),
    "unknown name": ({"statement": {"note": 1}}, NOT_A_STATEMENT),
    "statement type": (replacing(b"Statement/v1", b"Statement/v0.1"), NOT_A_STATEMENT),
    "no subject": ({"statement": {"subject": []}}, NOT_A_STATEMENT),
    "two subjects": ({"statement": {"subject": [SUBJECT] * 2}}, NOT_A_STATEMENT),
    "subject member": (replacing(b'{"name"', b'{"uri":"","name"'), NOT_A_STATEMENT),
    "second digest": (replacing(b'{"sha256"', b'{"md5":"","sha256"'), NOT_A_STATEMENT),
    "no predicate": ({"statement": {"predicate": None}}, NOT_A_STATEMENT),
    "subject name": (replacing(b'"name":"', b'"name":"x'), "the subject is not"),
    "subject digest": (replacing(b'"sha256":"', b'"sha256":"0'), "the subject is not"),
    "predicate type": ({"statement": {"predicateType": NS + "other/v1"}}, "predicate type"),
    "predicate member": ({"claims": {"Session": ""}}, "unknown member, “Session”"),
    "odd predicate member": ({"claims": {"session\0\ud800": ""}}, "unknown member"),
}
PLACES = {
    "record": lambda bent: one_call(envelope=bent),
    "link": lambda bent: one_call(link=bent),
    "close": lambda bent: Bundle().close(**bent).call().checkpoint(),
    "checkpoint": lambda bent: Bundle().checkpoint(**bent).call().checkpoint(),
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(("bent", "cause"), ANY_ENVELOPE.values(), ids=ANY_ENVELOPE)
def test_every_envelope_is_strict(tmp_path, place, bent, cause):
    message = refusal(tmp_path, PLACES[place](bent))
    assert message.startswith("line 1 of the bundle: ")
    assert cause in message


@pytest.mark.parametrize(
    ("claims", "cause"),
    [
        ({"sequence": "0"}, "wrong type"),
        ({"sequence": 0.0}, "wrong type"),
        ({"sequence": False}, "wrong type"),
        ({"warm": 0}, "wrong type"),
        ({"policy": None}, "wrong type"),
        ({"sequence": -1}, "out of range"),
        ({"ended_unix_ms": 2**63}, "out of range"),
        ({"policy": "\ud800"}, "out of range"),
    ],
)
def test_predicate_members_are_typed(tmp_path, claims, cause):
    assert cause in refusal(tmp_path, one_call(envelope={"claims": claims}))


@pytest.mark.parametrize(
    "signers", [[("", KEY)], [("other", STRANGER), (KEY_ID, STRANGER), (KEY_ID, KEY)]]
)
def test_one_valid_signature_is_enough_on_a_record(tmp_path, signers):
    assert len(run_import(tmp_path, one_call(envelope={"signers": signers}))) == 1


@pytest.mark.parametrize(
    ("place", "signers", "cause"),
    [
        ("record", [], "no valid signature"),
        ("record", [("other", KEY)], "no valid signature"),
        ("link", [], "exactly one signature"),
        ("link", [(KEY_ID, KEY)] * 2, "exactly one signature"),
        ("link", [("", KEY)], f"the harness key is {KEY_ID}"),
        ("link", [("other", STRANGER)], "names the key “other”"),
    ],
)
def test_who_must_sign(tmp_path, place, signers, cause):
    assert cause in refusal(tmp_path, PLACES[place]({"signers": signers}))
