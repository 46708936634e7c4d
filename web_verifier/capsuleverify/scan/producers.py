"""A log's latest list of producers, under the reader's trust."""

from dataclasses import dataclass
from typing import Self

from ..gather.site import Site
from ..kernel.question import Question
from ..kernel.report import Checklist, Report
from ..log.producers import Producer, Producers
from .judging import Scan


@dataclass(frozen=True)
class Registry:
    """What the latest `producers` notice says. Names are the operator's word."""

    producers: list[Producer]
    forbidden_fields: list[str]

    @classmethod
    def of(cls, latest: Producers) -> Self:
        """From a log's list of producers."""
        return cls([*latest.listed.values()], [*latest.forbidden])

    @property
    def names(self) -> dict[str, str]:
        """The names that the log gives its producers, by their keys in hex."""
        return {one.key.hex(): one.name for one in self.producers if one.name}


def names_in(report: Report) -> dict[str, str]:
    """The same, if the report has them."""
    registry = report.learnt(Registry)
    return registry.names if registry else {}


async def read_registry(site: Site, question: Question) -> Report:
    """`verified` means that no later list lies under the newest checkpoint known."""
    checks = Checklist("key", "checkpoint", question=question)
    if scan := await Scan.start(site, question, checks):
        await scan.finish()
        if scan.view.notices_read and not checks.failed:
            checks.learn(Registry.of(scan.view.producers))
    return checks.close()
