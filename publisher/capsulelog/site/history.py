"""The log's own history, for the home page: its keys, producers and takedowns."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self, cast

from capsuleverify.log.notice import HANDOVER, Appointment, Notice, Takedown
from capsuleverify.log.producers import Amendment, Producer, Producers, Standing
from capsuleverify.strictjson import JsonObject
from capsuleverify.tlog.checkpoint import origin_of
from capsuleverify.tlog.note import ED25519, VerifierKey

RECENT_TAKEDOWNS = 50


class KeyRow(NamedTuple):
    """A key notice. Keys are spelt as vkeys."""

    position: int
    time: int
    kind: str
    key: str
    by: str
    """The key that consented to a handover, or the log key that named a recovery key."""


class ProducerRow(NamedTuple):
    """A producer, with its key in hex."""

    key: str
    name: str
    agents: list[str]
    operators: list[str]
    standing: str
    since: int


class TakedownRow(NamedTuple):
    """A takedown notice."""

    position: int
    time: int
    capsule_id: str
    reason: str


@dataclass
class History:
    """It stays small at any size of log, since `summary.json` holds it."""

    keys: list[KeyRow] = field(default_factory=list)
    producers: list[ProducerRow] = field(default_factory=list)
    forbidden: list[str] = field(default_factory=list)
    takedowns: list[TakedownRow] = field(default_factory=list)
    takedown_count: int = 0

    def __bool__(self) -> bool:
        return bool(self.keys or self.producers or self.forbidden or self.takedowns)

    @classmethod
    def from_json(cls, stored: JsonObject) -> Self:
        """The history as `asdict` spelt it."""
        return cls(
            [KeyRow(*row) for row in stored["keys"]],
            [ProducerRow(*row) for row in stored["producers"]],
            list(stored["forbidden"]),
            [TakedownRow(*row) for row in stored["takedowns"]],
            int(stored["takedown_count"]),
        )

    @property
    def first_key(self) -> str:
        """Empty until a key notice names it."""
        return self.keys[0].by if self.keys else ""

    def is_recovery_key(self, vkey: str) -> bool:
        """Whether this key was ever named as one."""
        return any(row.key == vkey and row.kind != HANDOVER for row in self.keys)

    def in_force(self) -> Producers:
        """The latest list of producers."""
        listed = [
            Producer(
                bytes.fromhex(key), name, (*agents,), (*operators,), cast(Standing, standing), since
            )
            for key, name, agents, operators, standing, since in self.producers
        ]
        return Producers({producer.key: producer for producer in listed}, (*self.forbidden,))

    def _list(self, producers: Producers) -> None:
        self.forbidden = list(producers.forbidden)
        self.producers = [
            ProducerRow(key.hex(), name, [*agents], [*operators], standing, since)
            for key, name, agents, operators, standing, since in producers.listed.values()
        ]

    def take(self, notice: Notice) -> None:
        """Add the next notice."""
        when = notice.position, notice.time
        match notice.body:
            case Producers() as whole:
                self._list(whole)
            case Amendment() as amendment:
                self._list(amendment.applied_to(self.in_force()))
            case Takedown(capsule_id, reason):
                rows = [*self.takedowns, TakedownRow(*when, capsule_id, reason)]
                self.takedowns = rows[-RECENT_TAKEDOWNS:]
                self.takedown_count += 1
            case Appointment(kind, key, _, consent):
                by = consent.key if consent and kind == HANDOVER else notice.signature.key
                spelt = (str(VerifierKey(origin_of(notice.issuer), ED25519, k)) for k in (key, by))
                self.keys.append(KeyRow(*when, kind, *spelt))
