"""A log's latest list of producers, under the reader's trust."""

from dataclasses import dataclass
from typing import Self

from ..log.producers import Producer, Producers
from ..log.site import Site
from ..ports import Verify
from .quorum import check_quorum
from .report import Report
from .trust import Trust
from .view import open_view, owed_checks


@dataclass(frozen=True)
class Registry:
    """What the latest `producers` notice says. Names are the operator's word."""

    producers: list[Producer]
    forbidden_fields: list[str]

    @classmethod
    def of(cls, latest: Producers) -> Self:
        """From a log's list of producers."""
        return cls([*latest.listed.values()], [*latest.forbidden])


def names_in(report: Report) -> dict[str, str]:
    """The names that the log gives its producers, by their keys in hex."""
    registry = report.learnt(Registry)
    return {one.key.hex(): one.name for one in (registry.producers if registry else ()) if one.name}


async def read_registry(site: Site, trust: Trust, verify: Verify) -> Report:
    """`verified` means that no later list lies under the newest checkpoint known."""
    report = Report(*owed_checks(trust))
    view = await open_view(site, trust, verify, report)
    if view is None:
        return report
    await check_quorum(view, view.checkpoint.size)
    view.check_current()
    if view.notices.opened and report.verdict != "failed":
        report.learn(Registry.of(view.notices.producers))
    return report
