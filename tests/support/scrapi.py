"""A transparency service on loopback, built from SCRAPI's draft and from what services answer."""

import base64
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cbor2
from nacl.signing import VerifyKey

from support.services import RFC9162, Notary, digest


def problem(status, title, **headers):
    return status, cbor2.dumps({-1: title, -2: "as the draft says"}), headers


class Scrapi(ThreadingHTTPServer):
    """`script` holds answers to give first, each (status, body, headers), or None to hang up."""

    def __init__(self, notary=None, flow="201", tree=RFC9162):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.notary, self.flow, self.tree = notary or Notary(), flow, tree
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script, self.requests, self.statements, self.polls = [], [], [], 0
        self.leaf = digest

    def admit(self, statement):
        """RFC 9943's checks: an issuer, a subject, and a signature that holds."""
        protected, _, payload, signature = cbor2.loads(statement).value
        header = cbor2.loads(protected)
        assert {1, 2} <= header[15].keys()
        VerifyKey(header[4]).verify(cbor2.dumps(["Signature1", protected, b"", payload]), signature)
        self.statements.append(statement)

    def receipt(self):
        return self.notary.receipt(self.leaf(self.statements[-1]), self.tree)

    def post(self, path, body):
        if self.flow == "anchor" and path == "/transparency/register-statement":
            self.admit(base64.b64decode(json.loads(body)["signed_statement_b64"]))
            answer = {"receipt_b64": base64.b64encode(self.receipt()).decode()}
            return 200, json.dumps(answer).encode(), {}
        if self.flow == "anchor" or path != "/entries":
            return problem(404, "Not Found")
        self.admit(body)
        self.polls = 0
        return {
            "201": (201, self.receipt(), {"Location": "https://elsewhere.invalid/entries/1"}),
            "303": (303, b"", {"Location": f"{self.url}/entries/pending"}),
            "202": (202, b"", {"Location": "/entries/pending"}),
            "operation": (202, cbor2.dumps({"Status": "running"}), {"Location": "/operations/1"}),
        }[self.flow]

    def get(self, path):
        self.polls += 1
        if path == "/operations/1":
            done = {"Status": "succeeded", "EntryId": "2.18"}
            return 200, cbor2.dumps(done if self.polls > 2 else {"Status": "running"}), {}
        if self.polls > 2:
            return 200, self.receipt(), {}
        return (302, b"", {"Location": path}) if self.flow == "303" else (204, b"", {})


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(lambda path: self.server.post(path, body))

    def do_GET(self):
        self.answer(self.server.get)

    def answer(self, usual):
        server = self.server
        server.requests.append((self.command, self.path, self.headers))
        reply = server.script.pop(0) if server.script else usual(self.path.partition("?")[0])
        if reply is not None:
            status, body, headers = reply
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass
