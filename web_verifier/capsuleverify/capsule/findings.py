"""A Class 1 finding. Codes, check numbers and severities are the reference implementation's."""

from typing import Any, Literal, NamedTuple

from ..problems import Contradiction, Problem, Unproven
from ..strictjson import JsonObject

_MAX_PROBLEMS = 20
UNPARSED = ("not_json", "nesting_too_deep")
"""The codes for a copy that could not be parsed. It says nothing, so it contradicts nothing."""


class Finding(NamedTuple):
    """One thing that a check remarks on. Only an `error` makes a capsule unsound."""

    code: str
    check: int | None
    detail: str
    severity: Literal["error", "warning", "info"] = "error"

    def __str__(self) -> str:
        number = f"check {self.check}, " if self.check else ""
        return f"{self.detail} ({number}{self.code})"


class Unsupported(Finding):
    """The input is not of a kind that we can judge, so other findings about it mean nothing."""

    __slots__ = ()


def problems_of(findings: list[Finding]) -> list[Problem]:
    """What one capsule's findings mean for a reader's verdict."""
    if unjudged := [f for f in findings if isinstance(f, Unsupported) or f.code in UNPARSED]:
        return [Unproven(str(finding), finding.code) for finding in unjudged]
    return [Contradiction(str(error), error.code) for error in errors(findings)[:_MAX_PROBLEMS]]


def missing(path: str, check: int = 1) -> Finding:
    return Finding("missing_required_field", check, f"{path} is required")


def not_string(path: str, code: str = "field_not_string") -> Finding:
    return Finding(code, 1, f"{path} must be a string")


def errors(findings: list[Finding]) -> list[Finding]:
    """The findings that make a capsule unsound."""
    return [finding for finding in findings if finding.severity == "error"]


def is_sound(findings: list[Finding]) -> bool:
    return not errors(findings)


def block(capsule: Any, name: str) -> JsonObject:
    """The object at `capsule[name]`, or an empty one if there is anything else."""
    value = capsule.get(name) if isinstance(capsule, dict) else None
    return value if isinstance(value, dict) else {}


def is_text(value: object) -> bool:
    """Whether it is a string that is not empty."""
    return isinstance(value, str) and value != ""
