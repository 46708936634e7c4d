"""Checking what was read, capsule by capsule. Pieces are independent, so it can be parallel."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..capsule.candidate import Candidate
from ..capsule.chain import link_of
from ..capsule.class1 import CapsuleCheck, check_loggable, is_backfilled
from ..capsule.disclosure import from_envelope
from ..capsule.envelope import BAD_SIGNATURE, EnvelopeError, inline_envelope, parse_envelope
from ..capsule.findings import Finding
from ..capsule.links import links_of
from ..ports import Signature, Verify, holds
from .layouts import (
    Broken,
    CapsuleRow,
    Document,
    EnvelopeRow,
    Remark,
    Row,
    Skipped,
    envelope_bytes,
    interpret,
)
from .pieces import Piece

_TOGETHER = 100_000  # bytes. JSON can take twenty times its length once it is parsed.


class Loose(NamedTuple):
    """An envelope that came apart from its capsule. It has either a signer or a fault."""

    where: str
    capsule_id: str
    data: bytes
    signer: bytes
    fault: Finding | None


Checked = Candidate | Loose | Document | Skipped | Remark


async def check_pieces(pieces: Iterable[Piece], verify: Verify) -> list[Checked]:
    """Class 1 and every envelope, for each row of these pieces, with one batch of signatures."""
    results: list[Checked] = []
    questions: list[tuple[int, bytes, Signature]] = []
    for rows in _a_few_at_a_time(pieces):
        class1 = iter([check_loggable(row.value) for row in rows if isinstance(row, CapsuleRow)])
        for row in rows:
            if isinstance(row, CapsuleRow):
                candidate, signatures = _capsule(row, next(class1))
                questions += [(len(results), *asked) for asked in signatures]
                results.append(candidate)
            elif isinstance(row, EnvelopeRow):
                _loose(row, results, questions)
            else:
                results.append(
                    Candidate(row.where, [row.finding], bundled=row.bundled)
                    if isinstance(row, Broken)
                    else row
                )

    answers = await holds(verify, [signature for _, _, signature in questions])
    for (at, data, signature), valid in zip(questions, answers, strict=True):
        owner = results[at]
        if isinstance(owner, Loose) and valid:
            results[at] = owner._replace(signer=signature.key, fault=None)
        elif isinstance(owner, Candidate) and valid:
            owner.envelopes[data] = signature.key
        elif isinstance(owner, Candidate):
            owner.findings.append(BAD_SIGNATURE)
    return results


def _a_few_at_a_time(pieces: Iterable[Piece]) -> Iterator[list[Row]]:
    """A step is quicker if it is taken for many rows in turn, while the processor has its code."""
    rows, size = [], 0
    for piece in pieces:
        for row in interpret(piece):
            rows.append(row)
            size += len(piece.data)  # No row can stand for more than its piece.
            if size > _TOGETHER:
                yield rows
                rows, size = [], 0
    yield rows


def _loose(
    row: EnvelopeRow, results: list[Checked], questions: list[tuple[int, bytes, Signature]]
) -> None:
    try:
        envelope = parse_envelope(row.data)
    except EnvelopeError as error:
        if isinstance(row.label, str):
            results.append(Loose(row.where, row.label, row.data, b"", error.finding))
        else:
            results.append(Candidate(row.where, [error.finding]))
        return
    if row.label not in (None, envelope.capsule_id):
        mislabelled = f"{row.where}: this envelope signs another capsule than it names"
        results.append(Remark(mislabelled, unread=True))
    questions.append((len(results), row.data, envelope.signature))
    results.append(Loose(row.where, envelope.capsule_id, row.data, b"", BAD_SIGNATURE))


def _capsule(
    row: CapsuleRow, result: CapsuleCheck
) -> tuple[Candidate, list[tuple[bytes, Signature]]]:
    capsule = row.value
    carried, action = capsule.get("capsule_id"), capsule.get("action_id")
    candidate = Candidate(
        row.where,
        result.findings,
        carried if isinstance(carried, str) else None,
        action if isinstance(action, str) else None,
        link_of(capsule),
        is_backfilled(capsule),
        row.listed,
        disclosures=from_envelope(row.disclosures) if row.disclosures else (),
        bundled=row.bundled,
    )
    if not result.ok:
        return candidate, []

    candidate.text, candidate.links = result.text, links_of(capsule)
    try:
        beside = map(envelope_bytes, row.envelopes)
        signatures = [(data, parse_envelope(data, carried).signature) for data in beside]
        inline = inline_envelope(capsule)
        return candidate, [*signatures, inline] if inline else signatures
    except EnvelopeError as error:
        candidate.findings.append(error.finding)
        return candidate, []
