"""Jobs, and the commit point: one compare-and-swap on `journal/head.json`.

Before that swap, a job has signed no root and changed nothing that a reader uses. After it, the
job will be carried out to the same bytes, by its author or by whoever comes next. So whatever a
crash leaves behind is either meaningless or part of the one history.
"""

import hmac
import json
import random
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from hashlib import sha256
from typing import ClassVar, TypeGuard, TypeVar
from uuid import uuid4

from capsuleverify.log.notice import Notice, parse_notice
from capsuleverify.problems import Malformed, Problem
from capsuleverify.strictjson import JsonObject
from capsuleverify.text import is_digest, unb64

from ..errors import CapsulelogError, Refused
from ..keys import SigningKey
from ..site.layout import our_files
from ..site.settings import Settings
from ..storage.base import Overtaken, Storage
from .state import TreeHead

FOLDER = "journal"

HEAD = f"{FOLDER}/head.json"


PATIENCE = 5.0
"""Seconds to leave a job on shared storage to its author. Helping sooner is safe, but wasteful."""

Item = TypeVar("Item")


class UnknownJob(Exception):
    """A later release left this job."""


def tag(key: SigningKey, name: str, data: bytes) -> bytes:
    """The journal sits on the host. Without a MAC, the host could have us sign what it likes."""
    return hmac.digest(key.journal_secret(), name.encode() + b"\0" + data, "sha256")


@dataclass(frozen=True)
class Append:
    """Grow one tree into another.

    Capsules' entries wait in the folder `stage`. Notices are in the job itself, so that whoever
    reads the job alone, as in git's history, can tell that it hands the log to another key.
    """

    stage: str
    base: int
    base_root: str
    size: int
    root: str
    time: int
    mac: str = ""
    entries: list[str] = field(default_factory=list)
    """Notices, in base64. Only in a takeover do staged entries come before them."""
    withhold: list[int] = field(default_factory=list)
    """The entries whose text the notices take down."""

    @property
    def kind(self) -> str:
        """Its name in the journal. A release that knows only a lone notice leaves `notices`."""
        if not self.entries:
            return "append"
        return "notices" if self.size > self.base + 1 else "notice"

    @property
    def notices(self) -> list[Notice]:
        """Its last entries, if they are notices. May raise a `Problem` unless the job is sealed."""
        notices = [notice for entry in self.entries if (notice := parse_notice(unb64(entry)))]
        if len(notices) != len(self.entries):
            raise Malformed("it holds no notice")
        return notices

    @property
    def staged_end(self) -> int:
        """The entries from `base` to here wait in the folder `stage`."""
        return self.size - len(self.entries)

    @property
    def passes(self) -> list[TreeHead]:
        """Its own two trees and those between its notices, which a job taken over has promised."""
        on_the_way = []
        with suppress(Problem):
            on_the_way = [TreeHead(notice.position, notice.root) for notice in self.notices]
        return [self.before, *on_the_way, self.after]

    def since(self, head: TreeHead) -> "Append":
        """What is left to do for a site that has reached one of the trees that the job passes."""
        done = max(0, head.size - self.staged_end)
        return replace(self, base=head.size, base_root=head.root.hex(), entries=self.entries[done:])

    @property
    def before(self) -> TreeHead:
        """The tree that the job starts from."""
        return TreeHead(self.base, bytes.fromhex(self.base_root))

    @property
    def after(self) -> TreeHead:
        """The tree that it leads to."""
        return TreeHead(self.size, bytes.fromhex(self.root))

    def sealed(self, key: SigningKey) -> "Append":
        """With the MAC that shows it to be the key holder's."""
        terms = [self.stage, self.base, self.base_root, self.size, self.root, self.time]
        if self.entries:
            terms += [*self.entries, self.withhold]
        return replace(self, mac=tag(key, "job", json.dumps(terms).encode()).hex())

    def is_sealed_by(self, key: SigningKey) -> bool:
        """Whether the job's MAC is this key's, so that the host did not write it."""
        return hmac.compare_digest(ascii(self.mac), ascii(self.sealed(key).mac))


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
    witnessed: dict[str, str] = field(default_factory=dict)
    """The last checkpoint that each of some witnesses cosigned, by path."""


Job = Append | Refresh


def refresh_job(
    settings: Settings,
    *,
    rebuild: bool,
    withhold: list[int] | None = None,
    cosignatures: list[str] | None = None,
    theme: dict[str, str] | None = None,
    preliminary: bool = False,
) -> Refresh:
    """The job that leaves a site with these settings and changes."""
    text = settings.serialize().decode()
    return Refresh(text, rebuild, withhold or [], cosignatures or [], theme or {}, preliminary)


def job_to_json(job: Job) -> JsonObject:
    """As `parse_job` reads it."""
    members = {"kind": job.kind, **asdict(job)}
    if job.kind == "append":
        del members["entries"], members["withhold"]
    elif job.kind == "notice":
        [members["entry"]] = members.pop("entries")
    return members


