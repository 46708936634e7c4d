"""Bundles signed with a test key. Any part can be bent, and what depends on it stays valid."""

import json
from hashlib import sha256

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

import capsulelog
from capsulelog.extras.plimsoll import messages
from capsulelog.extras.plimsoll.messages import CLASSES
from capsuleverify.text import b64

KEY = Ed25519PrivateKey.from_private_bytes(b"h" * 32)
STRANGER = Ed25519PrivateKey.from_private_bytes(b"s" * 32)
NS = "https://plimsollmark.github.io/plimsoll/"
SESSION, OTHER = "a" * 64, "b" * 64
ENDED = 1_700_000_000_250  # 2023-11-14T22:13:20.25Z
STATED = {"operator": "Acme", "developer": "acme/agent", "imported_at": "2024-01-01T00:00:00Z"}

Request, Response, Record = (CLASSES[name] for name in ("RunRequest", "RunResponse", "RunRecord"))
REPEATED = (
    "isolation", "environment", "software_identity", "instance", "isolation_qualification", "warm",
    "daemon_version",
)  # fmt: skip


def compact(value):
    return json.dumps(value, separators=(",", ":")).encode()


def digest(data):
    return sha256(data).hexdigest()


def public(key, encoding=Encoding.PEM):
    return key.public_key().public_bytes(encoding, PublicFormat.SubjectPublicKeyInfo)


KEY_ID = digest(public(KEY, Encoding.DER))


def sign(
    kind,
    name,
    subject,
    predicate,
    *,
    claims=(),
    statement=(),
    edit=lambda payload: payload,
    payload_type="application/vnd.in-toto+json",
    signers=((KEY_ID, KEY),),
):
    """`claims` overrides members of the predicate, `statement` the rest, and `edit` the bytes."""
    body = {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"name": name, "digest": {"sha256": subject}}],
        "predicateType": f"{NS}{kind}/v1",
        "predicate": predicate | dict(claims),
    }
    payload = edit(compact(body | dict(statement)))
    message = f"DSSEv1 {len(payload_type)} {payload_type} {len(payload)} ".encode() + payload
    signatures = [{"keyid": key_id, "sig": b64(key.sign(message))} for key_id, key in signers]
    return {"payloadType": payload_type, "payload": b64(payload), "signatures": signatures}


class Bundle:
    """Every method appends a line and returns the bundle."""

    def __init__(self):
        self.lines, self.heads = [], {}

    def call(
        self, kind="javascript", *, run=(), result=(), request=(), response=(), copy=(), stored=(),
        envelope=(), link=(), **fields,
    ):  # fmt: skip
        """`fields` go in the record, `copy` in the response's copy, and `stored` in the line."""
        asked = Request(**{"protocol": 9, kind: dict(run)} | dict(request))
        fields = {"version": 6, "provider": "docker", "isolation": "container"} | fields
        repeated = {name: fields[name] for name in REPEATED if name in fields}
        answer = Response(
            **{"sandbox": fields["provider"], kind: dict(result)} | repeated | dict(response)
        )
        session, answered = fields.get("session"), not fields.get("unanswered")
        calls, last = self.heads.get(session, (0, ""))
        derived = {
            "request_sha256": messages.request_digest(asked),
            "result_sha256": messages.result_digest(answer, fields["version"]) if answered else "",
            "started_unix_ms": fields.get("ended_unix_ms", ENDED),
            "ended_unix_ms": ENDED,
        }
        fields = (
            derived | ({"sequence": calls + 1, "previous_sha256": last} if session else {}) | fields
        )
        fields.setdefault("record_sha256", messages.record_digest(Record(**fields)))
        if session:
            self.heads[session] = (calls + 1, fields["record_sha256"])
        answer.record.CopyFrom(Record(**fields | dict(copy)))
        entry = {
            "request": b64(asked.SerializeToString()),
            "response": b64(answer.SerializeToString()) if answered else None,
            "envelope": sign(
                "run-record", "run-record", fields["record_sha256"], fields, **dict(envelope)
            ),
        }
        return self.entry(entry | dict(stored), **dict(link))

    def close(self, session=SESSION, *, stored=(), kind="session-close", **bent):
        calls, last = self.heads.get(session, (0, ""))
        predicate = {"session": session, "calls": calls, "last_record_sha256": last}
        return self.entry(
            dict(stored) | {"envelope": sign(kind, "session", session, predicate, **bent)}
        )

    def entry(self, members, **bent):
        members = {name: value for name, value in members.items() if value is not None}
        entry = digest(compact(members))
        return self._link(members, entry, {"entry_sha256": entry}, bent)

    def checkpoint(self, stored=(), **bent):
        predicate = {"checkpoint": True, "lines": len(self.lines)}
        return self._link(dict(stored), self._previous(), predicate, bent)

    def _previous(self):
        return digest(self.lines[-1]) if self.lines else ""

    def _link(self, members, subject, predicate, bent):
        place = {"index": len(self.lines) + 1, "previous_sha256": self._previous()}
        link = sign("bundle-link", "bundle-line", subject, place | predicate, **bent)
        self.lines.append(compact(members | {"link": link}))
        return self

    def __bytes__(self):
        return b"".join(line + b"\n" for line in self.lines)


def one_call(*kind, **changes):
    """A finished bundle of one call, and of its session's close if it has one."""
    bundle = Bundle().call(*kind, **changes)
    return (bundle.close() if changes.get("session") else bundle).checkpoint()


def run_import(folder, bundle, **arguments):
    """Import into `folder / "out"`, and return the capsules in call order."""
    (folder / "bundle.jsonl").write_bytes(bytes(bundle))
    (folder / "harness.pub").write_bytes(public(KEY))
    arguments = STATED | {"harness_key": folder / "harness.pub"} | arguments
    ids = capsulelog.import_plimsoll(folder / "bundle.jsonl", folder / "out", **arguments)
    return [json.loads((folder / "out/capsules" / f"{id}.json").read_bytes()) for id in ids]


def refusal(folder, bundle, **arguments):
    """Why the import is refused. It must not have written anything."""
    try:
        run_import(folder, bundle, **arguments)
    except capsulelog.Refused as error:
        assert not (folder / "out").exists()
        return str(error)
    raise AssertionError("the bundle was imported")
