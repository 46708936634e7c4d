"""A records file is read a line at a time, whatever else a host has done to it."""

import json

import pytest

from capsuleverify.log.records import (
    MAX_RECORD_BYTES,
    USUAL_RECORDS_BYTES,
    parse_record,
    record_line,
    serialize_records,
    split_records,
)
from capsuleverify.problems import Unproven

LINES = [record_line(b'{"a":"},\\n{"}', [b"e"], b"r"), b"null", record_line(None, [], b"r")]
FILE = serialize_records(LINES)


@pytest.mark.parametrize(
    "data",
    [
        FILE,
        FILE.replace(b"\n", b"\r\n"),
        json.dumps(json.loads(FILE)).encode(),
        json.dumps(json.loads(FILE), indent=2).encode(),
    ],
)
def test_every_layout_gives_the_same_lines(data):
    assert split_records(data, "path") == LINES


def test_a_file_that_is_cut_anywhere_is_unproven():
    for end in range(len(FILE) - 1):
        with pytest.raises(Unproven, match="cut short"):
            split_records(FILE[:end], "path")


def test_nothing_large_is_parsed_whole():
    with pytest.raises(Unproven, match="not a records file"):
        split_records(b"[" + b"{}," * (USUAL_RECORDS_BYTES // 3) + b"{}]", "path")
    with pytest.raises(Unproven, match="larger than a record"):
        parse_record(record_line(b'"%b"' % (b"a" * MAX_RECORD_BYTES), [], b""))
