"""A site in a git checkout, where a fast-forward push is the commit point.

An attempt is written outside the checkout and becomes a commit that no branch points at. Only
once the remote has taken it does the checkout move. So nothing that lost a race, or was cut short,
is ever where a deploy or a hand-made push could pick it up.
"""

import os
import random
import shutil
import subprocess
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock

from ..errors import CapsulelogError
from .base import Fence, Files, Storage, unfenced
from .directory import Directory

T = TypeVar("T")

_ATTEMPTS = 50
PAGES_LIMIT = 1_000_000_000


class Attempt(Directory):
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
        return [path for path in super().walk("") if path not in (".lock", ".draft")]


class Checkout:
    def __init__(self, site: Path) -> None:
        self._site = self._top = site.resolve()
        if not (site.is_dir() and self._succeeds("rev-parse", "--show-toplevel")):
            raise CapsulelogError(f"--push needs {site} to be in a git checkout")
        self._prefix = self._git("rev-parse", "--show-prefix")
        self._top = Path(self._git("rev-parse", "--show-toplevel"))
        self._own = Path(self._git("rev-parse", "--absolute-git-dir")) / "capsulelog"
        self._paths = ["--", self._prefix or "."]
        branch = self._ask("symbolic-ref", "--short", "HEAD")
        if not branch:
            raise CapsulelogError("--push needs a branch to be checked out")
        self._remote = self._ask("config", f"branch.{branch}.remote") or "origin"
        self._ref = self._ask("config", f"branch.{branch}.merge") or f"refs/heads/{branch}"

    def transact(self, work: Callable[[Storage], T], message: str) -> T:
        """Do `work` on top of the remote's tip, again if need be, until its push is accepted."""
        self._own.mkdir(exist_ok=True)
        with FileLock(self._own / "lock"):
            for tried in range(_ATTEMPTS):
                time.sleep(random.uniform(0, min(tried, 10) / 5))
                if not self._synchronize():
                    continue
                scratch = self._own / "attempt"
                shutil.rmtree(scratch, ignore_errors=True)
                try:
                    attempt = Attempt(Directory(self._site), scratch / self._prefix)
                    result = work(attempt)
                    head, commit = self._head(), self._commit(attempt, scratch, message)
                finally:
                    shutil.rmtree(scratch, ignore_errors=True)
                if commit == head or self._push(commit, head):
                    self._accepted(commit)
                    return result
        raise CapsulelogError(f"other publishers won {_ATTEMPTS} races in a row; try again")

    def warnings(self) -> list[str]:
        listing = self._git("ls-tree", "-r", "--format=%(objectsize)", "HEAD", *self._paths)
        size = sum(int(word) for word in listing.split() if word.isdigit())
        if size < 0.8 * PAGES_LIMIT:
            return []
        return [
            f"the site has {size / 1e6:,.0f} MB, and GitHub Pages serves at most 1,000 MB; plan a "
            "move to a bucket, or drop the pages with `rebuild --no-pages`"
        ]

    def _synchronize(self) -> bool:
        """Make the checkout and the remote agree. False if the remote moved meanwhile."""
        if (self._own / "moving").exists():
            self._accepted((self._own / "moving").read_text(), again=True)
        if not self._ask("ls-tree", "HEAD", "--", f"{self._prefix}checkpoint"):
            self._git("add", *self._paths)
            self._git("commit", "--no-verify", "-m", "Start the log", *self._paths)
        elif self._git("status", "--porcelain", "--untracked-files=no", *self._paths):
            raise CapsulelogError(
                f"{self._site} has uncommitted changes. If capsulelog made them, commit them; if "
                "they are an accident, undo them with `git restore`. Then run this again"
            )
        tip = self._fetch()
        if tip and self._succeeds("merge-base", "--is-ancestor", "HEAD", tip):
            self._accepted(tip)
            return True
        if tip and not self._succeeds("merge", "--no-edit", tip):
            self._succeeds("merge", "--abort")
            raise CapsulelogError(
                f"this checkout has commits that conflict with {self._remote}. If they append to "
                "the log, they are a second history: never push them, and use a fresh clone"
            )
        return self._push(self._head(), tip)

    def _commit(self, attempt: Attempt, scratch: Path, message: str) -> str:
        (self._own / "index.lock").unlink(missing_ok=True)
        apart = {"GIT_INDEX_FILE": str(self._own / "index")}
        self._git("read-tree", "HEAD", env=apart)
        for flag, paths in (("--force-remove", attempt.deleted), ("--add", attempt.written())):
            names = "".join(f"{self._prefix}{path}\0" for path in paths)
            inside = {**apart, "GIT_DIR": str(self._own.parent), "GIT_WORK_TREE": str(scratch)}
            if names:
                self._git(
                    "update-index", flag, "-z", "--stdin", env=inside, cwd=scratch, text=names
                )
        tree = self._git("write-tree", env=apart)
        if tree == self._git("rev-parse", "HEAD^{tree}"):
            return self._head()
        return self._git("commit-tree", tree, "-p", "HEAD", "-m", message)

    def _push(self, commit: str, expected_tip: str | None) -> bool:
        """False if another push got there first. Never forced."""
        pushed = self._run("push", "--quiet", self._remote, f"{commit}:{self._ref}")
        if pushed.returncode == 0:
            return True
        tip = self._fetch()
        if tip == expected_tip:
            raise CapsulelogError(f"git push failed, and nothing was published: {pushed.stderr}")
        return bool(tip and self._succeeds("merge-base", "--is-ancestor", commit, tip))

    def _accepted(self, commit: str, *, again: bool = False) -> None:
        """Move the checkout to a commit that the remote has. A move cut short is made `again`."""
        if not self._succeeds("merge-base", "--is-ancestor", commit or "HEAD", "HEAD"):
            (self._own / "moving").write_text(commit)
            if again:
                self._git("restore", "--source", commit, "--staged", "--worktree", *self._paths)
            # In its own session, git finishes and releases its locks even if we are killed.
            self._git("merge", "--ff-only", "--quiet", commit, detached=True)
        (self._own / "moving").unlink(missing_ok=True)

    def _fetch(self) -> str | None:
        if not self._git("ls-remote", self._remote, self._ref):
            return None
        self._git("fetch", "--quiet", self._remote, self._ref)
        return self._git("rev-parse", "FETCH_HEAD")

    def _head(self) -> str:
        return self._git("rev-parse", "HEAD")

    def _run(
        self,
        *arguments: str,
        env: dict[str, str] | None = None,
        cwd: Path | None = None,
        text: str = "",
        detached: bool = False,
    ) -> subprocess.CompletedProcess[str]:
        environment = {**os.environ, **(env or {}), "GIT_LITERAL_PATHSPECS": "1"}
        environment.pop("CAPSULELOG_KEY", None)  # Hooks and helpers have no need of it.
        settings = ["-c", "core.autocrlf=false"]
        if arguments[0] in ("commit", "commit-tree", "merge") and not self._ask(
            "config", "user.email"
        ):
            settings += ["-c", "user.name=capsulelog", "-c", "user.email=capsulelog@localhost"]
        return subprocess.run(
            ["git", *settings, *arguments],
            cwd=cwd or self._top,
            env=environment,
            input=text,
            capture_output=True,
            text=True,
            errors="replace",
            start_new_session=detached,
            check=False,
        )

    def _git(self, *arguments: str, **options: Any) -> str:
        result = self._run(*arguments, **options)
        if result.returncode:
            raise CapsulelogError(f"git {arguments[0]} failed: {result.stderr.strip()}")
        return result.stdout.strip()

    def _ask(self, *arguments: str) -> str:
        return self._run(*arguments).stdout.strip()

    def _succeeds(self, *arguments: str) -> bool:
        return self._run(*arguments).returncode == 0
