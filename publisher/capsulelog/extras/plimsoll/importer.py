"""The import: each verified call becomes a backfilled capsule, in a folder of this layout.

    capsules/<id>.json    envelopes.jsonl    producer.pub

The capsules match those that plimsoll publishes, byte for byte, so their digests are plain.

An earlier import in the folder is replaced as a whole, and no other file is touched. Files arrive
in the order above and leave in reverse, so an interrupted run leaves part of one import, which the
next run recognises.
"""

import os
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from capsuleverify import strictjson
from capsuleverify.capsule.canonical import LOCAL_ONLY, jcs, without
from capsuleverify.capsule.class1 import MAX_CAPSULE_BYTES
from capsuleverify.capsule.envelope import parse_envelope
from capsuleverify.problems import Malformed
from capsuleverify.scitt.keys import ed25519_pem, parse_public_key
from capsuleverify.strictjson import JsonObject
from capsuleverify.text import b64, is_digest, quoted, unb64

from ...errors import CapsulelogError, Refused, about
from ...system.files import StrPath, read_bytes, read_text
from ..producer import read_secret, seal
from .bundle import verify_bundle
from .calls import Call
from .lines import Harness, at_line
from .messages import Message

_RFC3339 = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:[0-5]\d)")

_BATCH_PREFIX = "plimsoll-bundle:sha256:"

_VERDICTS = {
    "completed": "executed",
    "timed_out": "timeout",
    "setup_failed": "errored",
    "protocol_error": "errored",
    "runner_failed": "errored",
}

_CAPSULES, _ENVELOPES, _KEY = "capsules", "envelopes.jsonl", "producer.pub"


class Source(NamedTuple):
    """What every capsule of one import says about it."""

    operator: str
    developer: str
    imported_at: datetime
    bundle_digest: str


def import_plimsoll(
    bundle: StrPath,
    output: StrPath,
    *,
    harness_key: StrPath,
    operator: str,
    developer: str,
    imported_at: str | datetime,
    producer_secret: StrPath | bytes | None = None,
) -> list[str]:
    """Verify a bundle, write one signed capsule for each call, and return their ids in order.

    `harness_key` is a PEM file. `producer_secret` is a key file or a 32-byte Ed25519 seed; without
    it, a fresh key signs and is forgotten. A bundle that is refused leaves `output` as it was.
    """
    harness = _harness(harness_key)
    seed = _seed(producer_secret)
    stated = _name("operator", operator), _name("developer", developer), _time(imported_at)
    with about(bundle), open(bundle, "rb") as file:
        digest, calls = verify_bundle(file, harness)
    if not calls:
        raise Refused("the bundle verifies, but has no call to import")
    sealed = _seal(calls, Source(*stated, digest), seed)
    _write(Path(output), sealed)
    return [capsule["capsule_id"] for capsule in sealed]


def _seal(calls: list[Call], source: Source, seed: bytes) -> list[JsonObject]:
    sealed: list[JsonObject] = []
    latest: dict[str, str] = {}
    for call in calls:
        with at_line(call.line):
            draft = _draft(call, source, latest.get(call.record.session))
            sealed.append(seal(draft, seed, plain_digests=True))
        if call.record.session:
            latest[call.record.session] = sealed[-1]["capsule_id"]
    return sealed


def _harness(path: StrPath) -> Harness:
    with about(path):
        algorithm, key = parse_public_key(read_text(path))
    if algorithm != "Ed25519":
        raise CapsulelogError(f"{path}: a harness key is Ed25519, and this one is for {algorithm}")
    return Harness(key)


def _seed(secret: StrPath | bytes | None) -> bytes:
    if secret is None:
        return os.urandom(32)
    return secret if isinstance(secret, bytes) else read_secret(secret)


def _name(role: str, name: str) -> str:
    if not name.strip():
        raise CapsulelogError(f"the {role} cannot be empty")
    with about(f"the {role}"):
        jcs(name)
    return name


def _time(given: str | datetime) -> datetime:
    text = given.isoformat() if isinstance(given, datetime) else given.upper()
    if _RFC3339.fullmatch(text):
        with suppress(ValueError, OverflowError):
            return datetime.fromisoformat(text).astimezone(UTC)
    raise CapsulelogError(
        f"the import time {quoted(given)} is not an RFC 3339 time with a zone, such as "
        "2026-10-13T00:17:00Z"
    )


