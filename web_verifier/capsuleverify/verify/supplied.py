"""The verdict on capsules that the reader supplied, each by itself."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ..capsule.candidate import Candidate
from ..capsule.findings import Finding, problems_of
from ..problems import Unproven
from ..text import counted
from .report import Report


class Described(NamedTuple):
    """One supplied capsule, as results list it."""

    where: str
    action_id: str | None
    capsule_id: str | None
    ok: bool
    signers: list[bytes]
    findings: list[Finding]


@dataclass(frozen=True)
class Supplied:
    """Every capsule of the input, in its order."""

    capsules: list[Described]


def describe(candidate: Candidate) -> Described:
    """A candidate without its text."""
    signers = sorted(set(candidate.envelopes.values()))
    names = candidate.where, candidate.action_id, candidate.capsule_id
    return Described(*names, candidate.ok, signers, candidate.findings)


def check_supplied(candidates: Iterable[Candidate], report: Report) -> list[Described]:
    """Record each one's errors under the check `input`."""
    listed = report.learn(Supplied(list(map(describe, candidates)))).capsules
    for one in listed:
        for problem in problems_of(one.findings):
            report.problem("input", problem, one.where)
    if listed:
        report.ran("input", counted(len(listed), "capsule"))
    else:
        report.problem("input", Unproven("there is no capsule in the input"))
    return listed
