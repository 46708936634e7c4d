"""The roots that a site's git repository and its remotes have ever held.

A revert takes a root off the branch, but not out of its history. That holds for a committed job
too: whoever has the key may have finished it since.
"""

from collections.abc import Iterable
from contextlib import suppress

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
        for name, data in git.files(names, MAX_NOTE_BYTES):
            if head := self._head_in(name, data, size):
                if head.size > size:
                    size, largest = head.size, {}
                largest.setdefault(head, name[:12])
        for head, commit in largest.items():
            self._guard.sight(Sighting(head, f"in commit {commit} of {place}", _REMEDY))
        return bool(commits)

    def _head_in(self, name: str, data: bytes, at_least: int) -> Head | None:
        """Anyone who can push can commit such a file, so only the key holder's count."""
        with suppress(Malformed, UnknownJob):
            if name.endswith(journal.HEAD):
                job = journal.parse_head(data)
                if isinstance(job, Append) and job.size >= at_least:
                    return job.after if self._guard.keys.may_have_made(job) else None
            elif (checkpoint := parse_checkpoint(data)).size >= at_least:
                return self._guard.head_of(checkpoint)
        return None
