"""What an operation with a verdict returns."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from capsuleverify.kernel.report import Report, Verdict
from capsuleverify.present.results import to_json
from capsuleverify.strictjson import JsonObject


@dataclass(frozen=True)
class Result:
    """A verdict, with its reason and all that the command's `--json` prints."""

    verdict: Verdict
    reason: str = ""
    """For any verdict but `verified`, the problem that settled it."""
    warnings: list[str] = field(default_factory=list)
    details: JsonObject = field(default_factory=dict)
    """The other members of the command's `--json` output."""

    @property
    def code(self) -> str:
        """That problem's code, for programs."""
        return str(self.details.get("code", ""))

    @classmethod
    def of(cls, report: Report, without: type | None = None) -> Self:
        """The public form of one of the core's reports, `without` one type of its facts."""
        facts = {kind: one for kind, one in report.facts.items() if kind is not without}
        details = to_json(replace(report, facts=facts))
        result = cls(
            details.pop("verdict"), details.pop("reason"), details.pop("warnings"), details
        )
        vars(result)["_report"] = report
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has the public members alone."""
        return type(self), (self.verdict, self.reason, self.warnings, self.details)

    def __bool__(self) -> bool:
        return self.verdict == "verified"

    def to_json(self) -> JsonObject:
        """What `--json` prints."""
        head = {"verdict": self.verdict, "reason": self.reason, "warnings": self.warnings}
        return head | self.details


@dataclass(frozen=True)
class KeptFork:
    """The file in which a mirror or a cache keeps the proof of a fork."""

    fork_evidence: str


class Verification(Result):
    """The result for one capsule. What was not learnt, or has failed, is None or empty."""

    @property
    def capsule_id(self) -> str | None:
        """The capsule that the verdict is about."""
        return self.details.get("capsule_id")

    @property
    def entry(self) -> int | None:
        """Its first entry in the log."""
        return self.details.get("entry")

    @property
    def capsule(self) -> JsonObject | None:
        """Its text, which hashes to its id."""
        return self.details.get("capsule")

    @property
    def signers(self) -> list[str]:
        """The producers' keys, in hex."""
        return [signer["key"] for signer in self.details.get("signers", ())]

    @property
    def logged_at(self) -> int | None:
        """When the log says that it took the capsule, in POSIX seconds."""
        return self.details.get("logged_at")


def report_of(result: Result) -> Report:
    """The typed report behind a result that `Result.of` made, for the terminal to show."""
    report: Report = vars(result)["_report"]
    return report
