"""Who may log what: the list in a `producers` notice, and the rules that follow from it.

The publisher asks `objection` before it logs a capsule, and a reader asks it again afterwards.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..capsule.findings import Finding
from ..capsule.outline import Outline
from ..capsule.times import date_of
from ..strictjson import JsonObject
from ..text import quoted

Standing = Literal["active", "retired", "compromised"]
STANDINGS: tuple[Standing, ...] = ("active", "retired", "compromised")


class Producer(NamedTuple):
    """A key that the operator has registered, and what it was given."""

    key: bytes
    name: str
    """The operator's claim. It may be empty."""
    agents: tuple[str, ...]
    operators: tuple[str, ...]
    standing: Standing
    since: int
    """When it was given that standing, by the log's clock."""

    def __str__(self) -> str:
        short = self.key.hex()[:12]
        return f"{quoted(self.name)} ({short})" if self.name else short

    def covers(self, outline: Outline | None) -> bool:
        """Whether it was given the capsule's agent and operator. None is a text not at hand."""
        return outline is None or (
            (not self.agents or outline.developer in self.agents)
            and (not self.operators or outline.operator in self.operators)
        )


@dataclass(frozen=True)
class Producers:
    """With no key listed, anyone's capsule is admitted."""

    listed: Mapping[bytes, Producer] = field(default_factory=dict)
    forbidden: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.listed or self.forbidden)

    def among(self, signers: Collection[bytes]) -> list[Producer]:
        """The listed producers that are among these keys."""
        return [self.listed[key] for key in signers if key in self.listed]

    def objection(
        self, signers: Collection[bytes], outline: Outline | None, text: Callable[[], JsonObject]
    ) -> Finding | None:
        """Why an entry with these signers may not be logged. `text` is asked only if need be."""
        if self.listed and (objection := self._to_signers(self.among(signers), outline)):
            return objection
        if self.forbidden and outline:
            for path in _paths(text(), "."):
                if found := next((name for name in self.forbidden if f".{name}." in path), None):
                    detail = f"it has the field {quoted(found)}, which this log never publishes"
                    return Finding("field_forbidden", None, detail)
        return None

    @staticmethod
    def _to_signers(known: list[Producer], outline: Outline | None) -> Finding | None:
        active = [producer for producer in known if producer.standing == "active"]
        if any(producer.covers(outline) for producer in active):
            return None
        if active and outline:
            detail = (
                f"the producer {active[0]} is not registered for the agent "
                f"{quoted(outline.developer)} of {quoted(outline.operator)}"
            )
            return Finding("producer_not_allowed", None, detail)
        if known:
            return Finding("producer_retired", None, fate_of(known[0]))
        detail = "it is not signed by any of the log's registered producers"
        return Finding("producer_not_registered", None, detail)

    def compromised(self, signers: Collection[bytes]) -> Producer | None:
        """One of these signers that has been declared compromised."""
        return next((one for one in self.among(signers) if one.standing == "compromised"), None)

    def vouch(self, signers: Collection[bytes], outline: Outline | None) -> bool:
        """Whether a signer can stand in for a compromised one. A thief can add any unlisted key."""
        known = self.among(signers)
        return any(one.standing != "compromised" and one.covers(outline) for one in known)


class Amendment(NamedTuple):
    """A change to the list."""

    changed: tuple[Producer, ...]
    """Each is added, or takes the place of the row with its key."""
    forbid: tuple[str, ...]
    lift: tuple[str, ...]
    previous: bytes | None
    """The leaf hash of the amendment before it, unless a whole list has been stated since."""

    @classmethod
    def between(cls, before: Producers, after: Producers, previous: bytes | None) -> "Amendment":
        """The change from one list to another, which has each of its keys."""
        changed = tuple(one for one in after.listed.values() if before.listed.get(one.key) != one)
        was, now = {*before.forbidden}, {*after.forbidden}
        return cls(changed, tuple(sorted(now - was)), tuple(sorted(was - now)), previous)

    def applied_to(self, before: Producers) -> Producers:
        """The list afterwards."""
        fields = {*before.forbidden, *self.forbid} - {*self.lift}
        listed = {**before.listed, **{producer.key: producer for producer in self.changed}}
        return Producers(listed, tuple(sorted(fields)))


def fate_of(producer: Producer) -> str:
    """What became of a producer that is no longer active, and when."""
    what = "declared compromised" if producer.standing == "compromised" else "retired"
    return f"its signer {producer} was {what} on {date_of(producer.since)}"


def _paths(value: object, above: str) -> Iterator[str]:
    """`.a.b.` for each member, at any depth. Arrays add nothing to a path."""
    if isinstance(value, dict):
        for name, member in value.items():
            yield (path := f"{above}{name}.")
            yield from _paths(member, path)
    elif isinstance(value, list):
        for item in value:
            yield from _paths(item, above)
