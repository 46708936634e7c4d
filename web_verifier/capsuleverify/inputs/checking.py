"""Checking what was read, capsule by capsule. Pieces are independent, so it can be parallel."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, NamedTuple

from ..capsule.canonical import LOCAL_ONLY, jcs, without
from ..capsule.chain import Link, link_of
from ..capsule.class1 import MAX_CAPSULE_BYTES, check_capsule
from ..capsule.disclosure import Disclosure, from_envelope
from ..capsule.envelope import BAD_SIGNATURE, EnvelopeError, parse_envelope
from ..capsule.findings import Finding, errors
from ..capsule.provenance import is_backfilled
from ..ports import Signature, Verify, holds
from .layouts import (
    Broken,
    CapsuleRow,
    EnvelopeRow,
    Notice,
    Piece,
    Skipped,
    envelope_bytes,
    interpret,
)


@dataclass(slots=True)
class Candidate:
    """A capsule on its way into a log, or a line that should have been one."""

    where: str
    findings: list[Finding]
    capsule_id: str | None = None
    """As carried. It is the true id only if `ok`."""
    action_id: str | None = None
    link: Link | None = None
    backfilled: bool = False
    listed: bool = False
    text: bytes = b""
    """Canonical JSON, without the local-only members."""
    envelopes: dict[bytes, bytes] = field(default_factory=dict)
    """Each valid envelope, with the key that signed it."""
    disclosures: Sequence[Disclosure] = ()

    @property
    def ok(self) -> bool:
        return not errors(self.findings)

    def __reduce__(self) -> tuple[Any, ...]:
        """By position, which is several times quicker to copy or send between processes."""
        return Candidate, _FIELDS(self)

    def copy(self) -> "Candidate":
        twin = Candidate(*_FIELDS(self))
        twin.findings, twin.envelopes = self.findings.copy(), self.envelopes.copy()
        return twin


_FIELDS = attrgetter(*(member.name for member in fields(Candidate)))


class Loose(NamedTuple):
    """An envelope that came apart from its capsule. It has either a signer or a fault."""

    where: str
    capsule_id: str
    data: bytes
    signer: bytes
    fault: Finding | None


Checked = Candidate | Loose | Skipped | Notice


async def check_pieces(pieces: Iterable[Piece], verify: Verify) -> list[Checked]:
    results: list[Checked] = []
    questions: list[tuple[int, bytes, Signature]] = []
    for piece in pieces:
        for row in interpret(piece):
            if isinstance(row, CapsuleRow):
                candidate, signatures = _capsule(row)
                questions += [(len(results), *asked) for asked in signatures]
                results.append(candidate)
            elif isinstance(row, EnvelopeRow):
                _loose(row, results, questions)
            else:
                results.append(
                    Candidate(row.where, [row.finding]) if isinstance(row, Broken) else row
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
        results.append(Notice(f"{row.where}: this envelope signs another capsule than it names"))
    questions.append((len(results), row.data, envelope.signature))
    results.append(Loose(row.where, envelope.capsule_id, row.data, b"", BAD_SIGNATURE))


def _capsule(row: CapsuleRow) -> tuple[Candidate, list[tuple[bytes, Signature]]]:
    capsule = row.value
    carried, action = capsule.get("capsule_id"), capsule.get("action_id")
    result = check_capsule(capsule)
    candidate = Candidate(
        row.where,
        result.findings,
        carried if isinstance(carried, str) else None,
        action if isinstance(action, str) else None,
        link_of(capsule),
        is_backfilled(capsule),
        row.listed,
        disclosures=from_envelope(row.disclosures) if row.disclosures else (),
    )
    if not result.ok:
        return candidate, []

    candidate.text = jcs(without(capsule, *LOCAL_ONLY), plain=result.plain)
    if len(candidate.text) > MAX_CAPSULE_BYTES:
        detail = f"the capsule has {len(candidate.text):,} bytes, over the limit of 256 KiB"
        candidate.findings.append(Finding("capsule_too_large", None, detail))
        candidate.text = b""
    try:
        beside = map(envelope_bytes, row.envelopes)
        signatures = [(data, parse_envelope(data, carried).signature) for data in beside]
        return candidate, signatures + _inline(capsule)
    except EnvelopeError as error:
        candidate.findings.append(error.finding)
        return candidate, []


def _inline(capsule: dict[str, Any]) -> list[tuple[bytes, Signature]]:
    """capsule-emit keeps the envelope in the capsule, as hex, beside the key that signed it."""
    if capsule.keys().isdisjoint(LOCAL_ONLY):
        return []
    try:
        data, key = (bytes.fromhex(capsule[name]) for name in LOCAL_ONLY)
    except (KeyError, ValueError, TypeError):
        raise EnvelopeError("envelope_malformed", "signature and key_id must both be hex") from None
    signature = parse_envelope(data, capsule["capsule_id"]).signature
    if signature.key != key:
        raise EnvelopeError("envelope_kid_invalid", "key_id is not the key in the signature")
    return [(data, signature)]
