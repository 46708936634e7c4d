"""plimsoll's own digests.

    SHA-256(piece(domain) ‖ piece(name) ‖ piece(value) ‖ …)      piece(x) = uint64be(len(x)) ‖ x

A list is its length, followed by the fields of each element.
"""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from itertools import chain

from .messages import Message, kind_of

Value = str | bytes | int | bool
Fields = Iterator[tuple[str, Value]]

RECORD_FIELDS = {
    "request_sha256": 1, "result_sha256": 1, "unanswered": 3, "provider": 1, "isolation": 1,
    "isolation_qualification": 5, "environment": 1, "policy": 1, "software_identity": 2,
    "software_rule_id": 2, "instance": 4, "warm": 5, "daemon_version": 5, "started_unix_ms": 1,
    "ended_unix_ms": 1, "session": 1, "sequence": 1, "previous_sha256": 1,
}  # fmt: skip
"""In the order that they are hashed, each with the record version that brought it."""

_OUTPUT = ("exit_code", "timed_out", "stdout", "stderr", "stdout_truncated", "stderr_truncated")


def request_digest(request: Message) -> str:
    """What a record must hold for this request."""
    version = 1 if request.protocol < 2 else 2 if request.protocol < 9 else 3
    return _digest(f"plimsoll.run-request.v{version}", _request(request))


def result_digest(response: Message, record_version: int) -> str:
    """What a record must hold for this result."""
    return _digest(f"plimsoll.run-result.v{1 if record_version < 6 else 2}", _result(response))


def record_digest(record: Message) -> str:
    """What a record must hold as its own digest."""
    names = [name for name, since in RECORD_FIELDS.items() if since <= record.version]
    return _digest(f"plimsoll.run-record.v{record.version}", _fields(record, *names))


def software_rule_id(rule: Message) -> str:
    """The name that a record gives to this rule for software."""
    if not rule.mode:
        return ""
    if len(rule.identities) == 1:
        return f"exact:{rule.identities[0]}"
    return "approved:sha256:" + sha256("\0".join(sorted(rule.identities)).encode()).hexdigest()


def _digest(domain: str, fields: Fields) -> str:
    state = sha256()
    for piece in map(_encode, chain([domain], chain.from_iterable(fields))):
        state.update(len(piece).to_bytes(8))
        state.update(piece)
    return state.hexdigest()


def _encode(value: Value) -> bytes:
    if isinstance(value, bool):
        return b"true" if value else b"false"
    return value if isinstance(value, bytes) else str(value).encode()


def _fields(message: Message, *names: str, prefix: str = "") -> Fields:
    return ((prefix + name, getattr(message, name)) for name in names)


def _strings(name: str, items: list[str], item_name: str) -> Fields:
    yield name, len(items)
    yield from ((item_name, item) for item in items)


def _messages(name: str, items: list[Message], prefix: str, names: Iterable[str]) -> Fields:
    yield name, len(items)
    for item in items:
        yield from _fields(item, *names, prefix=prefix)


def _request(request: Message) -> Fields:
    yield from _fields(request, "protocol", "minimum_isolation", "timeout_ms")
    if request.protocol >= 2:
        rule = request.software_rule
        yield "software_mode", rule.mode
        yield from _strings("software_identities", rule.identities, "software_identity")
    yield "kind", kind_of(request)
    match kind_of(request):
        case "javascript":
            yield from _fields(request.javascript, "code", "grant_profile")
        case "project":
            yield "grant_profile", request.project.grant_profile
            yield from _messages("files", request.project.files, "file_", ["path", "content"])
            yield from _strings("steps", request.project.steps, "step_command")
            yield from _strings("artifacts", request.project.artifacts, "artifact_path")
        case "cell":
            yield from _fields(request.cell, "language", "code")
            yield from _messages("files", request.cell.files, "file_", ["path", "content"])


def _result(response: Message) -> Fields:
    yield "kind", kind_of(response)
    match kind_of(response):
        case "javascript":
            yield from _fields(response.javascript, *_OUTPUT)
        case "project":
            project = response.project
            yield from _fields(project, "outcome", "outcome_detail", "artifacts_truncated")
            yield from _messages("steps", project.steps, "step_", ["command", *_OUTPUT])
            yield from _messages("artifacts", project.artifacts, "artifact_", ["path", "content"])
        case "cell":
            yield from _fields(response.cell, *_OUTPUT, "interpreter_started", "interpreter_ended")
