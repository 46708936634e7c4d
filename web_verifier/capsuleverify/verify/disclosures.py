"""The verdict on private values that a reader compares with a capsule."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..capsule.disclosure import Disclosure, judge
from ..problems import Contradiction, Unproven
from ..strictjson import JsonObject
from .report import Report


class Compared(NamedTuple):
    """One disclosed value's finding."""

    member: str
    code: str
    detail: str


@dataclass
class Disclosures:
    """Every comparison that a report made."""

    disclosures: list[Compared] = field(default_factory=list)


def check_disclosures(
    capsule: JsonObject, disclosures: Sequence[Disclosure], report: Report
) -> None:
    """A value that differs from its digest contradicts. One with no digest is unproven."""
    if not disclosures:
        return
    results = (report.learnt(Disclosures) or report.learn(Disclosures())).disclosures
    for disclosure in disclosures:
        code, detail = judge(capsule, disclosure)
        results.append(Compared(disclosure.member, code, detail))
        if code != "disclosure_match":
            kind = Contradiction if code == "disclosure_mismatch" else Unproven
            report.problem("disclosure", kind(detail))
    report.ran("disclosure", "; ".join(result.detail for result in results[:5]))
