"""The import, from its arguments to its files."""

import os
import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from capsuleverify.capsule.canonical import jcs
from capsuleverify.scitt.keys import parse_public_key
from capsuleverify.strictjson import JsonObject
from capsuleverify.text import quoted

from ...errors import CapsulelogError, Refused, about
from ...files import StrPath, read_text
from ..producer import read_secret, seal
from .bundle import verify_bundle
from .calls import Call
from .lines import at_line
from .mapping import Source, draft
from .output import write_import
from .statements import Harness

_RFC3339 = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:[0-5]\d)")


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
    harness, seed = _harness(harness_key), _seed(producer_secret)
    stated = _name("operator", operator), _name("developer", developer), _time(imported_at)
    with about(bundle), open(bundle, "rb") as file:
        digest, calls = verify_bundle(file, harness)
    if not calls:
        raise Refused("the bundle verifies, but has no call to import")
    sealed = _seal(calls, Source(*stated, digest), seed)
    write_import(Path(output), sealed)
    return [capsule["capsule_id"] for capsule in sealed]


def _seal(calls: list[Call], source: Source, seed: bytes) -> list[JsonObject]:
    sealed: list[JsonObject] = []
    latest: dict[str, str] = {}
    for call in calls:
        with at_line(call.line):
            sealed.append(seal(draft(call, source, latest.get(call.record.session)), seed))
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
