"""The raw values behind a trail's digests, as fields to read. All of it is drawn as text."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from ..capsule.disclosure import INPUTS
from ..kernel.supplied import Value
from ..text import counted, isolated
from ..trails.trail import Trail

MAX_FIELDS = 200

_TITLES = {
    "agent_input": "The agent’s input",
    "request": "What was requested",
    "approved_input": "What a human decided on",
    "agent_output": "The agent’s output",
    "response": "What came back",
    "reason": "The reason that was given",
}


@dataclass(frozen=True)
class ValueView:
    """One value, however many of the trail's digests it is behind."""

    title: str
    fields: list[tuple[str, str]]
    """Labels and their text. A value that is no object or list has one field, with no label."""
    notes: list[str]
    """What the trail says of it, and how many fields are not shown."""
    entries: list[int]
    """The steps that hold a digest of it."""


def fields_of(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    """Each member that holds no other, labelled with the way to it. Items count from 1."""
    if isinstance(value, dict) and value:
        for name, member in sorted(value.items()):
            yield from fields_of(member, (*path, isolated(name, 80)))
    elif isinstance(value, list) and value:
        for number, item in enumerate(value, 1):
            yield from fields_of(item, (*path, str(number)))
    else:
        is_text = isinstance(value, str) and value
        yield " / ".join(path), isolated(value) if is_text else json.dumps(value)


def value_views(trail: Trail, values: Sequence[Value]) -> list[ValueView]:
    """Those of the trail's steps that were read, in the order of the steps."""
    places = {step.capsule_id: at for at, step in enumerate(trail.steps) if step.outline}
    own = (one for one in values if one.capsule_id in places)
    alike: dict[str, list[Value]] = {}
    for one in sorted(own, key=lambda one: places[one.capsule_id]):
        alike.setdefault(one.identity, []).append(one)
    return [_view(trail, uses) for uses in alike.values()]


def _view(trail: Trail, uses: list[Value]) -> ValueView:
    claims = {step.capsule_id for step in trail.marked("unrecognised")}
    recognised = [one for one in uses if one.capsule_id not in claims]
    title = next(_TITLES[n] for n in _TITLES if any(n == one.member for one in recognised or uses))
    every = fields_of(uses[0].value)
    fields = list(islice(every, MAX_FIELDS))
    notes = list(_notes(trail, recognised))
    if not recognised:
        title = f"Claimed: {title[0].lower()}{title[1:]}"
        notes.append("This is only the claim of a key that did not start the action.")
    if more := sum(1 for _ in every):
        notes.append(f"It has {counted(more, 'more field')}, which the evidence file holds.")
    return ValueView(title, fields, notes, sorted({one.entry for one in uses}))


def _notes(trail: Trail, uses: list[Value]) -> Iterator[str]:
    if trail.state == "unknown":
        return
    decided = {one.capsule_id for one in uses if one.member == "approved_input"}
    as_input = {one.capsule_id for one in uses if one.member in INPUTS}
    for step in trail.marked("stands"):
        if step.capsule_id in decided and step.outline and not step.outline.lapsed:
            yield f"A human {trail.human} this very input, in entry {step.entry:,}."
    reviews = trail.marked("review")
    for step in trail.steps:
        sent = step.outline and step.outline.effect_status not in ("", "planned", "reverted")
        if sent and step.capsule_id in as_input and step not in reviews:
            yield f"The action ran on this input, in entry {step.entry:,}."
