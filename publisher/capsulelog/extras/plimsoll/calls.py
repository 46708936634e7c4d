"""One call: what its signed record must satisfy, by itself and with its request and response."""

import re
from typing import NamedTuple

from capsuleverify.text import quoted

from ...errors import Refused
from .lines import InTotoStatement, Line, require
from .messages import (
    OUTCOMES,
    RECORD_FIELDS,
    Message,
    decode,
    kind_of,
    record_digest,
    request_digest,
    result_digest,
    software_rule_id,
    whole_digest,
)

TIERS = ("none", "process", "container", "kernel", "vm")

_ANSWERED_VERSIONS, _UNANSWERED_VERSIONS = (1, 2, 4, 5, 6), (3, 4, 5, 6)
_ERROR_CODES = (
    "canceled", "unknown", "invalid_argument", "deadline_exceeded", "not_found", "already_exists",
    "permission_denied", "resource_exhausted", "failed_precondition", "aborted", "out_of_range",
    "unimplemented", "internal", "unavailable", "data_loss", "unauthenticated",
)  # fmt: skip

_INSTANCE = r"([a-z0-9-]+:[A-Za-z0-9._:-]+)?"
_DAEMON_VERSION = r"(\(devel\)|v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?)?"
# No control character, bidirectional control, line separator or paragraph separator.
_PLAIN_TEXT = r"[^\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]*"

_MAX_BYTES = {"instance": 160, "isolation_qualification": 1024, "daemon_version": 128}
_FORMS = {
    "unanswered": f"({'|'.join(_ERROR_CODES)})?",
    "provider": _PLAIN_TEXT,
    "isolation": "|".join(TIERS),
    "isolation_qualification": _PLAIN_TEXT,
    "instance": _INSTANCE,
    "daemon_version": _DAEMON_VERSION,
}

# Their layouts are not in the schema, so their digests cannot be recomputed either.
_REFUSED_KINDS = {
    "module": "a module run cannot be imported: a capsule may not digest floating-point numbers",
    "files": "a files call cannot be imported: only javascript, project and cell runs can",
}

# What a response repeats from its record, and the record version from which the two must agree.
_REPEATED = {
    "isolation": 1, "environment": 2, "software_identity": 2, "instance": 4,
    "isolation_qualification": 5, "warm": 5, "daemon_version": 5,
}  # fmt: skip

_IDENTITY = re.compile(r"[A-Za-z0-9._:/@+-]{1,256}")
_IDENTITY_COUNTS = {"": range(1), "exact": range(1, 2), "approved": range(1, 33)}


def read_record(statement: InTotoStatement) -> Message:
    # The version comes first, because a later one may well have members that are unknown here.
    version = statement.predicate.get("version", 0)
    require(
        version in _ANSWERED_VERSIONS + _UNANSWERED_VERSIONS,
        f"unknown record version {quoted(version)}; this release reads versions 1 to 6",
    )
    record = statement.read("RunRecord")
    statement.require_subject("run-record", record.record_sha256)
    require(record.record_sha256 == record_digest(record), "record_sha256 does not recompute")

    if record.unanswered:
        require(version in _UNANSWERED_VERSIONS, f"version {version} records only answered calls")
    else:
        require(version in _ANSWERED_VERSIONS, f"version {version} records only unanswered calls")
    for name, since in RECORD_FIELDS.items():
        require(since <= version or not getattr(record, name), f"version {version} has no {name}")
    require(
        bool(record.result_sha256) != bool(record.unanswered),
        "a record must have exactly one of result_sha256 and unanswered",
    )
    for name, limit in _MAX_BYTES.items():
        require(len(getattr(record, name).encode()) <= limit, f"{name} is over {limit} bytes")
    for name, form in _FORMS.items():
        value = getattr(record, name)
        require(re.fullmatch(form, value), f"the record's {name} cannot be {quoted(value)}")
    require(record.started_unix_ms <= record.ended_unix_ms, "the record ends before it starts")
    return record


class Call(NamedTuple):
    """All that a capsule needs from a verified call. The code and its output are left behind."""

    line: int
    record: Message
    grant_profile: str
    request_digest: str
    response_digest: str = ""
    outcome: str = ""
    """Like `response_digest`, empty if the call went unanswered."""


def check_call(number: int, line: Line, record: Message) -> Call:
    """A call whose record, request and response agree."""
    require(line.request, "a run record comes without its request")
    request = _decode("RunRequest", line.request)
    _check_request(request, record)
    grant = request.javascript.grant_profile or request.project.grant_profile
    call = Call(number, record, grant, whole_digest(request))
    if record.unanswered:
        require(not line.response, "an unanswered call stores a response")
        require(record.session, "an unanswered call belongs to no session")
        return call

    require(line.response, "an answered call comes without its response")
    response = _decode("RunResponse", line.response)
    require(kind_of(response), "the response has no javascript, project or cell result")
    require(kind_of(response) == kind_of(request), "the result is for another kind of request")
    _check_response(response, record)
    return call._replace(response_digest=whole_digest(response), outcome=_outcome(response))


def _decode(name: str, data: bytes) -> Message:
    message = decode(name, data)
    if kind_of(message) in _REFUSED_KINDS:
        raise Refused(_REFUSED_KINDS[kind_of(message)])
    return message


def _check_request(request: Message, record: Message) -> None:
    require(record.request_sha256 == request_digest(request), "request_sha256 does not recompute")
    if floor := request.minimum_isolation:
        require(floor in TIERS[1:], f"minimum_isolation cannot be {quoted(floor)}")
        require(
            TIERS.index(record.isolation) >= TIERS.index(floor),
            f"the isolation was {record.isolation}, below the {floor} that was asked for",
        )
    rule = request.software_rule
    require(record.unanswered or _is_well_formed(rule), "the software rule is malformed")
    if record.version >= 2:
        allowed = record.software_identity and record.software_identity in rule.identities
        require(allowed or not rule.mode, "the software rule does not list the software that ran")
        require(
            record.software_rule_id == software_rule_id(rule), "software_rule_id does not recompute"
        )


def _is_well_formed(rule: Message) -> bool:
    return (
        len(rule.identities) in _IDENTITY_COUNTS.get(rule.mode, ())
        and len(set(rule.identities)) == len(rule.identities)
        and all(map(_IDENTITY.fullmatch, rule.identities))
    )


def _check_response(response: Message, record: Message) -> None:
    digest = result_digest(response, record.version)
    require(record.result_sha256 == digest, "result_sha256 does not recompute")
    for name in record.DESCRIPTOR.fields_by_name:
        same = getattr(response.record, name) == getattr(record, name)
        require(same, f"the record in the response differs from the signed one in {name}")
    require(response.sandbox == record.provider, "the response's sandbox is not the provider")
    for name, since in _REPEATED.items():
        same = getattr(response, name) == getattr(record, name)
        require(same or record.version < since, f"the response's {name} is not the record's")


def _outcome(response: Message) -> str:
    if kind_of(response) == "project":
        number = response.project.outcome
        return OUTCOMES[number] if number in range(len(OUTCOMES)) else str(number)
    return "timed_out" if getattr(response, kind_of(response)).timed_out else "completed"
