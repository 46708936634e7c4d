"""The roots that a site's git repository and its remotes have ever held.

A revert takes a root off the branch, but not out of its history. That holds for a committed job
too: whoever has the key may have finished it since.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby

from capsuleverify.problems import Malformed
from capsuleverify.tlog.checkpoint import parse_checkpoint
from capsuleverify.tlog.note import MAX_NOTE_BYTES

from ..errors import CapsulelogError
from ..storage.remotes import Remote
from ..storage.repository import Repository
from . import journal
from .guard import Guard, Sighting
from .jobs import Append, Head, UnknownJob

_REMEDY = (
    "If this checkout is behind, `git pull` or use --push. If a commit of the log was reverted, "
    "revert that revert. If the branch was forced back, merge that commit into it"
)


class GitHistory:
    """Tells a guard what git has held."""

    def __init__(self, repository: Repository, guard: Guard) -> None:
        self._repository, self._guard = repository, guard
        self._paths = [repository.prefix + path for path in ("checkpoint", journal.HEAD)]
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
        size, largest = 1, dict[Head, str]()
        read = git.files(names, MAX_NOTE_BYTES)
        for commit, found in groupby(read, lambda file: file[0].partition(":")[0]):
            files = {name.partition(":")[2]: data for name, data in found}
            checkpoint, job = (files.get(path, b"") for path in self._paths)
            for head in self._heads_in(checkpoint, job, size):
                if head.size > size:
                    size, largest = head.size, {}
                if head.size == size:
                    largest.setdefault(head, commit[:12])
        for head, commit in largest.items():
            self._guard.sight(Sighting(head, f"in commit {commit} of {place}", _REMEDY))
        return bool(commits)

    def _heads_in(self, note: bytes, pending: bytes, at_least: int) -> Iterator[Head]:
        """The roots in one commit. Anyone who can push can commit such files, so not all count.

        The folder may once have held another log, whose jobs lie beside its own checkpoints.
        """
        guard, checkpoint = self._guard, None
        with suppress(Malformed):
            checkpoint = parse_checkpoint(note)
        if checkpoint and checkpoint.size >= at_least and (head := guard.head_of(checkpoint)):
            yield head
        with suppress(Malformed, UnknownJob):
            job = journal.parse_head(pending)
            if (
                isinstance(job, Append)
                and job.size >= at_least
                and guard.keys.may_have_made(job)
                and (checkpoint is None or guard.head_of(checkpoint))
            ):
                yield job.after
