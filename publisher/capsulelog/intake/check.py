"""Checking capsules with no log."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass

from capsuleverify.inputs.batch import Batch
from capsuleverify.inputs.recognise import check_given
from capsuleverify.ports import Progress, quiet

from .. import keys
from ..errors import CapsulelogError
from ..files import StrPath
from ..loop import wait
from ..result import Result
from ..scratch import Shelves
from ..signatures import verify_with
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
    """Run Class 1, the envelope checks and the chain rules, and check any bundle by itself."""
    given = as_list(inputs)
    with Workers() as workers, closing(Shelves()) as shelves:
        batch = Batch(keys.producer_keys(producer_keys), shelves)
        warnings = load(batch, [*given, *as_list(envelopes)], workers, progress)
        if not any(document.kind == "bundle" for document in batch.documents):
            require_capsules(batch, warnings)
        report = wait(check_given(batch, verify_with(workers), alone=is_alone(batch, given)))
    report.warnings[:0] = warnings
    report.learn(SkippedRows(dict(batch.skipped)))
    return Result.of(report)


def require_capsules(batch: Batch, warnings: list[str]) -> None:
    """An input with nothing to judge gets no verdict."""
    if why := batch.why_unusable(warnings):
        raise CapsulelogError(why)
