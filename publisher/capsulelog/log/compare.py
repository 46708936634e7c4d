"""Finding the roots that exist beyond this machine: at live addresses, at witnesses and in git."""

import asyncio
import math
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from urllib.parse import urlsplit
from uuid import uuid4

from capsuleverify.log.succession import signers_among
from capsuleverify.ports import Progress
from capsuleverify.problems import Malformed, Unproven
from capsuleverify.text import visible
from capsuleverify.tlog.checkpoint import Checkpoint, origin_hash, parse_checkpoint
from capsuleverify.tlog.note import MAX_NOTE_BYTES

from ..errors import CapsulelogError, Outage, Refused
from ..site.settings import Settings
from ..storage.git import Remote, Repository, find_repository, seems_in_git
from ..storage.locate import open_storage
from ..system.loop import wait
from .guard import Guard, SignedRoot, handovers_in
from .journal import HEAD, Append, UnknownJob, parse_head
from .state import TreeHead

_WEB = ("http://", "https://")

_RESERVED = re.compile(r"(.*\.)?(example|invalid|test|example\.(com|net|org))|.*\.localhost")

_OWN_SECONDS = 10

_CACHE_SECONDS = 660  # GitHub Pages keeps a copy for ten minutes.

_POLL_SECONDS = 15

_WITNESS_SECONDS = 5

_MAX_WITNESSES = 32

_RESTORE = "Restore the latest copy of the site, from git, from that address or from a mirror"

_IF_NEW = (
    "If the log has never been deployed there, say so this once with --first-deployment (in the "
    "workflow: Run workflow, and tick First deployment)"
)


_REMEDY = (
    "If this checkout is behind, `git pull` or use --push. If a commit of the log was reverted, "
    "revert that revert. If the branch was forced back, merge that commit into it"
)


_UNPUSHED = (
    "without --push, an append is signed at once, and forks the log if anyone else appends before "
    "you push it"
)

_CHOOSE = (
    "Pass --push, or set `push = true` in capsulelog.toml. If nobody else publishes to this log, "
    "--no-push signs here and leaves the push to you"
)


class _Cached(Unproven):
    """A cache answered, with a copy that may be older than the log's latest root."""


def is_reserved(url: str) -> bool:
    """Whether the host is one of RFC 2606's names, at which no real log is served."""
    with suppress(ValueError):
        return bool(_RESERVED.fullmatch((urlsplit(url).hostname or "").rstrip(".")))
    return False


def is_same_address(one: str, other: str) -> bool:
    """Whether two spellings of a log's address lead to one checkpoint."""
    return _base(one) == _base(other)


def _base(url: str) -> str:
    return url.partition("#")[0].removesuffix("/index.html").rstrip("/")


def ask_own_address(guard: Guard, url: str, waiting: Progress | None = None) -> str | None:
    """Hold the site to the root at an address of its own. If none is there, returns the reason."""
    try:
        checkpoint = _read_live(guard, url, waiting, _OWN_SECONDS)
    except (Unproven, CapsulelogError) as problem:
        return str(problem)
    except TimeoutError:
        return "it took too long to answer"
    if checkpoint is None:
        return "it has no checkpoint"
    if not guard.head_of(checkpoint):
        return "its checkpoint is not signed by this log"
    guard.consider(checkpoint, f"at {url}", _RESTORE)
    return None


def compare_with(guard: Guard, log: str, waiting: Progress, *, first_deployment: bool) -> bool:
    """Hold the site to the root that `log` shows. False for none, on a first deployment only."""
    try:
        checkpoint = _read_live(guard, log, waiting)
    except Unproven as problem:
        raise Outage(
            f"nothing was signed, since the site cannot be compared with {log}: {problem}. Run "
            "this again when that address is back"
        ) from None
    if checkpoint and (head := guard.head_of(checkpoint)):
        guard.require(SignedRoot(head, f"at {log}", _RESTORE))
        return True
    if checkpoint and signers_among(checkpoint, guard.keys.known):
        raise Refused(f"nothing was signed, since the checkpoint at {log} has a bad signature")
    if not first_deployment:
        kind, found = (Refused, "another key's") if checkpoint else (Outage, "no")
        raise kind(f"nothing was signed, since {log} has {found} checkpoint. {_IF_NEW}")
    return False


