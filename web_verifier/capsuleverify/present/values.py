"""The raw values behind a trail's digests, as fields to read. All of it is drawn as text."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from ..capsule.disclosure import INPUTS
from ..kernel.supplied import Value, ValueFacts
from ..text import counted, isolated
from ..trails.trail import Member, Trail
from .outcome import outcome_in

MAX_FIELDS = 200

_TITLES = {
    "agent_input": "The agent’s input",
    "request": "What was requested",
    "approved_input": "What a human decided on",
    "agent_output": "The agent’s output",
    "response": "What came back",
    "reason": "The reason that was given",
}
_OUTPUTS = {"agent_output", "response"}
_LITERALS = ("", "null", "true", "false", "[]", "{}")


class ValueView(NamedTuple):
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
            yield from fields_of(member, (*path, _label(name)))
    elif isinstance(value, list) and value:
        for number, item in enumerate(value, 1):
            yield from fields_of(item, (*path, str(number)))
    else:
        is_plain = isinstance(value, str) and value not in _LITERALS and value[0] != '"'
        yield " / ".join(path), isolated(value if is_plain else _as_json(value))


def _label(name: str) -> str:
    """A name is quoted if it could be read as a path, an item's number or another name."""
    is_plain = name and name == name.strip() and not name.isdigit() and {*name}.isdisjoint('/"')
    return isolated(name if is_plain else _as_json(name), 80)


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def value_views(trail: Trail, facts: ValueFacts) -> list[ValueView]:
    """Those of the trail's steps that were read, in the order of the steps."""
    places = {step.capsule_id: at for at, step in enumerate(trail.steps) if step.outline}
    own = (one for one in facts.values if one.capsule_id in places)
    alike: dict[str, list[Value]] = {}
    for one in sorted(own, key=lambda one: places[one.capsule_id]):
        alike.setdefault(one.identity, []).append(one)
    story = _Story(trail, facts)
    return [story.view(uses) for uses in alike.values()]


class _Story:
    """What a trail's recognised steps say of a value, and which of their values are missing.

    The sender chooses the values. So one that is shown must not pass for that of another step.
    """

    def __init__(self, trail: Trail, facts: ValueFacts) -> None:
        self._trail, self._unshown = trail, facts.unshown
        self._shown: dict[str, set[str]] = {}
        for one in facts.values:
            self._shown.setdefault(one.capsule_id, set()).add(one.member)
        claims, reviews = trail.marked("unrecognised"), trail.marked("review")
        read = [(step, step.outline) for step in trail.steps if step.outline and step not in claims]
        self._labels = {
            step.capsule_id: outcome_in(outline, own_effect=step in reviews).label
            for step, outline in read
        }
        self._effects = [
            (step, outline.effect_status)
            for step, outline in read
            if outline.effect_status not in ("", "planned") and step not in reviews
        ]
        self._decisions = [
            step for step in trail.marked("stands") if step.outline and not step.outline.lapsed
        ]

    def view(self, uses: list[Value]) -> ValueView:
        """`uses` are all of one value."""
        recognised = [one for one in uses if one.capsule_id in self._labels]
        names = {one.member for one in recognised or uses}
        title = next(title for name, title in _TITLES.items() if name in names)
        every = fields_of(uses[0].value)
        fields = list(islice(every, MAX_FIELDS))
        notes = [*self._as_input(recognised), *self._as_result(recognised)]
        if not recognised:
            title = f"Claimed: {title[0].lower()}{title[1:]}"
            notes.append("This is only the claim of a key that did not start the action.")
        if more := sum(1 for _ in every):
            notes.append(f"It has {counted(more, 'more field')}, which the evidence file holds.")
        return ValueView(title, fields, notes, sorted({one.entry for one in uses}))

    def _as_input(self, uses: list[Value]) -> Iterator[str]:
        decided = {one.capsule_id for one in uses if one.member == "approved_input"}
        as_input = {one.capsule_id for one in uses if one.member in INPUTS}
        if not (decided or as_input):
            return
        known = self._trail.state != "unknown"
        for step in self._decisions if known else ():
            if step.capsule_id in decided:
                yield f"A human {self._trail.human} this very input, in entry {step.entry:,}."
            elif self._lacks(step, {"approved_input"}):
                what = f"The input that a human {self._trail.human}, in entry {step.entry:,}"
                yield f"{what}, is not shown, and may differ."
        for step in self._runs():
            what = f"The input that ran, in entry {step.entry:,}"
            if step.capsule_id in as_input:
                if known:
                    yield f"The action ran on this input, in entry {step.entry:,}."
            elif not self._shows(step, {*INPUTS}):
                yield f"{what}, is not shown, and may differ."
            elif self._lacks(step, {*INPUTS}):
                yield f"{what}, is only partly shown, and may differ."

    def _runs(self) -> Iterator[Member]:
        """The steps that ran the action. One that only reports how a dispatch ended is not one."""
        before = ""
        for step, status in self._effects:
            has_input = self._shows(step, {*INPUTS}) or self._lacks(step, {*INPUTS})
            if status != "reverted" and (has_input or before != "dispatched"):
                yield step
            before = status

    def _as_result(self, uses: list[Value]) -> Iterator[str]:
        results = [one for one in uses if one.member in {*_OUTPUTS, "reason"}]
        steps = {one.capsule_id: one.entry for one in results}
        for capsule_id, entry in steps.items():
            yield f"It is from entry {entry:,} ({self._labels[capsule_id]})."
        names = _OUTPUTS.intersection(one.member for one in results)
        for last, _ in self._effects[-1:] if names else ():
            missing = self._lacks(last, names) or not self._shows(last, _OUTPUTS)
            if missing and last.capsule_id not in steps:
                where = f"entry {last.entry:,} ({self._labels[last.capsule_id]})"
                yield f"What came back in the last step, {where}, is not shown."

    def _shows(self, step: Member, names: set[str]) -> bool:
        return not names.isdisjoint(self._shown.get(step.capsule_id, ()))

    def _lacks(self, step: Member, names: set[str]) -> bool:
        return not names.isdisjoint(self._unshown.get(step.capsule_id, ()))
