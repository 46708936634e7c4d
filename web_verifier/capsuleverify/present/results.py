"""Results as JSON, for `--json`, `Result.details` and the page. This is the one place for that.

A dataclass or named tuple becomes an object with its fields as members, but for those that are
declared with `repr=False`. So a field's name, once released, cannot change.
"""

from dataclasses import fields, is_dataclass
from typing import Any

from ..strictjson import JsonObject
from ..tlog.checkpoint import Checkpoint
from ..tlog.note import VerifierKey
from ..trails.trail import Trail
from ..verify.evidence import fork_evidence
from ..verify.relatives import Relative
from ..verify.report import Report
from .outcome import outcome_in


def to_json(value: Any) -> Any:
    """Any typed result as JSON values. Bytes are hex, and raw JSON stays as it is."""
    match value:
        case None | str() | int() | float():
            return value
        case bytes():
            return value.hex()
        case Checkpoint() | VerifierKey():
            return str(value)
        case Report():
            return _report(value)
        case Relative(logged=logged):
            outline = logged and logged.outline
            return _members(value) | {"outcome": to_json(outline and outcome_in(outline))}
        case Trail():
            capsules = [member.capsule_id for member in value.members]
            judged = {"state": value.state, "human": value.human, "findings": list(value.findings)}
            return {"trail": value.id, "capsules": capsules, **judged}
        case dict():
            return {name: to_json(member) for name, member in value.items()}
    if is_dataclass(value) or hasattr(value, "_fields"):
        return _members(value)
    return list(map(to_json, value))


def _members(value: Any) -> JsonObject:
    names = value._fields if isinstance(value, tuple) else [f.name for f in fields(value) if f.repr]  # type: ignore[attr-defined]
    return {name: to_json(getattr(value, name)) for name in names}


def _report(report: Report) -> JsonObject:
    members = {
        "verdict": report.verdict,
        "reason": report.reason,
        "checks": [
            {"name": c.name, "title": c.title, "status": c.status, "detail": c.detail}
            for c in report.checks.values()
        ],
        "warnings": list(report.warnings),
        **({"log": to_json(report.log)} if report.log else {}),
        **({"fork": fork_evidence(report.fork)} if report.fork else {}),
        **({"stale": True} if report.stale else {}),
    }
    for facts in report.facts.values():
        members |= _members(facts)
    return members