def consult_witnesses(guard: Guard, settings: Settings) -> None:
    """Hold the site to what its witnesses show. One that is down costs a warning, and no more."""

    async def read(url: str) -> Checkpoint | None:
        try:
            async with asyncio.timeout(_WITNESS_SECONDS):
                return await _read_checkpoint(f"{url}/{origin_hash(settings.key.name)}")
        except (Unproven, TimeoutError):
            guard.warn(f"the site was not compared with the witness at {visible(url)}")
            return None

    async def read_all() -> list[Checkpoint | None]:
        return await asyncio.gather(*map(read, urls))

    named = (str(witness.get("url")).rstrip("/") for witness in settings.witnesses)
    urls = [url for url in named if url.startswith(_WEB) and not is_reserved(url)][:_MAX_WITNESSES]
    for url, checkpoint in zip(urls, wait(read_all()), strict=True):
        if checkpoint:
            guard.consider(checkpoint, f"at the witness {visible(url)}", _RESTORE)


def _read_live(
    guard: Guard, log: str, waiting: Progress | None, timeout: float | None = None
) -> Checkpoint | None:
    """A machine with no mark has only this answer to go by, so it waits out a cache's old copy.

    `waiting` shows that wait. Without it, any copy will do.
    """

    async def read(max_age: float) -> Checkpoint | None:
        async with asyncio.timeout(timeout):
            return await _read_checkpoint(log, max_age)

    if waiting is None or guard.mark.read() is not None:
        return wait(read(math.inf))
    for waited in range(0, _CACHE_SECONDS, _POLL_SECONDS):
        with suppress(_Cached):
            return wait(read(waited))
        waiting("Waiting for the host's cache to expire, in seconds", waited, _CACHE_SECONDS)
        time.sleep(_POLL_SECONDS)
    return wait(read(_CACHE_SECONDS))


async def _read_checkpoint(log: str, max_age: float = math.inf) -> Checkpoint | None:
    """None if the answer is that there is no such file. Any other failure is `Unproven`."""
    if log.startswith(_WEB):
        if is_reserved(log):
            raise Unproven("that name is reserved for examples")
        data = await _download(_base(log), max_age)
    else:
        try:
            data = open_storage(log).read("checkpoint", MAX_NOTE_BYTES + 1)
        except (OSError, CapsulelogError) as error:
            raise Unproven(str(error)) from None
    try:
        return None if data is None else parse_checkpoint(data)
    except Malformed as error:
        raise Unproven(f"its answer is not a checkpoint ({error})") from None


async def _download(base: str, max_age: float) -> bytes | None:
    from ..reader.web import Web

    web = Web()
    try:
        # The query gets past most caches, but not that of GitHub Pages.
        reply = await web.request("GET", f"{base}/checkpoint?{uuid4().hex}", MAX_NOTE_BYTES)
    finally:
        await web.close()
    if reply.status not in (200, 404):
        raise Unproven(f"the host answered {reply.status}")
    # A cache must check a `no-cache` copy with the host each time, whatever its age.
    age = int(reply.age[:9]) if reply.age.isdecimal() else 0
    if age > max_age and "no-cache" not in reply.cache_control:
        raise _Cached(f"a cache answers for it, with a copy that is {age:,} seconds old")
    return reply.body if reply.status == 200 else None


