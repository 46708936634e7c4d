"""Ledgers that agents drop in a bucket, on a real S3 server."""

import json

import pytest

import capsulelog
from capsulelog.errors import CapsulelogError
from capsulelog.storage.bucket import Bucket
from log.history import ids, logged
from support import snapshot
from support.logs import bare, capsule, chain, envelope


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def manifest(*names):
    return json.dumps(
        {"active_segment": names[-1], "segments": [{"name": n} for n in names]}
    ).encode()


def test_a_prefix_is_read_as_a_folder_is(s3, log, monkeypatch):
    monkeypatch.setattr("capsulelog.intake.folders.BucketPath.open.__defaults__", (300,))
    (a, b, c), apart, secret = chain(3), capsule(), capsule()
    Bucket(s3).replace(
        {
            "drop/host-1/manifest.json": manifest("1.jsonl"),
            "drop/host-1/segments/1.jsonl": lines(a, b) + b'{"half',
            "drop/host-1/segments/unlisted.jsonl": lines(secret),
            "drop/host-2/ledger.jsonl": lines(c, bare(apart)),
            "drop/host-2/apart.cose": envelope(apart),
            "drop/host-2/empty.jsonl": b"",
            "drop/notes.txt": b"private",
            "drop-other/ledger.jsonl": lines(secret),
        }
    )
    result = capsulelog.publish(log.site, f"{s3}/drop/", key=log.key)
    assert logged(snapshot(log.site)) == ids(a, b, c, apart)
    assert result.details["unsigned"] == 0
    assert "not logged: notes.txt" in str(result.warnings)
    assert "host-1/segments/unlisted.jsonl may hold capsules, and is not" in str(result.warnings)
    assert "half written" in str(result.warnings)


def test_one_object(s3):
    Bucket(s3).replace({"one.jsonl": lines(*chain(2)), "one.jsonl.old": b"junk"})
    found = capsulelog.check(f"{s3}/one.jsonl").details["capsules"]
    assert [one["where"] for one in found] == [f"{s3}/one.jsonl:1", f"{s3}/one.jsonl:2"]


def test_a_place_that_is_not_there(s3):
    with pytest.raises(CapsulelogError, match="typo: there is no such object or prefix"):
        capsulelog.check(f"{s3}/typo")
    with pytest.raises(CapsulelogError, match="an input is a file, a folder or s3://"):
        capsulelog.check("ftp://127.0.0.1/ledger.jsonl")
