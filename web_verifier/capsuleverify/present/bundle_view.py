"""A bundle's records as trails, with each true disclosure beside its digest."""

import json
from collections.abc import Iterator, Mapping

from ..capsule.disclosure import committed_digest
from ..capsule.outline import outline_of
from ..foreign.checker import BundleFacts, BundleRecord, Contents
from ..kernel.report import Report
from ..text import counted, quoted, visible
from ..trails.fold import trails_of
from ..trails.trail import Member, Trail
from .card import card_of
from .trail_words import Step, trail_view
from .view_models import Panel

MAX_SHOWN = 200


def panels(report: Report) -> Iterator[Panel]:
    """What the bundle is, then a panel for each trail, starting with the root's."""
    facts = report.learnt(BundleFacts)
    if facts is None or report.verdict == "failed":
        return
    contents = facts.bundle
    records = {record.capsule_id: record for record in contents.records}
    trails = trails_of(_member(place, record) for place, record in enumerate(contents.records))
    trails.sort(key=lambda trail: all(m.capsule_id != contents.root for m in trail.members))
    yield _about(contents, len(trails))
    room = MAX_SHOWN
    for trail in trails:
        if room > 0:
            yield _trail(trail, records, room)
        room -= len(trail.members)


def _member(place: int, record: BundleRecord) -> Member:
    signers = (record.signer,) if record.signer else ()
    outline = outline_of(record.capsule)
    return Member(record.capsule_id, place, outline, outline.links, signers)


def _about(contents: Contents, trails: int) -> Panel:
    head, count = contents.checkpoint, len(contents.records)
    text = [f"It holds {counted(count, 'capsule')} in {counted(trails, 'trail')}."]
    if contents.unbroken_from == 1:
        text.append(
            "No capsule that the checkpoint covers is left out. The log may have grown since."
        )
    else:
        text.append(
            "The log may hold capsules that it leaves out, and that change how a trail ends."
        )
    rows = [
        ("Format", contents.kind),
        ("Root capsule", contents.root),
        ("Bundle digest", contents.digest),
        ("Log", head and quoted(head.log_id)),
        ("Log key", head and head.key_id),
        ("Log’s own time", head and quoted(head.timestamp)),
    ]
    cut = f"Only {MAX_SHOWN} capsules are shown. The command’s --json output has them all."
    return Panel(
        "The bundle",
        text,
        [cut] if count > MAX_SHOWN else [],
        [(label, value) for label, value in rows if value],
    )


def _trail(trail: Trail, records: Mapping[str, BundleRecord], room: int) -> Panel:
    view = trail_view(trail)
    shown = [(step, records[step.capsule_id]) for step in view.steps[:room]]
    return Panel(
        f"Trail {trail.id[:12]}: {view.label}",
        [view.summary],
        view.findings,
        [row for step, record in shown for row in _rows(step, record)],
        parts=[_in_full(record) for _, record in shown],
    )


def _rows(step: Step, record: BundleRecord) -> Iterator[tuple[str, str]]:
    place = f"Seq {record.seq:,}," if record.seq else "Capsule"
    said = " ".join(
        [f"{step.time}. {step.label}: {step.phrase}. {step.signed}.", *step.notes, *step.asides]
    )
    yield f"{place} {step.capsule_id[:12]}", said
    for name, value in record.disclosures.items():
        what = name.removeprefix("agent_")
        spelt = visible(json.dumps(value, ensure_ascii=False, sort_keys=True))
        yield f"Its {what}, as disclosed", spelt
        yield "Which matches its digest", str(committed_digest(record.capsule, name))


def _in_full(record: BundleRecord) -> Panel:
    card = card_of(record.capsule)
    rows = [("Capsule id", record.capsule_id), ("Signed by", record.signer or "nobody")]
    rows += [
        (f"{heading}: {label}", text) for heading, part in card.sections for label, text in part
    ]
    return Panel(f"Capsule {record.capsule_id[:12]} in full", cautions=card.cautions, rows=rows)
