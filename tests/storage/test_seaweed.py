"""Buckets, on a real S3 server."""

import os
from collections import Counter

import httpx
import pytest

import capsulelog
from capsulelog.errors import CapsulelogError
from capsulelog.storage.base import Clash
from capsulelog.storage.bucket import Bucket
from log.history import logged, race
from support.logs import Log, capsule


def address(site):
    return site.replace("s3:/", os.environ["AWS_ENDPOINT_URL"])


def download(site):
    bucket = Bucket(site)
    return {path: bucket.read(path) for path in bucket.walk("")}


def test_stateless_publishers_share_a_bucket(s3, tmp_path):
    log, shared = Log(tmp_path, site=s3), capsule()
    batches = [[shared, *(capsule() for _ in range(90))] for _ in range(3)]
    wanted = race(log, batches, [s3] * 3)
    files = download(s3)
    assert Counter(logged(files)) == wanted
    assert [path for path in files if path.startswith("journal/")] == ["journal/head.json"]
    assert not [path for path in files if "/000.p/" in path and not path.startswith("tile/1/")]
    assert capsulelog.audit(address(s3), log_key=log.vkey)


def test_headers(s3, tmp_path):
    log, one = Log(tmp_path, site=s3), capsule()
    log.add(one)
    forever = "public, max-age=31536000, immutable"
    expected = {
        "checkpoint": ("text/plain; charset=utf-8", "no-cache"),
        "tile/0/000.p/1": ("application/octet-stream", forever),
        "tile/entries/000.p/1": ("application/octet-stream", forever),
        "verify/runtime/stub-0000000000000000.bin": ("application/octet-stream", forever),
        "records/000.json": ("application/json", "no-cache"),
        "verify/app.js": ("text/javascript; charset=utf-8", "no-cache"),
        "site.css": ("text/css; charset=utf-8", "no-cache"),
        "feed.xml": ("application/atom+xml", "no-cache"),
        "c/{0:.2}/{0}.html".format(one["capsule_id"]): ("text/html; charset=utf-8", "no-cache"),
    }
    with httpx.Client() as web:
        for path, wanted in expected.items():
            headers = web.get(f"{address(s3)}/{path}").headers
            assert (headers["Content-Type"], headers["Cache-Control"]) == wanted, path


def test_upkeep_without_pages(s3, tmp_path):
    log, secret, kept = Log(tmp_path, site=s3, pages=False), capsule("top-secret"), capsule()
    log.add(secret, kept)
    capsulelog.withhold(s3, secret["capsule_id"])
    files = download(s3)
    assert "404.html" in files
    assert not [path for path in files if path.startswith("c/") or b"top-secret" in files[path]]
    assert log.verify(kept, log=address(s3))


def test_conditions(s3):
    bucket = Bucket(s3)
    assert bucket.swap("a", None, b"1")
    assert not bucket.swap("a", None, b"2")
    assert bucket.swap("a", b"1", b"2")
    assert not bucket.swap("a", b"1", b"3")
    bucket.create({"a": b"2"})
    with pytest.raises(Clash):
        bucket.create({"a": b"3"})


def test_the_endpoint_may_be_given_for_s3_alone(s3, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", os.environ["AWS_ENDPOINT_URL"])
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    assert Bucket(s3).read("absent") is None


def test_wrong_credentials_are_an_error(s3, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(CapsulelogError, match=s3):
        Log(tmp_path, site=s3)