class GitHistory:
    """Tells a guard the roots that a site's repository and its remotes have ever held.

    A revert takes a root off the branch, but not out of its history. That holds for a committed
    job too: whoever has the key may have finished it since.
    """

    def __init__(self, repository: Repository, guard: Guard) -> None:
        self._repository, self._guard = repository, guard
        self._paths = [repository.prefix + path for path in ("checkpoint", HEAD)]
        self._searched: set[str] = set()

    def search_here(self) -> bool:
        """Search every local branch and reflog. False if none has ever held the site."""
        return self._search("this repository", ["--all", "--reflog"])

    def consult(self, remotes: Iterable[Remote]) -> None:
        """Read and search remotes. One that cannot be read costs a warning."""
        for remote in remotes:
            try:
                remote.read(optional=True)
            except CapsulelogError as error:
                cause = str(error).splitlines()[0]
                self._guard.warn(f"the site was not compared with the remote {remote}: {cause}")
            else:
                self.search(remote)

    def search(self, remote: Remote) -> None:
        """Search what is new on a remote that has just been read."""
        if tips := set(remote.branches.values()) - self._searched:
            self._search(str(remote), [], [*tips, *(f"^{old}" for old in self._searched)])
            self._searched |= tips

    def _search(self, place: str, options: list[str], revisions: Iterable[str] = ()) -> bool:
        """Only the largest roots are kept: in one history, what extends those extends them all."""
        git, asked = self._repository.git, "".join(f"{name}\n" for name in revisions)
        listing = ("rev-list", "--full-history", *options, "--stdin", "--", *self._paths)
        commits = git(*listing, text=asked).split()
        names = (f"{commit}:{path}" for commit in commits for path in self._paths)
        size, largest = 1, dict[TreeHead, str]()
        read = git.files(names, MAX_NOTE_BYTES)
        for commit, found in groupby(read, lambda file: file[0].partition(":")[0]):
            files = {name.partition(":")[2]: data for name, data in found}
            checkpoint, job = (files.get(path, b"") for path in self._paths)
            self._note_handovers(job, f"in commit {commit[:12]} of {place}")
            for head in self._heads_in(checkpoint, job, size):
                if head.size > size:
                    size, largest = head.size, {}
                if head.size == size:
                    largest.setdefault(head, commit[:12])
        for head, commit in largest.items():
            self._guard.require(SignedRoot(head, f"in commit {commit} of {place}", _REMEDY))
        return bool(commits)

    def _note_handovers(self, pending: bytes, where: str) -> None:
        with suppress(Malformed, UnknownJob):
            job = parse_head(pending)
            for notice in handovers_in(job) if isinstance(job, Append) else ():
                # Anyone can copy the notice into a job with another root, so that is not used.
                root = SignedRoot(TreeHead(notice.position + 1, bytes(32)), where, _REMEDY)
                self._guard.handovers.setdefault(notice.data, (notice, root))

    def _heads_in(self, note: bytes, pending: bytes, at_least: int) -> Iterator[TreeHead]:
        """The roots in one commit. Anyone who can push can commit such files, so not all count.

        The folder may once have held another log, whose jobs lie beside its own checkpoints.
        """
        guard, checkpoint = self._guard, None
        with suppress(Malformed):
            checkpoint = parse_checkpoint(note)
        if checkpoint and checkpoint.size >= at_least and (head := guard.head_of(checkpoint)):
            yield head
        with suppress(Malformed, UnknownJob):
            job = parse_head(pending)
            if (
                isinstance(job, Append)
                and job.size >= at_least
                and guard.keys.may_have_made(job)
                and (checkpoint is None or guard.head_of(checkpoint))
            ):
                yield job.after


def consult_git(guard: Guard, site: Path, push: bool | None) -> GitHistory | None:
    """A site that is kept in git is held to its history and its remotes, even with no push.

    `push` is None if the user has not said, which will not do where others may append too.
    """
    if not (repository := find_repository(site)):
        if seems_in_git(site) and push is None:
            raise Refused(
                f"nothing was signed, since git cannot open the repository that {site} is in, "
                "whose history may hold a later root. See what `git status` says there, or pass "
                "--no-push to go on without it"
            )
        if seems_in_git(site):
            guard.warn("git cannot open the repository, so its history was not compared")
        return None
    history, remotes = GitHistory(repository, guard), repository.remotes
    if history.search_here() or push:
        history.consult(remotes.others if push else remotes.all)  # A push reads the rest itself.
    if not push and _upstream_holds_the_log(repository):
        if push is None:
            raise Refused(
                f"nothing was signed, since {repository.remote} holds this log: {_UNPUSHED}. "
                f"{_CHOOSE}"
            )
        guard.warn(_UNPUSHED)
    return history


def _upstream_holds_the_log(repository: Repository) -> bool:
    """On any branch, now or at the last fetch, so that being offline changes nothing."""
    git, remotes = repository.git, repository.remotes
    fetched = git("for-each-ref", "--format=%(objectname)", f"refs/remotes/{repository.remote}/")
    read = (tip for one in (remotes.arbiter, *remotes.replicas) for tip in one.branches.values())
    names = (f"{tip}:{repository.prefix}checkpoint" for tip in {*fetched.split(), *read})
    return bool(list(git.files(names, MAX_NOTE_BYTES)))
