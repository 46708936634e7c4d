"""What a signed run record must satisfy by itself."""

import re

from capsuleverify.text import quoted

from .digests import RECORD_FIELDS, record_digest
from .lines import require
from .messages import Message
from .statements import Statement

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


def read_record(statement: Statement) -> Message:
    """The record that a statement carries."""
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
