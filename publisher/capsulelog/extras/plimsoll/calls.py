"""Holding a signed record to the request and response that are stored beside it."""

import re
from typing import NamedTuple

from capsuleverify.text import quoted

from ...errors import Refused
from .digests import request_digest, result_digest, software_rule_id
from .lines import Line, require
from .messages import OUTCOMES, Message, decode, kind_of, whole_digest
from .records import TIERS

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
