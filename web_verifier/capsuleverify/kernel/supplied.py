"""The verdict on what a reader holds: their own copies of capsules, and private values."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from ..capsule.candidate import Candidate
from ..capsule.disclosure import Disclosure, judge
from ..capsule.findings import Finding, problems_of
from ..problems import Contradiction, Unproven
from ..strictjson import JsonObject
from ..text import counted
from .report import Checklist


class Compared(NamedTuple):
    """One disclosed value's finding."""

    member: str
    code: str
    detail: str


@dataclass(frozen=True)
class Disclosures:
    """Every comparison that a report made."""

    disclosures: list[Compared]


def check_disclosures(
    capsule: JsonObject, disclosures: Sequence[Disclosure], checks: Checklist
) -> None:
    """A value that differs from its digest contradicts. One with no digest is unproven."""
    if not disclosures:
        return
    earlier = checks.learnt(Disclosures)
    results = [Compared(one.member, *judge(capsule, one)) for one in disclosures]
    for _, code, detail in results:
        if code != "disclosure_match":
            kind = Contradiction if code == "disclosure_mismatch" else Unproven
            checks.problem("disclosure", kind(detail, code))
    results = checks.learn(
        Disclosures([*(earlier.disclosures if earlier else ()), *results])
    ).disclosures
    checks.ran("disclosure", "; ".join(result.detail for result in results[:5]))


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
    candidates: Iterable[Candidate], checks: Checklist, into: Listing | None = None
) -> Listing:
    """Record each one's errors under the check `input`, and compare what it discloses."""
    listed: Listing = [] if into is None else into
    for one in candidates:
        listed.append(describe(one))
        for problem in problems_of(one.findings):
            checks.problem("input", problem, one.where)
        if one.disclosures and one.text:
            check_disclosures(json.loads(one.text), one.disclosures, checks)
    checks.learn(Supplied(listed))
    if listed:
        unsigned = sum(not one.signers for one in listed)
        nobody = f", of which nobody signed {unsigned:,}" if unsigned else ""
        checks.ran("input", counted(len(listed), "capsule") + nobody)
    else:
        checks.problem("input", Unproven("there is no capsule in the input", "no_capsule"))
    return listed
