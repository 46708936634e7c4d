"""Checking capsules with no log."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass

from capsuleverify.inputs.batch import Batch
from capsuleverify.ports import Progress, quiet
from capsuleverify.verify.report import Report
from capsuleverify.verify.supplied import check_supplied

from .. import keys
from ..errors import CapsulelogError
from ..files import StrPath
from ..result import Result
from ..scratch import Shelves
from ..workers import Workers
from .inputs import Inputs, as_list, is_alone, load


@dataclass(frozen=True)
class SkippedRows:
    """How many rows of each kind were not capsules."""

    skipped: dict[str, int]


def check(
    inputs: Inputs,
    *,
    envelopes: Inputs = (),
    producer_keys: Iterable[StrPath] = (),
    progress: Progress = quiet,
) -> Result:
    """Run Class 1, the envelope checks and the chain rules."""
    report, given = Report("input"), as_list(inputs)
    with Workers() as workers, closing(Shelves()) as shelves:
        batch = Batch(keys.producer_keys(producer_keys), shelves)
        report.warnings += load(batch, [*given, *as_list(envelopes)], workers, progress)
        require_capsules(batch, report.warnings)
        check_supplied(batch.as_store(alone=is_alone(batch, given)), report)
    report.learn(SkippedRows(dict(batch.skipped)))
    return Result.of(report)


def require_capsules(batch: Batch, notices: list[str]) -> None:
    if not len(batch.candidates):
        raise CapsulelogError("; ".join(["there is no capsule in the input", *notices]))
