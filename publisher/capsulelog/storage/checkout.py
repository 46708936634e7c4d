"""A site in a git checkout, where a fast-forward push is the commit point.

An attempt is written outside the checkout and becomes a commit that no branch points at. Only
once the remote has taken it does the checkout move. So nothing that lost a race, or was cut short,
is ever where a deploy or a hand-made push could pick it up.
"""

import random
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from filelock import FileLock

from capsuleverify.log.site import Site
from capsuleverify.problems import Problem
from capsuleverify.tlog.checkpoint import parse_checkpoint

from ..errors import CapsulelogError, Refused
from ..loop import wait
from .base import Storage
from .directory import Directory
from .git import Git
from .overlay import Overlay

T = TypeVar("T")

_ATTEMPTS = 50
PAGES_LIMIT = 1_000_000_000


class Checkout:
    def __init__(self, site: Path) -> None:
        self._site = site.resolve()
        if not (site.is_dir() and (top := Git(site).ask("rev-parse", "--show-toplevel"))):
            raise CapsulelogError(f"--push needs {site} to be in a git checkout")
        self._prefix = Git(site)("rev-parse", "--show-prefix")
        self._git = git = Git(Path(top))
        self._own = Path(git("rev-parse", "--absolute-git-dir")) / "capsulelog"
        self._paths, self._checkpoint = ["--", self._prefix or "."], f"{self._prefix}checkpoint"
        branch = git.ask("symbolic-ref", "--short", "HEAD")
        if not branch:
            raise CapsulelogError("--push needs a branch to be checked out")
        self._remote = git.ask("config", f"branch.{branch}.remote") or "origin"
        self._ref = git.ask("config", f"branch.{branch}.merge") or f"refs/heads/{branch}"

    def transact(self, work: Callable[[Storage], T], message: str) -> T:
        """Do `work` on top of the remote's tip, again if need be, until its push is accepted."""
        self._own.mkdir(exist_ok=True)
        with FileLock(self._own / "lock"):
            self._resume_move()
            self._require_committed()
            for tried in range(_ATTEMPTS):
                time.sleep(random.uniform(0, min(tried, 10) / 5))
                if tip := self._fetch():
                    self._catch_up(tip)
                head, scratch = self._git("rev-parse", "HEAD"), self._own / "attempt"
                shutil.rmtree(scratch, ignore_errors=True)
                try:
                    attempt = Overlay(Directory(self._site), scratch / self._prefix)
                    result = work(attempt)
                    commit = self._commit(attempt, scratch, head, message)
                finally:
                    shutil.rmtree(scratch, ignore_errors=True)
                if commit == tip or self._push(commit, tip):
                    self._move_to(commit)
                    return result
        raise CapsulelogError(f"other publishers won {_ATTEMPTS} races in a row; try again")

    def warnings(self) -> list[str]:
        listing = self._git("ls-tree", "-r", "--long", "HEAD", *self._paths)
        size = sum(int(line.split()[3]) for line in listing.split("\n") if " blob " in line[:12])
        if size < 0.8 * PAGES_LIMIT:
            return []
        return [
            f"the site has {size / 1e6:,.0f} MB, and GitHub Pages serves at most 1,000 MB; plan a "
            "move to a bucket, or drop the pages with `rebuild --no-pages`"
        ]

    def _require_committed(self) -> None:
        git = self._git
        if (self._site / "journal" / "head.json").exists():
            raise CapsulelogError(
                f"{self._site} has an unfinished change. Run the command that was cut short "
                "again, without --push, and commit what it writes"
            )
        if not git.ask("ls-tree", "HEAD", "--", self._checkpoint):
            git("add", *self._paths)
            git("commit", "--no-verify", "-m", "Start the log", *self._paths)
        log = [f"{self._prefix}tile", f"{self._prefix}records"]
        if git("status", "--porcelain", "--untracked-files=no", *self._paths) or git(
            "ls-files", "--others", "--exclude-standard", "--", *log
        ):
            raise CapsulelogError(
                f"{self._site} has uncommitted changes. If capsulelog made them, commit them; if "
                "they are an accident, undo them with `git restore`. Then run this again"
            )

    def _catch_up(self, tip: str) -> None:
        git = self._git
        if git.is_ancestor("HEAD", tip):
            self._move_to(tip)
            return
        untouched = git.succeeds("diff", "--quiet", f"{tip}...HEAD", "--", self._checkpoint)
        if not (untouched or self._extends(tip)):
            raise Refused(
                f"this checkout has commits whose log does not extend the one on {self._remote}. "
                "They are an older copy or a second history: never push them, and use a fresh clone"
            )
        if not git.succeeds("merge", "--ff", "--no-edit", tip):
            git.succeeds("merge", "--abort")
            raise CapsulelogError(
                f"this checkout does not merge with {self._remote}; `git pull`, then run this again"
            )

    def _extends(self, tip: str) -> bool:
        if not self._git("ls-tree", tip, "--", self._checkpoint):
            return True
        text = self._git("cat-file", "blob", f"{tip}:{self._checkpoint}") + "\n"
        with suppress(Problem):
            theirs = parse_checkpoint(text.encode(errors="surrogateescape"))
            ours = wait(Site(Directory(self._site).fetch).tree())
            return theirs.size <= ours.size and wait(ours.root_at(theirs.size)) == theirs.root
        return False

    def _commit(self, attempt: Overlay, scratch: Path, head: str, message: str) -> str:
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
        return git("commit-tree", tree, "-p", head, "-m", message)

    def _push(self, commit: str, expected_tip: str | None) -> bool:
        """False if another push got there first. Never forced."""
        pushed = self._git.run("push", "--quiet", self._remote, f"{commit}:{self._ref}")
        if pushed.returncode == 0:
            return True
        tip = self._fetch()
        if tip == expected_tip:
            raise CapsulelogError(f"git push failed, and nothing was published: {pushed.stderr}")
        return bool(tip and self._git.is_ancestor(commit, tip))

    def _fetch(self) -> str | None:
        """The remote's tip. Not from FETCH_HEAD, which any other fetch overwrites."""
        words = self._git("ls-remote", self._remote, self._ref).split()
        if self._ref not in words:
            return None
        self._git("fetch", "--quiet", self._remote, self._ref)
        return words[words.index(self._ref) - 1]

    def _move_to(self, commit: str) -> None:
        """Fast-forward the checkout to a commit that the remote has."""
        if commit != self._git("rev-parse", "HEAD"):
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
