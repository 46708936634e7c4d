"""A long JSON document is parsed an item at a time, and means what it would if parsed whole."""

import json

import pytest

import capsulelog
from capsuleverify.inputs import pieces
from capsuleverify.inputs.long_lists import cut
from support.logs import capsule, chain

CAPSULES = [*chain(2), capsule(note='é ] } " \\ 😀' * 900), capsule() | {"operator": "changed"}]
TEXTS = {
    "array": json.dumps(CAPSULES),
    "pretty": "\ufeff" + json.dumps(CAPSULES, indent=2, ensure_ascii=False).replace("\n", "\r\n"),
    "ledger": json.dumps({"ledger": CAPSULES}, indent=1),
    "several": "\n".join(json.dumps(v, indent=1) for v in (CAPSULES[:2], [], *CAPSULES[2:])),
}


def both_ways(text, monkeypatch):
    whole = capsulelog.check(text.encode())
    monkeypatch.setattr(pieces, "_LONG", 0)
    return whole.to_json(), capsulelog.check(text.encode()).to_json()


@pytest.mark.parametrize("name", TEXTS)
def test_the_result_is_the_same(name, monkeypatch):
    assert len(cut(TEXTS[name].encode())) == len(CAPSULES)
    whole, in_pieces = both_ways(TEXTS[name], monkeypatch)
    assert in_pieces == whole


@pytest.mark.parametrize(
    "text",
    [
        TEXTS["array"][:-1],
        TEXTS["array"][:-1] + ",]",
        TEXTS["array"].replace("}, {", "} {"),
        TEXTS["array"] + "x",
        json.dumps([CAPSULES[:1], 7]),
        '{"ledger": ' + TEXTS["array"] + ', "ledger": []}',
        "[" + '{"a":' * 5000,
    ],
    ids=range(7),
)
def test_what_cannot_be_cut_is_judged_whole(text, monkeypatch):
    assert cut(text.encode()) == []
    whole, in_pieces = both_ways(text, monkeypatch)
    assert in_pieces == whole


def test_an_item_is_still_parsed_strictly(monkeypatch):
    text = TEXTS["array"].replace('"operator"', '"operator": 1, "operator"', 1)
    first = both_ways(text, monkeypatch)[1]["capsules"][0]
    assert (first["where"], first["findings"][0]["code"]) == (
        "input 1:1, item 1",
        "duplicate_member",
    )


def test_too_many_values_at_once_are_refused_unparsed():
    with pytest.raises(capsulelog.CapsulelogError, match="input_too_large"):
        capsulelog.check(b'{"action_id": [' + b"{}," * 1_600_000 + b"{}]}")
