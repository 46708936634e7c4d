"""A site in a git checkout, which changes only by following a fast-forward push.

An attempt is written outside the checkout and becomes a commit that no branch points at. Only
once the remote has taken it does the checkout move. So nothing that lost a race, or was cut short,
is ever where a deploy or a hand-made push could pick it up.
"""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from capsuleverify.gather.site import Site
from capsuleverify.problems import Problem
from capsuleverify.tlog.checkpoint import parse_checkpoint
from capsuleverify.tlog.history import extends

from ..errors import CapsulelogError, Refused
from ..system.loop import wait
from .base import Fence, Files, Storage, unfenced
from .directory import DRAFT, LOCK, Directory
from .git import Git, find_repository

PAGES_LIMIT = 1_000_000_000


class Overlay(Directory):
    """Changes laid over a site that stays untouched."""

    tentative = True

    def __init__(self, site: Storage, scratch: Path) -> None:
        super().__init__(scratch)
        self._site = site
        self.deleted: set[str] = set()

    def __str__(self) -> str:
        return str(self._site)

    def read(self, path: str, limit: int = 1 << 30) -> bytes | None:
        own = super().read(path, limit)
        return own if own is not None or path in self.deleted else self._site.read(path, limit)

    def walk(self, folder: str) -> list[str]:
        return sorted({*super().walk(folder), *(set(self._site.walk(folder)) - self.deleted)})

    def replace(self, files: Files, fence: Fence = unfenced, *, pages: bool = False) -> None:
        super().replace(files, pages=True)

    def delete(self, paths: Iterable[str]) -> None:
        self.deleted.update(paths := list(paths))
        super().delete(paths)

    def flush(self) -> None:
        """The remote makes it durable."""

    def written(self) -> list[str]:
        """The paths that were added or changed."""
        return [path for path in super().walk("") if path not in (LOCK, DRAFT)]


