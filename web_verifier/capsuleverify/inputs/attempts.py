"""The separate attempts in a trail, each with its own key, values and ending.

A trail has one state, but adapters chain unrelated calls, and one request can be paid twice. So the
books are compared with each attempt: one sending of the effect, with its retries and its ending.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..scan.picks import MEMBER, Picks, text_of
from ..trails.trail import Member, State, Trail
from .fields import Cell, Cells, joined

EXTERNAL_REF = MEMBER + "effect.external_ref"
"""The scan must pick this too."""
MAX_RUNS = 500
"""Capsules of one trail that may run the effect."""

_STATES: dict[str, State] = {
    "dispatched": "unconfirmed", "confirmed": "confirmed", "failed": "failed",
    "reverted": "reverted",
}  # fmt: skip

Said = dict[str, Cell]
"""The fields that a capsule has, or may have in a value that is missing."""


class Attempt(NamedTuple):
    """What one row of the books may stand for."""

    fields: Mapping[str, Cell]
    readings: Sequence[State]
    """Each way in which it may have ended."""
    failed_later: bool = False
    """It was confirmed, and then superseded by a failure."""


@dataclass
class _Run:
    """A capsule that says that the effect was sent, or how that ended."""

    member: Member
    state: State
    own: Said
    asked: Said
    """What the steps that led up to it say."""
    ref: object
    bit: int
    earlier: int
    """The bits of the runs that it descends from."""

    def descends_from(self, other: "_Run") -> bool:
        return bool(self.earlier & other.bit)

    def comes_next_after(self, other: "_Run") -> bool:
        return self.earlier.bit_length() == other.bit.bit_length()

    def supersedes(self, other: "_Run") -> bool:
        return (other.member.capsule_id, "supersedes") in self.member.links


def attempts_in(
    trail: Trail,
    cells: Cells,
    keys: Sequence[str],
    compared: Sequence[str],
    picked: Callable[[Member], Picks],
) -> list[Attempt]:
    """At least one. Its fields are what was done, and not what was asked for, if that is said.

    A stranger's capsule gives no field, and only adds a reading.
    """
    names = [*keys, *compared]
    if len(trail.steps) == 1:  # The usual case.
        return [
            Attempt({name: cells[name][trail.root.capsule_id] for name in names}, trail.readings)
        ]
    runs, rest = _runs_in(trail, {name: cells[name] for name in names}, picked)
    if len(runs) > MAX_RUNS:
        return [Attempt({name: Cell([]) for name in names}, ["unknown"])]
    if not runs:
        return [Attempt(rest, trail.readings)]

    groups: list[list[_Run]] = []
    doubted = 0  # The bits of the runs that a revert under another key may have undone.
    for run in runs:
        if group := _continued_by(run, groups, keys):
            group.append(run)
        elif run.state == "reverted" and run.earlier:
            doubted |= run.earlier
        else:
            groups.append([run])

    attempts = []
    for group in groups:
        last = group[-1]
        readings = [last.state]
        if trail.state == "unknown" or (last.state == "unconfirmed" and len(groups) == 1):
            readings = [*trail.readings]  # It may have been refused on its way.
        elif trail.state == "unsettled":
            readings.append(trail.readings[1])
        if doubted & last.bit:
            readings.append("reverted")
        failed = last.state == "confirmed" and any(
            run.state == "failed" and run.supersedes(last) for run in runs
        )
        attempts.append(Attempt(rest | _said_by(group), readings, failed))
    return attempts


def _runs_in(
    trail: Trail, cells: Cells, picked: Callable[[Member], Picks]
) -> tuple[list[_Run], Said]:
    """The recognised runs, and all that the other recognised steps say."""
    strangers = {member.capsule_id for member in trail.marked("unrecognised")}
    reviews = {member.capsule_id for member in trail.marked("review")}
    runs: list[_Run] = []
    others: list[str] = []
    passed_on: dict[str, tuple[int, Said]] = {}
    for member in trail.steps:
        if (step := member.capsule_id) in strangers or len(runs) > MAX_RUNS:
            continue
        own = {name: each[step] for name, each in cells.items() if any(each[step])}
        earlier = 0
        asked: Said = {}
        for bits, said in (passed_on[one] for one in member.answered if one in passed_on):
            earlier |= bits
            asked |= {name: joined([cell, asked.get(name, cell)]) for name, cell in said.items()}
        state = _STATES.get(member.outline.effect_status) if member.outline else None
        if state and step not in reviews:
            ref, bit = picked(member).get(EXTERNAL_REF), 1 << len(runs)
            runs.append(_Run(member, state, own, asked, ref, bit, earlier))
            passed_on[step] = earlier | bit, {}
        else:
            others.append(step)
            passed_on[step] = earlier, asked | own
    return runs, {name: joined(each[step] for step in others) for name, each in cells.items()}


def _said_by(group: Sequence[_Run]) -> Said:
    """The latest run has the last word, but a revert does not say what was done."""
    runs = [run for run in group if run.state != "reverted"] or group
    layers = [*(run.asked for run in runs), *(run.own for run in runs)]
    return {name: cell for said in layers for name, cell in said.items()}


def _continued_by(run: _Run, groups: list[list[_Run]], keys: Sequence[str]) -> list[_Run] | None:
    """The attempt that a run carries on: the latest with its values, or else the latest."""
    its, found = run.asked | run.own, None
    for group in reversed(groups):
        last, said = group[-1], _said_by(group)
        # A run that lacks the key takes it from the run just before it, and the reverse.
        shared = [name for name in keys if name in its and name in said]
        if not _agree(its, said, shared) or not (shared == [*keys] or run.comes_next_after(last)):
            continue
        alike = _agree(run.own, said, [name for name in run.own if name in said])
        if _carries_on(run, last, alike=alike):
            if alike:
                return group
            found = found or group
    return found


def _agree(one: Said, other: Said, names: Sequence[str]) -> bool:
    return all(
        set(map(text_of, one[name].values)) == set(map(text_of, other[name].values))
        for name in names
    )


def _carries_on(run: _Run, last: _Run, *, alike: bool) -> bool:
    """Whether a run is more of the same attempt. If that is not shown, it is another."""
    descends = run.descends_from(last)
    other_ref = bool(run.ref and last.ref and run.ref != last.ref)
    match last.state, run.state:
        case "unconfirmed", "unconfirmed":
            return descends and alike and not other_ref
        case "unconfirmed", _:
            return alike or (descends and not other_ref)
        case "confirmed", "confirmed":
            restates = bool(run.ref and last.ref) or run.supersedes(last) or not run.own
            return descends and restates and not other_ref and alike
        case "confirmed", "reverted":
            return True
        case ("failed", "unconfirmed" | "confirmed" | "failed") | ("reverted", "reverted"):
            return descends
    return False
