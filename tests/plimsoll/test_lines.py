import json
import random

import pytest

from capsulelog.extras.plimsoll.lines import MAX_LINE_BYTES
from plimsoll.builder import Bundle, compact, one_call, refusal, run_import

GOOD = bytes(one_call())
FIRST, LAST = GOOD.splitlines(keepends=True)
CALL = json.loads(FIRST)
LINK = CALL["link"]
SIGNATURE = LINK["signatures"][0]


def first_line(value):
    return compact(value) + b"\n" + LAST


def link(**members):
    return first_line(CALL | {"link": LINK | members})


def backwards(value):
    return dict(reversed(value.items()))


BROKEN = {
    "CRLF": (GOOD.replace(b"\n", b"\r\n"), 1, "converted to CRLF"),
    "CR": (GOOD.replace(b"\n", b"\r"), 1, "carriage return"),
    "BOM": (b"\xef\xbb\xbf" + GOOD, 1, "byte-order mark"),
    "UTF-16": (GOOD.decode().encode("utf-16"), 1, "byte-order mark"),
    "no last LF": (GOOD[:-1], 2, "line feed"),
    "blank line": (FIRST + b"\n" + LAST, 2, "blank"),
    "blank last line": (GOOD + b"\n", 3, "blank"),
    "not JSON": (b"<html>\n", 1, "not JSON"),
    "not UTF-8": (b'{"\xff":1}\n', 1, "not UTF-8"),
    "not an object": (b"[]\n", 1, "not a JSON object"),
    "deep": (b"[" * 200 + b"\n", 1, "nested"),
    "flood": (b"[" + b"{}," * 100_000 + b"{}]\n", 1, "too many members"),
    "space": (GOOD.replace(b":", b": ", 1), 1, "reformatted"),
    "needless escape": (GOOD.replace(b"request", b"\\u0072equest"), 1, "reformatted"),
    "member order": (first_line(backwards(CALL)), 1, "reformatted"),
    "unknown member": (first_line(CALL | {"note": "x"}), 1, "unknown member, “note”"),
    "repeated member": (b'{"request":"AA==",' + GOOD[1:], 1, "two “request” members"),
    "empty member": (first_line(CALL | {"response": ""}), 1, "response is empty"),
    "null member": (first_line(CALL | {"envelope": None}), 1, "envelope is empty"),
    "no link": (first_line({"envelope": CALL["envelope"]}), 1, "v0.18.0"),
    "request not text": (first_line(CALL | {"request": 7}), 1, "not base64"),
    "request unpadded": (first_line(CALL | {"request": "AA"}), 1, "not base64"),
    "envelope order": (first_line(CALL | {"link": backwards(LINK)}), 1, "in that order"),
    "envelope member": (link(note=1), 1, "an envelope is not"),
    "envelope type": (first_line(CALL | {"link": "text"}), 1, "an envelope is not"),
    "no signature list": (link(signatures=None), 1, "an envelope is not"),
    "signature order": (link(signatures=[backwards(SIGNATURE)]), 1, "a signature is not"),
    "payload spelling": (link(payload="\n" + LINK["payload"]), 1, "not canonical base64"),
    "signature spelling": (link(signatures=[SIGNATURE | {"sig": "AB=="}]), 1, "not canonical"),
    "half a surrogate pair": (link(payloadType="\ud800"), 1, "reformatted"),
}


@pytest.mark.parametrize(("data", "line", "cause"), BROKEN.values(), ids=BROKEN)
def test_a_line_has_one_spelling(tmp_path, data, line, cause):
    message = refusal(tmp_path, data)
    assert message.startswith(f"line {line} of the bundle: ")
    assert cause in message


def test_an_empty_file_is_refused(tmp_path):
    assert refusal(tmp_path, b"") == "the bundle is empty"


@pytest.mark.parametrize(("extra", "cause"), [(0, "not JSON"), (1, "over the limit of 64 MiB")])
def test_the_line_limit_counts_the_line_feed(tmp_path, extra, cause):
    assert cause in refusal(tmp_path, b"x" * (MAX_LINE_BYTES - 1 + extra) + b"\n")
    (tmp_path / "bundle.jsonl").unlink()


def test_escapes_are_those_that_go_writes(tmp_path, monkeypatch):
    envelope = CALL["envelope"]
    other = {"keyid": "<ci>", "sig": "AA=="}
    entry = CALL | {"envelope": envelope | {"signatures": [other, *envelope["signatures"]]}}
    entry["link"] = None
    assert "reformatted" in refusal(tmp_path, Bundle().entry(entry).checkpoint())

    def as_go(value):
        return compact(value).replace(b"<", b"\\u003c").replace(b">", b"\\u003e")

    monkeypatch.setattr("plimsoll.builder.compact", as_go)
    assert len(run_import(tmp_path, Bundle().entry(entry).checkpoint())) == 1


def test_no_byte_can_change_unnoticed(tmp_path):
    chance = random.Random(1)
    for position in chance.sample(range(len(GOOD)), 300):
        data = bytearray(GOOD)
        data[position] ^= 1 << chance.randrange(8)
        assert refusal(tmp_path, data).startswith("line ")
