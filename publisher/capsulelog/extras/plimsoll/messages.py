"""plimsoll's protobuf messages, and its own digests of them.

In the schema, a field is `number name [type]`, and a string if it has no type. A name that ends in
`*` is repeated, and one that ends in `|` belongs to the message's oneof, `kind`. Capsule ids cover
every field listed, so adding one changes the ids of calls that set it.

    digest = SHA-256(piece(domain) ‖ piece(name) ‖ piece(value) ‖ …)
    piece(x) = uint64be(len(x)) ‖ x

In a digest, a list is its length, followed by the fields of each element.
"""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from itertools import chain
from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from capsuleverify.capsule.canonical import json_digest
from capsuleverify.problems import Malformed

Message = Any
"""A message's fields exist only at run time."""

OUTCOMES = (
    "unspecified", "completed", "setup_failed", "timed_out", "protocol_error", "runner_failed",
)  # fmt: skip

_SCHEMA = {
    "RunRequest": """1 protocol uint32, 2 minimum_isolation, 3 trace_id, 4 timeout_ms int32,
        5 software_rule SoftwareRule, 6 prefer_warm bool, 10 javascript| JavaScriptRun,
        11 project| ProjectRun, 12 module| Opaque, 13 cell| CellRun, 14 files| Opaque""",
    "SoftwareRule": "1 mode, 2 identities*",
    "JavaScriptRun": "1 code, 2 grant_profile",
    "ProjectRun": "1 files* ProjectFile, 2 steps*, 4 artifacts*, 5 grant_profile",
    "ProjectFile": "1 path, 2 content",
    "CellRun": "1 language, 2 code, 3 files* ProjectFile",
    "RunResponse": """1 sandbox, 2 isolation, 3 duration_ms int64, 4 record RunRecord,
        5 software_identity, 6 environment, 7 instance, 8 warm bool, 9 isolation_qualification,
        14 daemon_version, 10 javascript| JavaScriptResult, 11 project| ProjectResult,
        12 module| Opaque, 13 cell| CellResult, 15 files| Opaque""",
    "RunRecord": """1 version uint32, 2 request_sha256, 3 result_sha256, 4 provider, 5 isolation,
        6 environment, 7 policy, 8 started_unix_ms int64, 9 ended_unix_ms int64, 10 session,
        11 sequence uint64, 12 previous_sha256, 13 record_sha256, 14 software_identity,
        15 software_rule_id, 16 unanswered, 17 instance, 18 isolation_qualification, 19 warm bool,
        20 daemon_version""",
    "JavaScriptResult": """1 stdout bytes, 2 stderr bytes, 3 exit_code int32, 4 timed_out bool,
        8 stdout_truncated bool, 9 stderr_truncated bool, 10 advice* AdviceFinding""",
    "CellResult": """1 stdout bytes, 2 stderr bytes, 3 exit_code int32, 4 timed_out bool,
        5 stdout_truncated bool, 6 stderr_truncated bool, 7 interpreter_started bool,
        8 interpreter_ended bool""",
    "ProjectResult": """1 steps* StepResult, 3 outcome ProjectOutcome, 4 artifacts* Artifact,
        6 outcome_detail, 7 artifacts_truncated bool, 8 advice* AdviceFinding""",
    "StepResult": """1 command, 2 stdout bytes, 3 stderr bytes, 4 exit_code int32, 5 timed_out bool,
        6 duration_ms int64, 7 stdout_truncated bool, 8 stderr_truncated bool""",
    "Artifact": "1 path, 2 content bytes",
    "AdviceFinding": """1 pattern, 2 severity, 3 remedy, 4 method, 5 route, 6 detail,
        7 suggested_method, 8 suggested_route, 9 extra_calls int32, 10 added_latency_ms int64,
        11 bytes_moved int64""",
    "Opaque": "",
    # These two only ever travel as JSON predicates, so their numbers mean nothing.
    "SessionClose": "1 session, 2 calls uint64, 3 last_record_sha256",
    "BundleLink": """1 index uint64, 2 previous_sha256, 3 entry_sha256, 4 checkpoint bool,
        5 lines uint64""",
}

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


def _field(number: str, name: str, kind: str = "string") -> FieldDescriptorProto:
    field = FieldDescriptorProto(number=int(number), name=name.rstrip("*|"))
    field.label = field.LABEL_REPEATED if name.endswith("*") else field.LABEL_OPTIONAL
    if name.endswith("|"):
        field.oneof_index = 0
    if kind.islower():
        field.type = field.Type.Value(f"TYPE_{kind.upper()}")
    else:
        field.type = field.TYPE_MESSAGE if kind in _SCHEMA else field.TYPE_ENUM
        field.type_name = f".{kind}"
    return field


def _classes() -> dict[str, type[Message]]:
    file = FileDescriptorProto(name="plimsoll.proto", syntax="proto3")
    outcomes = file.enum_type.add(name="ProjectOutcome")
    for number, word in enumerate(OUTCOMES):
        outcomes.value.add(name=f"PROJECT_OUTCOME_{word.upper()}", number=number)
    for name, fields in _SCHEMA.items():
        message = file.message_type.add(name=name)
        message.field.extend(_field(*field.split()) for field in fields.split(",") if field)
        if "|" in fields:
            message.oneof_decl.add(name="kind")
    pool = DescriptorPool()
    pool.Add(file)
    return {name: GetMessageClass(pool.FindMessageTypeByName(name)) for name in _SCHEMA}


CLASSES = _classes()


def decode(name: str, data: bytes) -> Message:
    try:
        return CLASSES[name].FromString(data)
    except (DecodeError, UnicodeDecodeError):
        raise Malformed(f"the stored {name} is not valid protobuf") from None


def kind_of(message: Message) -> str:
    """Which kind of call a request or response is for. Empty if it does not say."""
    return message.WhichOneof("kind") or ""


def whole_digest(message: Message) -> str:
    """The digest that a capsule holds: of the whole message as proto3 JSON, in RFC 8785 form."""
    return json_digest(MessageToDict(message))


def request_digest(request: Message) -> str:
    version = 1 if request.protocol < 2 else 2 if request.protocol < 9 else 3
    return _digest(f"plimsoll.run-request.v{version}", _request(request))


def result_digest(response: Message, record_version: int) -> str:
    return _digest(f"plimsoll.run-result.v{1 if record_version < 6 else 2}", _result(response))


def record_digest(record: Message) -> str:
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
