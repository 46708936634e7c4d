"""What an operation with a verdict returns."""

from dataclasses import dataclass, field
from typing import Any, Self

from capsuleverify.verify.report import Report, Verdict


@dataclass(frozen=True)
class Result:
    verdict: Verdict
    reason: str = ""
    """For any verdict but `verified`, the problem that settled it."""
    warnings: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    """The other members of the command's `--json` output."""

    @classmethod
    def of(cls, report: Report) -> Self:
        details = report.to_json()
        return cls(details.pop("verdict"), details.pop("reason"), details.pop("warnings"), details)

    def __bool__(self) -> bool:
        return self.verdict == "verified"

    def to_json(self) -> dict[str, Any]:
        head = {"verdict": self.verdict, "reason": self.reason, "warnings": self.warnings}
        return head | self.details
