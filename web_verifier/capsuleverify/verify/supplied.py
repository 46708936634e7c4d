"""The verdict on capsules that the reader supplied, each by itself."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from ..capsule.candidate import Candidate
from ..capsule.findings import Finding, problems_of
from ..problems import Unproven
from ..text import counted
from .disclosures import check_disclosures
from .report import Report


class Described(NamedTuple):
    """One supplied capsule, as results list it."""

    where: str
    action_id: str | None
    capsule_id: str | None
    ok: bool
    signers: list[bytes]
    findings: list[Finding]


class Listing(Protocol):
    """The part of `list` that a listing needs, so that a long one can be kept on disk."""

    def append(self, item: Described, /) -> None:
        """Keep one more."""

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Described]: ...


@dataclass(frozen=True)
class Supplied:
    """Every capsule of the input, in its order."""

    capsules: Listing


def describe(candidate: Candidate) -> Described:
    """A candidate without its text."""
    signers = sorted(set(candidate.envelopes.values()))
    names = candidate.where, candidate.action_id, candidate.capsule_id
    return Described(*names, candidate.ok, signers, candidate.findings)


def check_supplied(
    candidates: Iterable[Candidate], report: Report, into: Listing | None = None
) -> Listing:
    """Record each one's errors under the check `input`, and compare what it discloses."""
    listed = report.learn(Supplied([] if into is None else into)).capsules
    for one in candidates:
        listed.append(describe(one))
        for problem in problems_of(one.findings):
            report.problem("input", problem, one.where)
        if one.disclosures and one.text:
            check_disclosures(json.loads(one.text), one.disclosures, report)
    if listed:
        unsigned = sum(not one.signers for one in listed)
        nobody = f", of which nobody signed {unsigned:,}" if unsigned else ""
        report.ran("input", counted(len(listed), "capsule") + nobody)
    else:
        report.problem("input", Unproven("there is no capsule in the input"))
    return listed
