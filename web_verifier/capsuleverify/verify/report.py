"""Checks, and the verdict that follows from them.

A report starts with every check that it owes marked as not checked. So a step that is skipped,
for whatever reason, can only make the verdict worse.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar

from ..problems import Contradiction, Problem
from ..tlog.checkpoint import Checkpoint
from ..tlog.history import Fork
from ..tlog.note import VerifierKey

Verdict = Literal["verified", "failed", "incomplete"]
Status = Literal["passed", "failed", "not_checked"]

F = TypeVar("F")

MAX_PROBLEMS = 20
NOBODY_SIGNED = "Nobody signed, so there is no producer's signature to check"

TITLES = {
    "key": "The log's key comes from you, not from the host",
    "checkpoint": "The log signed its current contents",
    "history": "The log has kept everything that you saw before",
    "notices": "What the log says of its keys, producers and takedowns holds, and none is hidden",
    "inclusion": "The capsule is in the log",
    "tiles": "Every tile and entry matches what the log signed",
    "record": "The capsule's text is available",
    "id": "The text is exactly what was sealed",
    "class1": "The capsule follows the rules of its format",
    "envelopes": "The producers' signatures are the ones that were logged, and hold",
    "producer": "It is signed by a key that you accept",
    "registered": "The log's own list of producers admits it, and has not disowned its signer",
    "statement": "The log signed the entry",
    "receipt": "The log's receipt holds",
    "chain": "The capsules that it follows were logged first, and pass the same checks",
    "witnesses": "Enough witnesses saw the same log",
    "index": "The index hides no capsule",
    "current": "The host shows the latest entries known",
    "disclosure": "What you supplied matches the digest in the capsule",
    "input": "The capsules that you supplied are sound",
    "tail": "The log holds no later capsule of these chains",
    "fork": "The two checkpoints belong to one history",
    "evidence": "The evidence file can be read, and all of it was checked",
    "service": "A service that you trust has registered it",
    "files": "Each of the things that you gave passes its own checks",
    "complete": "The store has all that the log holds from the same signers",
    "bundle_key": "The key of the bundle's log comes from you, not from the bundle",
    "records": "Each record is exactly what was sealed, and follows the rules of its format",
    "signatures": "Each record has its producer's signature",
    "closure": "The bundle carries the capsules that its root cites",
    "bundle_checkpoint": "The bundle's log signed its checkpoint",
    "membership": "Each record is in that log, where it says",
    "interval": "The records are an unbroken stretch of that log",
    "disclosures": "Each disclosed value matches the digest in its capsule",
    "account": "The file holds what its producer signed for",
    "bundle_witnesses": "The witnesses' receipts hold",
    "bundle_parts": "The bundle can be read, and all of it was checked",
    "exported": "Each of the exported files agrees with what the log signed",
}


@dataclass
class Check:
    """One line of a report. It passes only if it ran to its end and met no problem."""

    name: str
    ran: bool = False
    contradicted: bool = False
    problem_count: int = 0
    problems: list[str] = field(default_factory=list)
    note: str = ""
    heading: str = ""
    """In place of the usual title, where that would promise more than was there to check."""

    @property
    def title(self) -> str:
        """What it means if the check passes."""
        return self.heading or TITLES[self.name]

    @property
    def status(self) -> Status:
        """A contradiction fails it. Any other problem leaves it not checked."""
        if self.contradicted:
            return "failed"
        return "passed" if self.ran and not self.problem_count else "not_checked"

    @property
    def detail(self) -> str:
        """Its problems, or else what it found."""
        if not self.problems:
            return self.note if self.ran else "an earlier step stopped it"
        more = self.problem_count - len(self.problems)
        return "; ".join(self.problems) + (f"; and {more:,} more" if more else "")


@dataclass(frozen=True)
class Head:
    """A checkpoint whose signature holds, and the key that signed it."""

    origin: str
    size: int
    root: str
    vkey: VerifierKey
    checkpoint: Checkpoint


class ProvenFork(NamedTuple):
    """A fork, and the key that signed both sides."""

    fork: Fork
    vkey: VerifierKey


class Report:
    """The checks that a question owes, and what was learnt while they ran."""

    def __init__(self, *owed: str) -> None:
        self.checks = {name: Check(name) for name in owed}
        self.warnings: list[str] = []
        self.log: Head | None = None
        self.fork: ProvenFork | None = None
        self.stale = False
        """The reader has seen a larger checkpoint of the same history."""
        self.facts: dict[type, object] = {}
        """At most one dataclass of each type. Their fields are members of the JSON."""

    def learn(self, facts: F) -> F:
        """Keep a dataclass of facts, in place of any other of its type."""
        self.facts[type(facts)] = facts
        return facts

    def learnt(self, kind: type[F]) -> F | None:
        """The facts of this type, if the checks got that far."""
        facts = self.facts.get(kind)
        return facts if isinstance(facts, kind) else None

    @property
    def troubled(self) -> bool:
        """Whether any check has met a problem so far."""
        return any(check.problems for check in self.checks.values())

    @property
    def worth_keeping(self) -> Head | None:
        """The checkpoint, if it is the reader's first or is proved to extend the one held."""
        history = self.checks.get("history")
        extends = history is None or (history.status == "passed" and not self.stale)
        whole = "notices" not in self.checks or not self.checks["notices"].problems
        return self.log if extends and whole and not self.fork else None

    @property
    def verdict(self) -> Verdict:
        """`verified` only if there are checks and every one of them has passed."""
        statuses = {check.status for check in self.checks.values()}
        if "failed" in statuses:
            return "failed"
        return "verified" if statuses == {"passed"} else "incomplete"

    def owe(self, name: str) -> Check:
        """The check of this name, which keeps the verdict from `verified` until it has run."""
        return self.checks.setdefault(name, Check(name))

    def ran(self, name: str, note: str = "") -> None:
        """The check has run to its end. It passes unless it met a problem."""
        check = self.owe(name)
        check.ran, check.note = True, note

    def problem(self, name: str, problem: Problem, where: str = "") -> None:
        """Record a problem against a check. A first contradiction is never crowded out."""
        check, text = self.owe(name), f"{where}: {problem}" if where else str(problem)
        first_contradiction = isinstance(problem, Contradiction) and not check.contradicted
        check.contradicted |= first_contradiction
        if first_contradiction or text not in check.problems:
            check.problem_count += 1
            check.problems.insert(0 if first_contradiction else len(check.problems), text)
            del check.problems[MAX_PROBLEMS:]

    def absorb(self, other: "Report", where: str = "") -> None:
        """Take over the checks and facts of another report, so that one verdict covers both."""
        for name, theirs in other.checks.items():
            ran = theirs.ran and (name not in self.checks or self.checks[name].ran)
            ours = self.owe(name)
            problems = [f"{where}: {text}" if where else text for text in theirs.problems]
            at = 0 if theirs.contradicted and not ours.contradicted else len(ours.problems)
            ours.problems[at:at] = problems
            del ours.problems[MAX_PROBLEMS:]
            ours.problem_count += theirs.problem_count
            ours.contradicted |= theirs.contradicted
            ours.ran, ours.note = ran, "" if ours.note else theirs.note
            ours.heading = ours.heading or theirs.heading
        for warning in other.warnings:
            self.warn(warning)
        self.log, self.fork = self.log or other.log, self.fork or other.fork
        self.stale |= other.stale
        self.facts |= other.facts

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
        if text not in self.warnings and len(self.warnings) < 100:
            self.warnings.append(text)

    @property
    def reason(self) -> str:
        """The problem that settles the verdict."""
        troubled = [check for check in self.checks.values() if check.problems]
        troubled.sort(key=lambda check: (not check.contradicted, check.name.endswith("key")))
        return troubled[0].problems[0] if troubled else ""
