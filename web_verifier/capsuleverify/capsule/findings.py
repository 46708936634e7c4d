"""A Class 1 finding. Codes, check numbers and severities are the reference implementation's."""

from typing import Any, Literal, NamedTuple

from ..problems import Contradiction, Problem, Unproven


class Finding(NamedTuple):
    code: str
    check: int | None
    detail: str
    severity: Literal["error", "warning", "info"] = "error"

    def __str__(self) -> str:
        number = f"check {self.check}, " if self.check else ""
        return f"{self.detail} ({number}{self.code})"


# These say that a capsule is past what we can check, and not that it is false.
_UNSUPPORTED = ("later_format_version",)


def problem_of(finding: Finding) -> Problem:
    """What an error means for a reader's verdict."""
    return (Unproven if finding.code in _UNSUPPORTED else Contradiction)(str(finding))


def errors(findings: list[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "error"]


def block(capsule: Any, name: str) -> dict[str, Any]:
    """The object at `capsule[name]`, or an empty one if there is anything else."""
    value = capsule.get(name) if isinstance(capsule, dict) else None
    return value if isinstance(value, dict) else {}


def is_text(value: object) -> bool:
    return isinstance(value, str) and value != ""
