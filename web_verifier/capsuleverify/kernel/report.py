"""Checks, and the verdict that follows from them.

A `Checklist` is written to while the checks run, and can only be added to. It starts with every
check marked as not run, so a step that is skipped can only make the verdict worse. `close` gives
the `Report`, which never changes.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypeVar

from ..problems import Contradiction, Problem, Unproven
from ..tlog.checkpoint import Checkpoint
from ..tlog.note import VerifierKey
from .question import Question
from .trust import Fork, TrustState

Verdict = Literal["verified", "failed", "incomplete"]
Status = Literal["passed", "failed", "not_checked"]

F = TypeVar("F")

MAX_PROBLEMS = 20
MAX_WARNINGS = 100


class Fault(NamedTuple):
    """A problem, as a report keeps it."""

    code: str
    detail: str
    contradicts: bool


class Check(NamedTuple):
    """One line of a report. It passes only if it ran to its end and met no problem."""

    name: str
    ran: bool = False
    note: str = ""
    """What it found."""
    variant: str = ""
    """Names another title for it, where the usual one would promise more than was checked."""
    problems: tuple[Fault, ...] = ()
    """The first few. A contradiction comes before the rest."""
    problem_count: int = 0

    @property
    def status(self) -> Status:
        """A contradiction fails it. Any other problem leaves it not checked."""
        if self.problems:
            return "failed" if self.problems[0].contradicts else "not_checked"
        return "passed" if self.ran else "not_checked"

    def having_met(self, fault: Fault) -> "Check":
        """With one more problem. A first contradiction is never crowded out."""
        if fault in self.problems:
            return self
        leads = fault.contradicts and self.status != "failed"
        problems = (fault, *self.problems) if leads else (*self.problems, fault)
        return self._replace(problems=problems[:MAX_PROBLEMS], problem_count=self.problem_count + 1)


class Told:
    """Facts of this kind repeat what a capsule says, so a report that has failed has none."""


class Head(NamedTuple):
    """A checkpoint whose signature holds, and the key that signed it."""

    origin: str
    size: int
    root: str
    vkey: VerifierKey
    checkpoint: Checkpoint


@dataclass(frozen=True)
class Report:
    """The checks that a question owed, and what was learnt while they ran."""

    checks: Mapping[str, Check] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    facts: Mapping[type, object] = field(default_factory=dict)
    """At most one of each type. Their fields are members of the JSON."""
    log: Head | None = None
    state: TrustState = field(default_factory=TrustState)
    """What the reader now knows of the log, and should keep."""

    @property
    def verdict(self) -> Verdict:
        """`verified` only if there are checks and every one of them has passed."""
        statuses = {check.status for check in self.checks.values()}
        if "failed" in statuses:
            return "failed"
        return "verified" if statuses == {"passed"} else "incomplete"

    @property
    def cause(self) -> Fault | None:
        """The problem that settles the verdict. The want of a key is named only if it is alone."""
        troubled = [check for check in self.checks.values() if check.problems]
        troubled.sort(key=lambda check: (check.status != "failed", check.name.endswith("key")))
        return troubled[0].problems[0] if troubled else None

    @property
    def reason(self) -> str:
        """That problem in words."""
        return self.cause.detail if self.cause else ""

    @property
    def fork(self) -> Fork | None:
        """The proof that the log has signed two histories, if there is one."""
        return next(iter(self.state.forks), None)

    def learnt(self, kind: type[F]) -> F | None:
        """The facts of this type, if the checks got that far."""
        facts = self.facts.get(kind)
        return facts if isinstance(facts, kind) else None

    def adding(self, *facts: object, warnings: Iterable[str] = ()) -> "Report":
        """With more that leaves the verdict alone."""
        learnt = {**self.facts, **{type(one): one for one in facts}}
        return replace(self, facts=learnt, warnings=(*warnings, *self.warnings))


class Checklist:
    """A report in the making."""

    def __init__(self, *names: str, question: Question | None = None) -> None:
        """It owes the checks with these names, and all those that the question owes."""
        self._checks = {name: Check(name) for name in names}
        self._owed = question.owed() if question else {}
        self._warnings: list[str] = []
        self._facts: dict[type, object] = {}
        self.log: Head | None = None
        self.state = TrustState()

    def __contains__(self, name: str) -> bool:
        return name in self._checks

    def owe(self, name: str) -> Check:
        """The check of this name, which keeps the verdict from `verified` until it has run."""
        return self._checks.setdefault(name, Check(name))

    def answered(self, *names: str) -> None:
        """What the question owes under these names is checked under others."""
        for name in names:
            self._owed.pop(name, None)

    def waive(self, *names: str) -> None:
        """These checks have nothing to look at, and so are not shown. One with a problem stays."""
        for name in names:
            if not self.owe(name).problems:
                del self._checks[name]

    def ran(self, name: str, note: str = "", variant: str = "") -> None:
        """The check has run to its end. It passes unless it met a problem."""
        self._checks[name] = self.owe(name)._replace(ran=True, note=note, variant=variant)

    def problem(self, name: str, problem: Problem, where: str = "") -> None:
        """Record a problem against a check."""
        detail = f"{where}: {problem}" if where else str(problem)
        fault = Fault(problem.code, detail, isinstance(problem, Contradiction))
        self._checks[name] = self.owe(name).having_met(fault)
        if isinstance(problem, Fork):
            self.state |= TrustState(forks=(problem,))

    @contextmanager
    def checking(self, name: str, where: str = "") -> Iterator[None]:
        """Record a problem raised in the block against this check, and carry on after it."""
        self.owe(name)
        try:
            yield
        except Problem as problem:
            self.problem(name, problem, where)

    def warn(self, text: str) -> None:
        """Tell the reader something that leaves the verdict alone."""
        if text not in self._warnings and len(self._warnings) < MAX_WARNINGS:
            self._warnings.append(text)

    def learn(self, facts: F) -> F:
        """Keep a dataclass of facts, in place of any other of its type."""
        self._facts[type(facts)] = facts
        return facts

    def learnt(self, kind: type[F]) -> F | None:
        """The facts of this type that are kept so far."""
        facts = self._facts.get(kind)
        return facts if isinstance(facts, kind) else None

    def absorb(self, report: Report, where: str = "") -> None:
        """Take over the checks and facts of a report, so that one verdict covers both."""
        for name, theirs in report.checks.items():
            ours = self._checks.get(name, theirs._replace(problems=(), problem_count=0))
            for fault in theirs.problems:
                detail = f"{where}: {fault.detail}" if where else fault.detail
                ours = ours.having_met(fault._replace(detail=detail))
            self._checks[name] = ours._replace(
                ran=ours.ran and theirs.ran,
                note=theirs.note if ours.note in ("", theirs.note) else "",
                problem_count=ours.problem_count + theirs.problem_count - len(theirs.problems),
            )
        for warning in report.warnings:
            self.warn(warning)
        self._facts |= report.facts
        self.log = self.log or report.log
        self.state |= report.state

    @property
    def troubled(self) -> bool:
        """Whether any check has met a problem so far."""
        return any(check.problems for check in self._checks.values())

    @property
    def failed(self) -> bool:
        """Whether any check has met a contradiction so far."""
        return any(check.status == "failed" for check in self._checks.values())

    def close(self) -> Report:
        """The report. Whatever the question owes, and no step has seen to, is unproven in it."""
        checks = dict(self._checks)
        stopped = any(check.problems for check in checks.values() if not check.name.endswith("key"))
        for name, why_not in self._owed.items():
            check = checks.setdefault(name, Check(name))
            if not (check.ran or check.problems or (stopped and name in self._checks)):
                checks[name] = check.having_met(Fault("not_answered", why_not, contradicts=False))
        hidden = Told if self.failed else ()
        facts = {kind: one for kind, one in self._facts.items() if not isinstance(one, hidden)}
        return Report(checks, tuple(self._warnings), facts, self.log, self.state)


def unproven(name: str, detail: str, code: str, question: Question | None = None) -> Report:
    """The report on something that could not be checked at all."""
    checks = Checklist(question=question)
    checks.problem(name, Unproven(detail, code))
    return checks.close()