def parse_job(value: object) -> Job:
    """The job that any release so far wrote. Raises `Malformed` or `UnknownJob`."""
    match value:
        case {
            "kind": "append" | "notice" | "notices" as kind,
            "stage": str(stage),
            "base": int(base),
            "base_root": base_root,
            "size": int(size),
            "root": root,
            "time": int(time),
            **rest,
        } if 0 <= base < size and is_digest(base_root) and is_digest(root):
            terms = stage, base, base_root, size, root, time, str(rest.get("mac"))
            if kind == "append":
                return Append(*terms)
            entries = [rest.get("entry")] if kind == "notice" else rest.get("entries")
            positions = rest.get("withhold")
            if _is_list_of(entries, str) and _is_list_of(positions, int):
                return Append(*terms, entries, positions)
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
            and isinstance(kept := rest.get("witnessed", {}), dict)
            and all(isinstance(text, str) for text in [*lines, *theme.values(), *kept.values()])
            and all(isinstance(position, int) for position in positions)
        ):
            return Refresh(
                settings, rebuild, positions, lines, theme, receipts=receipts, witnessed=kept
            )
        case {"kind": str(kind)} if kind not in ("append", "notice", "takeover", "refresh"):
            raise UnknownJob
    raise Malformed("it is not a job")


def _is_list_of(value: object, kind: type[Item]) -> TypeGuard[list[Item]]:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)


def needs_key(storage: Storage) -> CapsulelogError:
    """The error for a keyless command that meets an unfinished append."""
    return CapsulelogError(
        f"a publish to {storage} is unfinished, and finishing it needs the key. "
        "Run `capsulelog publish` again first or, if the key is lost, "
        "`capsulelog rotate --recovery-key`"
    )


def damaged_journal(storage: Storage) -> Refused:
    """The refusal for a head that cannot be understood."""
    return Refused(f"{storage}/{HEAD} is damaged; restore the latest copy of the whole site")


def _stage_prefix(head: bytes | None) -> str:
    return f"{FOLDER}/stage-{sha256(head or b'').hexdigest()[:16]}"


def stage_name(storage: Storage) -> str:
    """It names the head that the job must replace, which tells a sweep when it never can."""
    return f"{_stage_prefix(storage.read(HEAD))}-{uuid4().hex}"


def _encode(job: Job | None) -> bytes:
    # The nonce keeps the head from ever returning to bytes that a slow rival has seen.
    return json.dumps({"job": job and job_to_json(job), "nonce": uuid4().hex}).encode() + b"\n"


def parse_head(data: bytes) -> Job | None:
    """The job in a `head.json`, if it holds one. Raises `Malformed` or `UnknownJob`."""
    try:
        job = json.loads(data)["job"]
    except (ValueError, TypeError, KeyError, RecursionError):
        raise Malformed("it is not a journal") from None
    return None if job is None else parse_job(job)


class Journal:
    """A site's journal, as it was when this was made."""

    def __init__(self, storage: Storage) -> None:
        self._storage, self._seen = storage, storage.read(HEAD)

    def pending(self) -> Job | None:
        """The job that is committed and not finished, if there is one."""
        if self._seen is None:
            return None
        try:
            return parse_head(self._seen)
        except Malformed:
            raise damaged_journal(self._storage) from None
        except UnknownJob:
            raise Refused(
                f"{self._storage} has a job under way that needs a newer capsulelog"
            ) from None

    def moved(self) -> bool:
        """Whether another publisher has changed the head since."""
        return self._storage.shared and self._storage.read(HEAD) != self._seen

    def fence(self) -> None:
        """Raise `Overtaken` if the head has moved."""
        if self.moved():
            raise Overtaken

    def finished_by_author(self) -> bool:
        """Wait a little for the pending job's author. True if the head moved."""
        deadline = time.monotonic() + PATIENCE
        while self._storage.shared and time.monotonic() < deadline:
            time.sleep(random.uniform(0.05, 0.25))
            if self.moved():
                return True
        return False

    def adopt(self) -> None:
        """A job's author may have died before its commit was durable."""
        if self._seen and not self._storage.shared:
            self._storage.swap(HEAD, self._seen, self._seen)

    def commit(self, job: Job) -> bool:
        """False if the site has changed since this journal was opened."""
        self._storage.flush()
        encoded = _encode(job)
        if not self._storage.swap(HEAD, self._seen, encoded):
            return False
        self._seen = encoded
        return True

    def close(self) -> None:
        """End the pending job, and sweep up."""
        self._storage.flush()
        # In a bucket a delete cannot be conditional, so the head stays.
        if self._storage.shared:
            self._storage.swap(HEAD, self._seen, _encode(None))
        else:
            self._storage.delete([HEAD])
        Journal(self._storage).sweep()

    def sweep(self) -> None:
        """Remove what was staged for jobs that are over, or that can never be committed."""
        staged = [path for path in our_files(self._storage, FOLDER) if "/stage-" in path]
        if self._storage.shared:
            staged = [path for path in staged if not path.startswith(_stage_prefix(self._seen))]
        # If the head has not moved since the listing, all that was listed is from before it.
        if staged and not self.pending() and not self.moved():
            self._storage.delete(staged)
