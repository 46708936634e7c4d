"""Odd keys and slow links, on a stand-in for S3. SeaweedFS would make each key a path."""

import json
import time
from hashlib import md5
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, unquote
from xml.sax.saxutils import escape

import pytest

import capsulelog
from capsulelog.storage import bucket
from capsulelog.storage.bucket import Bucket
from log.history import ids, logged
from support import snapshot
from support.logs import capsule


class S3Handler(BaseHTTPRequestHandler):
    """ListObjectsV2, GetObject and PutObject, for the bucket `logs`."""

    def do_GET(self):
        path, _, query = self.path.partition("?")
        self.server.requests += 1
        if self.server.stalls:
            self.server.stalls -= 1
            time.sleep(1)
        elif query:
            self._send(200, self._listing(dict(parse_qsl(query))))
        elif span := self.headers["Range"]:
            data = self.server.objects[unquote(path.removeprefix("/logs/"))]
            first, last = map(int, span.removeprefix("bytes=").split("-"))
            self._send(206, data[first : last + 1], f"bytes {first}-{last}/{len(data)}")
        else:
            self._send(200, self.server.objects[unquote(path.removeprefix("/logs/"))])

    def do_PUT(self):
        data = self.rfile.read(int(self.headers["Content-Length"]))
        time.sleep(self.server.pause * len(data))
        self.server.objects[self.path.removeprefix("/logs/")] = data
        self._send(200, b"")

    def _listing(self, query):
        encoded = "encoding-type" in query
        items = "".join(
            f"<Contents><Key>{quote(key) if encoded else escape(key)}</Key><Size>{len(data)}</Size>"
            f"<ETag>{md5(data).hexdigest()}</ETag>"
            "<LastModified>2026-01-01T00:00:00.000Z</LastModified></Contents>"
            for key, data in sorted(self.server.objects.items())
            if key.startswith(query.get("prefix", ""))
        )
        encoding = "<EncodingType>url</EncodingType>" * encoded
        return f"<ListBucketResult>{encoding}{items}</ListBucketResult>".encode()

    def _send(self, status, body, span=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", '"1"')
        self.send_header("Last-Modified", "Thu, 01 Jan 2026 00:00:00 GMT")
        if span:
            self.send_header("Content-Range", span)
        self.end_headers()
        for byte in body:
            time.sleep(self.server.pause)
            self.wfile.write(bytes([byte]))

    def log_message(self, *_):
        pass


@pytest.fixture
def store(serve, monkeypatch):
    server = serve(ThreadingHTTPServer(("127.0.0.1", 0), S3Handler))
    server.objects, server.pause, server.stalls, server.requests = {}, 0, 0, 0
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test-secret")
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    return server


def line(one):
    return json.dumps(one).encode() + b"\n"


@pytest.mark.parametrize("given", ["s3://logs/drop", "s3://logs"])
@pytest.mark.parametrize("odd", ["drop//b.jsonl", "drop/host///é +b.jsonl", "drop/a\tb.jsonl"])
def test_a_key_that_is_no_path_is_read_with_the_rest(store, log, given, odd):
    batch = [capsule() for _ in range(3)]
    store.objects = dict(zip(["drop/a.jsonl", odd, "drop/z.jsonl"], map(line, batch), strict=True))
    store.objects["drop/"] = b""
    assert capsulelog.publish(log.site, given, key=log.key)
    assert sorted(logged(snapshot(log.site))) == sorted(ids(*batch))


def test_such_a_key_can_be_named_and_a_hidden_one_is_told_of(store):
    store.objects = {name: line(capsule()) for name in ("a//b", "a//b2", "a/./c.jsonl")}
    [found] = capsulelog.check("s3://logs/a//b").details["capsules"]
    assert found["where"].startswith("s3://logs/a//b")
    store.objects["a/d.jsonl"] = line(capsule())
    assert "not read" in str(capsulelog.check("s3://logs/a").warnings)


def test_an_object_with_the_name_of_a_folder_is_told_of(store):
    store.objects = {name: line(capsule()) for name in ("drop/day", "drop/day/a.jsonl")}
    assert "not logged: day" in str(capsulelog.check("s3://logs/drop").warnings)


def test_a_slow_link_is_waited_for_and_a_silent_one_is_not(store, monkeypatch):
    monkeypatch.setattr(bucket, "PATIENCE", 0.4)
    monkeypatch.setattr(bucket, "_SLOWEST_UPLOAD", 10)
    site, data, store.pause = Bucket("s3://logs"), bytes(80), 0.01
    assert site._put("slow", data, None)
    assert site.read("slow") == data

    store.pause, store.stalls, store.requests = 0, 1, 0
    assert site.read("slow") == data
    assert store.requests >= 2
