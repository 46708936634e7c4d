"""Checking capsules with no log."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass

from capsuleverify.inputs.batch import Batch
from capsuleverify.inputs.recognise import check_given
from capsuleverify.kernel.report import Report
from capsuleverify.ports import Progress, quiet

from .. import keys
from ..errors import CapsulelogError
from ..keys.signatures import verify_with
from ..result import Result
from ..system.files import StrPath
from ..system.loop import wait
from ..system.scratch import Scratch
from ..system.workers import Workers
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
    with closing(Scratch()) as scratch:
        return Result.of(check_on(scratch, inputs, envelopes, producer_keys, progress))


def check_on(
    scratch: Scratch,
    inputs: Inputs,
    envelopes: Inputs,
    producer_keys: Iterable[StrPath],
    progress: Progress,
) -> Report:
    """The same as a report. Its list of capsules is in `scratch`, and lasts as long as that."""
    given, batch = as_list(inputs), Batch(keys.producer_keys(producer_keys), scratch)
    with Workers() as workers:
        warnings = load(batch, [*given, *as_list(envelopes)], workers, progress)
        if not any(document.kind == "bundle" for document in batch.documents):
            require_capsules(batch, warnings)
        verify, alone = verify_with(workers), is_alone(batch, given)
        report = wait(check_given(batch, verify, scratch.spool(), alone=alone))
    return report.adding(SkippedRows(dict(batch.skipped)), warnings=warnings)


def require_capsules(batch: Batch, warnings: list[str]) -> None:
    """An input with nothing to judge gets no verdict."""
    if why := batch.why_unusable(warnings):
        raise CapsulelogError(why)