class Checkout:
    """Makes commits apart from a checkout, pushes them, and moves the checkout after them."""

    def __init__(self, site: Path) -> None:
        if not (repository := find_repository(site)):
            raise CapsulelogError(f"--push needs {site} to be in a git checkout")
        if not repository.branch:
            raise CapsulelogError("--push needs a branch to be checked out")
        self.repository, self.site = repository, Directory(repository.site)
        self._git, self._prefix = repository.git, repository.prefix
        self._own = Path(self._git("rev-parse", "--absolute-git-dir")) / "capsulelog"
        self._scratch = self._own / "attempt"
        self._paths, self._checkpoint = ["--", self._prefix or "."], f"{self._prefix}checkpoint"

    @contextmanager
    def held(self) -> Iterator[None]:
        """Lock the checkout, which must have nothing of the site that is not committed."""
        self._own.mkdir(exist_ok=True)
        with FileLock(self._own / "lock"):
            self._resume_move()
            self._require_committed()
            yield

    def head(self) -> str:
        """The commit that is checked out."""
        return self._git("rev-parse", "HEAD")

    @contextmanager
    def draft(self) -> Iterator[Overlay]:
        """A place to change the site, which is gone afterwards."""
        shutil.rmtree(self._scratch, ignore_errors=True)
        try:
            yield Overlay(self.site, self._scratch / self._prefix)
        finally:
            shutil.rmtree(self._scratch, ignore_errors=True)

    def deliver(self, commit: str) -> bool:
        """Push a commit everywhere, and move to it. False if it lost the race."""
        if won := self.push(commit):
            self.follow(commit)
        return won

    def push(self, commit: str) -> bool:
        """Offer a commit to the arbiter alone. False if it lost the race."""
        return self.repository.remotes.arbiter.push(commit, self.repository.ref)

    def follow(self, commit: str) -> None:
        """Bring the checkout and each replica to a commit that the arbiter has taken."""
        name, remotes, ref = self.repository.remote, self.repository.remotes, self.repository.ref
        self._move_to(commit)
        if remotes.arbiter.address != name:  # git tracks only a push by name.
            self._git.succeeds("fetch", "--quiet", "--", name, ref)
        for replica in remotes.replicas:
            tip = replica.branches.get(ref)
            if not ((tip and self._git.is_ancestor(commit, tip)) or replica.push(commit, ref)):
                raise CapsulelogError(f"{replica} has commits that {remotes.arbiter} lacks")

    def size_warning(self) -> str | None:
        """A warning, once the site nears what GitHub Pages will serve."""
        listing = self._git("ls-tree", "-r", "--long", "HEAD", *self._paths)
        size = sum(int(line.split()[3]) for line in listing.split("\n") if " blob " in line[:12])
        if size < 0.8 * PAGES_LIMIT:
            return None
        return (
            f"the site has {size / 1e6:,.0f} MB, and GitHub Pages serves at most 1,000 MB; plan a "
            "move to a bucket, or drop the pages with `rebuild --no-pages`"
        )

    def _require_committed(self) -> None:
        git, job = self._git, "journal/head.json"
        if self.site.read(job, 1) and not git.ask("ls-tree", "HEAD", "--", self._prefix + job):
            raise CapsulelogError(
                f"{self.site} has an unfinished change. Run the command that was cut short "
                "again, with --no-push, and commit what it writes"
            )
        if not git.ask("ls-tree", "HEAD", "--", self._checkpoint):
            git("add", *self._paths)
            git("commit", "--no-verify", "-m", "Start the log", *self._paths)
        log = [f"{self._prefix}tile", f"{self._prefix}records"]
        if git("status", "--porcelain", "--untracked-files=no", *self._paths) or git(
            "ls-files", "--others", "--exclude-standard", "--", *log
        ):
            raise CapsulelogError(
                f"{self.site} has uncommitted changes. If capsulelog made them, commit them; if "
                "they are an accident, undo them with `git restore`. Then run this again"
            )

    def catch_up(self) -> None:
        """Take in what the arbiter had when it was last read."""
        git, remote = self._git, self.repository.remotes.arbiter
        if not (tip := remote.branches.get(self.repository.ref)):
            return
        if git.is_ancestor("HEAD", tip):
            self._move_to(tip)
            return
        untouched = git.succeeds("diff", "--quiet", f"{tip}...HEAD", "--", self._checkpoint)
        if not (untouched or self._extends(tip)):
            raise Refused(
                f"this checkout has commits whose log does not extend the one on {remote}. "
                "They are an older copy or a second history: never push them, and use a fresh clone"
            )
        if not git.succeeds("merge", "--ff", "--no-edit", tip):
            git.succeeds("merge", "--abort")
            raise CapsulelogError(
                f"this checkout does not merge with {remote}; `git pull`, then run this again"
            )

    def _extends(self, tip: str) -> bool:
        if not self._git("ls-tree", tip, "--", self._checkpoint):
            return True
        text = self._git("cat-file", "blob", f"{tip}:{self._checkpoint}") + "\n"
        with suppress(Problem):
            theirs = parse_checkpoint(text.encode(errors="surrogateescape"))
            ours = wait(Site(self.site.fetch).tree())
            return wait(extends(ours, theirs.size, theirs.root))
        return False

    def commit(self, attempt: Overlay, message: str) -> str:
        """A commit of the draft on top of HEAD, on no branch. HEAD itself if nothing changed."""
        head, scratch = self.head(), self._scratch
        git, apart = self._git, {"GIT_INDEX_FILE": str(self._own / "index")}
        inside = {**apart, "GIT_DIR": str(self._own.parent), "GIT_WORK_TREE": str(scratch)}
        (self._own / "index.lock").unlink(missing_ok=True)
        git("read-tree", head, env=apart)
        for flag, paths in (("--force-remove", attempt.deleted), ("--add", attempt.written())):
            if names := "".join(f"{self._prefix}{path}\0" for path in paths):
                Git(scratch)("update-index", flag, "-z", "--stdin", env=inside, text=names)
        tree = git("write-tree", env=apart)
        if tree == git("rev-parse", f"{head}^{{tree}}"):
            return head
        # Unlike `git commit`, this command does not read the setting itself.
        signed = git.ask("config", "--type=bool", "commit.gpgsign") == "true"
        return git("commit-tree", *["--gpg-sign"] * signed, tree, "-p", head, "-m", message)

    def _move_to(self, commit: str) -> None:
        """Fast-forward the checkout to a commit that the remote has."""
        if commit != self.head():
            (self._own / "moving").write_text(commit)
            # In its own session, git finishes and releases its locks even if we are killed.
            self._git("merge", "--ff-only", "--quiet", commit, detached=True)
            (self._own / "moving").unlink()

    def _resume_move(self) -> None:
        """Finish a move that was cut short, overwriting only what it was changing in the site."""
        git, marker = self._git, self._own / "moving"
        if marker.exists() and git.is_ancestor("HEAD", commit := marker.read_text()):
            trees = (f"{end}:{self._prefix}" for end in ("HEAD", commit))
            for name in filter(None, git("diff-tree", "--name-only", "-z", *trees).split("\0")):
                git.succeeds("restore", "-s", commit, "-SW", "--", self._prefix + name)
            self._move_to(commit)
        marker.unlink(missing_ok=True)
