"""The changes that a journal can hold, and their JSON."""

import hmac
import json
from dataclasses import asdict, dataclass, field, replace
from typing import ClassVar, NamedTuple

from capsuleverify.log.notice import Notice, parse_notice
from capsuleverify.problems import Malformed
from capsuleverify.strictjson import JsonObject
from capsuleverify.text import is_digest, unb64

from ..keys import SigningKey


class Head(NamedTuple):
    """A tree, named by its size and root."""

    size: int
    root: bytes


class UnknownJob(Exception):
    """A later release left this job."""


def tag(key: SigningKey, name: str, data: bytes) -> bytes:
    """The journal sits on the host. Without a MAC, the host could have us sign what it likes."""
    return hmac.digest(key.journal_secret(), name.encode() + b"\0" + data, "sha256")


@dataclass(frozen=True)
class Append:
    """Grow one tree into another, with the entries that wait in the folder `stage`."""

    kind: ClassVar = "append"
    stage: str
    base: int
    base_root: str
    size: int
    root: str
    time: int
    mac: str = ""

    @property
    def before(self) -> Head:
        """The tree that the job starts from."""
        return Head(self.base, bytes.fromhex(self.base_root))

    @property
    def after(self) -> Head:
        """The tree that it leads to."""
        return Head(self.size, bytes.fromhex(self.root))

    def sealed(self, key: SigningKey) -> "Append":
        """With the MAC that shows it to be the key holder's."""
        return replace(self, mac=tag(key, "job", json.dumps(self._terms()).encode()).hex())

    def _terms(self) -> list[object]:
        return [self.stage, self.base, self.base_root, self.size, self.root, self.time]

    def is_sealed_by(self, key: SigningKey) -> bool:
        """Whether the job's MAC is this key's, so that the host did not write it."""
        return hmac.compare_digest(ascii(self.mac), ascii(self.sealed(key).mac))


@dataclass(frozen=True)
class Announce(Append):
    """Append one notice. The job holds that entry itself, in base64, so nothing is staged."""

    kind: ClassVar = "notice"
    entry: str = ""
    withhold: list[int] = field(default_factory=list)

    def _terms(self) -> list[object]:
        return [*super()._terms(), self.entry, self.withhold]

    @property
    def notice(self) -> Notice:
        """Raises a `Problem` for a job that is not the key holder's."""
        if notice := parse_notice(unb64(self.entry)):
            return notice
        raise Malformed("it holds no notice")


@dataclass(frozen=True)
class Refresh:
    """Change what no signature covers. It has no MAC: whoever can write to the site can do this."""

    kind: ClassVar = "refresh"
    settings: str
    rebuild: bool
    withhold: list[int] = field(default_factory=list)
    cosignatures: list[str] = field(default_factory=list)
    theme: dict[str, str] = field(default_factory=dict)
    preliminary: bool = False
    """It only clears the way, and its author prepares another job afterwards."""
    receipts: dict[str, str] = field(default_factory=dict)
    """Other services' receipts and the list of them, in base64, by path."""


Job = Append | Refresh


def job_to_json(job: Job) -> JsonObject:
    """As `parse_job` reads it."""
    return {"kind": job.kind, **asdict(job)}


def parse_job(value: object) -> Job:
    """The job that any release so far wrote. Raises `Malformed` or `UnknownJob`."""
    match value:
        case {
            "kind": "append" | "notice" as kind,
            "stage": str(stage),
            "base": int(base),
            "base_root": base_root,
            "size": int(size),
            "root": root,
            "time": int(time),
            **rest,
        } if is_digest(base_root) and is_digest(root):
            terms = stage, base, base_root, size, root, time, str(rest.get("mac"))
            if kind == Append.kind:
                return Append(*terms)
            if isinstance(positions := rest.get("withhold"), list):
                return Announce(*terms, str(rest.get("entry")), positions)
        case {
            "kind": "refresh",
            "settings": str(settings),
            "rebuild": bool(rebuild),
            "withhold": list(positions),
            "cosignatures": list(lines),
            "theme": dict(theme),
            **rest,
        } if (
            isinstance(receipts := rest.get("receipts", {}), dict)
            and all(isinstance(text, str) for text in [*lines, *theme.values()])
            and all(isinstance(position, int) for position in positions)
        ):
            return Refresh(settings, rebuild, positions, lines, theme, receipts=receipts)
        case {"kind": str(kind)} if kind not in (Append.kind, Refresh.kind):
            raise UnknownJob
    raise Malformed("it is not a job")