def _draft(call: Call, source: Source, parent: str | None) -> JsonObject:
    """`parent` is the capsule of the session's previous call."""
    if call.grant_profile:
        raise Refused(
            f"a call granted {quoted(call.grant_profile)} cannot be imported: nothing records "
            "what it did outside the sandbox"
        )
    record, ended = call.record, _end(call.record)
    if source.imported_at <= ended:
        raise Refused(
            f"the import time, {_spell(source.imported_at)}, must be after the end of the call, "
            f"{_spell(ended)}"
        )
    disposition, effect = _result(call)
    return {
        "action_id": f"plimsoll-run:{record.record_sha256}",
        "action_type": "decide",
        "domain": "action",
        "provenance": "collector",
        "operator": source.operator,
        "developer": source.developer,
        "timestamp": _spell(ended),
        "disposition": {
            "decision": "accept",
            "approver": "policy",
            "human_disposed": False,
            **disposition,
        },
        "effect": {
            "type": "code_execution",
            "irreversibility_class": "two_way",
            "effect_attestation": "runtime_claimed",
            "request_digest": call.request_digest,
            **effect,
        },
        "model_attestation": {"compute_attestation": {"runtime": _runtime(record)}},
        "provenance_mode": {
            "mode": "backfilled",
            "time_rung": "self_attested",
            "source_asserted_at": _spell(ended),
            "imported_at": _spell(source.imported_at),
            "import_batch": _BATCH_PREFIX + source.bundle_digest,
            "source_ref": {
                "type": "plimsoll-run-record",
                "digest_alg": "SHA-256",
                "digest": record.record_sha256,
            },
        },
        **({"chain": {"parent_capsule_id": parent, "relation": "follows"}} if parent else {}),
    }


def _result(call: Call) -> tuple[JsonObject, JsonObject]:
    """The members of `disposition` and of `effect` that depend on how the call ended."""
    if call.record.unanswered:
        verdict, reason = "errored", {"plimsoll_unanswered": call.record.unanswered}
    elif call.outcome in _VERDICTS:
        verdict, reason = _VERDICTS[call.outcome], {"plimsoll_outcome": call.outcome}
    else:
        raise Refused(f"no verdict stands for the outcome {quoted(call.outcome)}")
    if verdict == "executed":
        confirmed = {"status": "confirmed", "response_digest": call.response_digest}
        return {"verdict_class": verdict}, confirmed
    return {"verdict_class": verdict, "reason": reason}, {"status": "dispatched"}


def _runtime(record: Message) -> str:
    words = ["plimsoll", f"provider={record.provider}", f"isolation={record.isolation}"]
    optional = {
        "environment": record.environment,
        "software": record.software_identity,
        "policy": record.policy,
    }
    return " ".join(words + [f"{name}={value}" for name, value in optional.items() if value])


def _end(record: Message) -> datetime:
    try:
        return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=record.ended_unix_ms)
    except OverflowError:
        raise Refused("the call does not end within the years 1 to 9999") from None


def _spell(time: datetime) -> str:
    """A UTC time has no fraction on a whole second, and otherwise six digits."""
    return time.isoformat().replace("+00:00", "Z")


def _write(folder: Path, sealed: list[JsonObject]) -> None:
    files = {
        f"{_CAPSULES}/{capsule['capsule_id']}.json": jcs(without(capsule, *LOCAL_ONLY)) + b"\n"
        for capsule in sealed
    }
    files[_ENVELOPES] = b"".join(map(_envelope_row, sealed))
    files[_KEY] = ed25519_pem(bytes.fromhex(sealed[0]["key_id"])).encode()

    with about(folder):
        earlier = _earlier_import(folder, {capsule["capsule_id"] for capsule in sealed})
        for name in (_ENVELOPES, _KEY):
            path = folder / name
            if path.exists() and path not in earlier and path.read_bytes() != files[name]:
                raise CapsulelogError(
                    f"{path} is not from an earlier import; move it, or choose another folder"
                )
        (folder / _CAPSULES).mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".import-", dir=folder) as stage:
            Path(stage, _CAPSULES).mkdir()
            for name, data in files.items():
                Path(stage, name).write_bytes(data)
            for path in reversed(earlier):
                path.unlink()
            for name in files:
                Path(stage, name).replace(folder / name)


def _envelope_row(capsule: JsonObject) -> bytes:
    envelope = b64(bytes.fromhex(capsule["signature"]))
    return jcs({"capsule_id": capsule["capsule_id"], "cose_sign1": envelope}) + b"\n"


def _earlier_import(folder: Path, new_ids: set[str]) -> list[Path]:
    """Imported capsules, their envelopes if those sign nothing else, and the key that made them."""
    capsules = [path for path in (folder / _CAPSULES).glob("*.json") if _is_imported(path)]
    envelopes, key = folder / _ENVELOPES, folder / _KEY
    ids = new_ids | {path.stem for path in capsules}
    signer = _signer(envelopes, ids) if envelopes.is_file() else None
    if signer is None:
        return capsules
    if key.is_file() and read_bytes(key) == ed25519_pem(signer).encode():
        return [*capsules, envelopes, key]
    return [*capsules, envelopes]


def _is_imported(path: Path) -> bool:
    return (
        is_digest(path.stem)
        and path.is_file()
        and path.stat().st_size <= MAX_CAPSULE_BYTES + 1
        and f'"import_batch":"{_BATCH_PREFIX}'.encode() in path.read_bytes()
    )


def _signer(envelopes: Path, capsule_ids: set[str]) -> bytes | None:
    """The one key in a file of envelopes, if the file signs nothing but these capsules."""
    keys = set()
    with envelopes.open("rb") as rows:
        for row in rows:
            try:
                envelope = parse_envelope(unb64(strictjson.loads(row)["cose_sign1"]))
            except (Malformed, KeyError, TypeError):
                return None
            if envelope.capsule_id not in capsule_ids:
                return None
            keys.add(envelope.signature.key)
    return keys.pop() if len(keys) == 1 else None
