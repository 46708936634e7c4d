"""Running git, in the repository that a site is in and against that repository's remotes."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from .. import system
from ..errors import CapsulelogError

_COMMITTING = ("commit", "commit-tree", "merge")
_PATIENCE = 20.0
"""Seconds to wait for a remote that is only evidence."""


class Git:
    """The `git` command, in one folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @classmethod
    def around(cls, folder: Path) -> "Git | None":
        """In a folder of a working tree. None anywhere else, or if git is not installed."""
        git = cls(folder)
        inside = shutil.which("git") and git.ask("rev-parse", "--is-inside-work-tree") == "true"
        return git if inside else None

    def __call__(self, *arguments: str, **options: Any) -> str:
        result = self.run(*arguments, **options)
        if result.returncode:
            raise CapsulelogError(f"git {arguments[0]} failed: {result.stderr.strip()}")
        return result.stdout.strip()

    def ask(self, *arguments: str) -> str:
        """Empty if the command fails."""
        return self.run(*arguments).stdout.strip()

    def succeeds(self, *arguments: str) -> bool:
        """Whether the command exits 0."""
        return self.run(*arguments).returncode == 0

    def is_ancestor(self, older: str, newer: str) -> bool:
        """Whether `newer` has `older` in its history, or is that commit."""
        return self.succeeds("merge-base", "--is-ancestor", older, newer)

    def run(
        self,
        *arguments: str,
        env: dict[str, str] | None = None,
        text: str = "",
        detached: bool = False,
        timeout: float | None = None,
    ) -> subprocess.CompletedProcess[str]:
        """The command's status and output. One that is out of time has failed."""
        settings = []
        if arguments[0] == "update-index":
            settings = ["-c", "core.autocrlf=false"]
        elif arguments[0] in _COMMITTING and not self.ask("config", "user.email"):
            settings = ["-c", "user.name=capsulelog", "-c", "user.email=capsulelog@localhost"]
        try:
            done = subprocess.run(
                ["git", *settings, *arguments],
                cwd=self._folder,
                env=_environment() | (env or {}),
                input=os.fsencode(text),
                capture_output=True,
                timeout=timeout,
                check=False,
                **(system.detached() if detached else {}),
            )
        except subprocess.TimeoutExpired:
            return subprocess.CompletedProcess(arguments, 1, "", "it took too long")
        out, complaints = os.fsdecode(done.stdout), done.stderr.decode(errors="replace")
        return subprocess.CompletedProcess(arguments, done.returncode, out, complaints)

    def files(self, names: Iterable[str], limit: int) -> Iterator[tuple[str, bytes]]:
        """The content of each `commit:path` that exists and is within the limit, one at a time."""
        names = list(names)
        with TemporaryFile() as asked:
            asked.writelines(os.fsencode(f"{name}\n") for name in names)
            asked.seek(0)
            with subprocess.Popen(
                ["git", "cat-file", "--batch=%(objectsize)"],
                cwd=self._folder,
                env=_environment(),
                stdin=asked,
                stdout=subprocess.PIPE,
            ) as reader:
                assert reader.stdout
                for name in names:
                    if (size := reader.stdout.readline().strip()).isdigit():
                        for at in range(0, int(size) + 1, limit + 1):  # A newline follows it.
                            data = reader.stdout.read(min(limit + 1, int(size) + 1 - at))
                        if int(size) <= limit:
                            yield name, data[:-1]
        if reader.returncode:
            raise CapsulelogError(f"git cannot read the history of {self._folder}")


def _environment() -> dict[str, str]:
    environment = {**os.environ, "GIT_LITERAL_PATHSPECS": "1"}
    environment.pop("CAPSULELOG_KEY", None)  # Hooks and helpers have no need of it.
    return environment


class PushRejected(CapsulelogError):
    """The remote said that it did not take a push, so that push can never land."""


@dataclass
class Remote:
    """One address, with the branches that it had when it was last read."""

    git: Git
    address: str
    branches: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return re.sub("//[^/]*@", "//", self.address)  # It may hold a token.

    def read(self, *, optional: bool = False) -> None:
        """Fetch every branch, with all of its history. An optional remote asks for no password."""
        quietly = {"GIT_TERMINAL_PROMPT": "0"} if optional else {}
        # Not from FETCH_HEAD, which any other fetch overwrites.
        listing = self.git(
            *("ls-remote", "--heads", "--", self.address),
            env=quietly,
            timeout=_PATIENCE if optional else None,
        )
        branches = {ref: tip for tip, ref in map(str.split, listing.splitlines())}
        if moved := [ref for ref, tip in branches.items() if self.branches.get(ref) != tip]:
            shallow = self.git("rev-parse", "--is-shallow-repository") == "true"
            self.git(
                *("fetch", "--quiet", "--no-tags", "--stdin", *["--unshallow"] * shallow),
                *("--", self.address),
                env=quietly,
                text="".join(f"{ref}\n" for ref in moved),
            )
        self.branches = branches

    def push(self, commit: str, ref: str) -> bool:
        """True once the branch holds the commit, and False if another push moved it first.

        It is never forced. After any error but `PushRejected`, it may have landed, or may yet.
        """
        expected = self.branches.get(ref)
        if expected == commit:
            return True
        pushed = self.git.run("push", "--porcelain", "--", self.address, f"{commit}:{ref}")
        if pushed.returncode == 0:
            self.branches[ref] = commit
            return True
        self.read()
        tip = self.branches.get(ref)
        if tip != expected:
            return bool(tip and self.git.is_ancestor(commit, tip))
        refusal = re.search(r"^!\t.*\t(\[(remote )?rejected\].*)", pushed.stdout, re.MULTILINE)
        if refusal:
            raise PushRejected(f"{self} refused the push {refusal[1]}: {pushed.stderr.strip()}")
        raise CapsulelogError(f"git push to {self} failed: {pushed.stderr.strip()}")


class Remotes:
    """Every address of a repository's remotes, by its part in a push to the remote `name`."""

    def __init__(self, git: Git, name: str) -> None:
        def urls(remote: str, *which: str) -> list[str]:
            return git.ask("remote", "get-url", "--all", *which, "--", remote).splitlines()

        fetched, pushed = urls(name)[:1], urls(name, "--push")
        # By its name where that means the same, so that the remote's own settings apply.
        targets = [name] if pushed == fetched else sorted(pushed, key=lambda u: u not in fetched)
        self.arbiter, *self.replicas = (Remote(git, url) for url in dict.fromkeys(targets))
        """The arbiter is pushed to first, and so decides each race. The replicas follow it."""
        others: dict[str, str] = {}
        for remote in git("remote").splitlines():
            for at, url in enumerate([*urls(remote), *urls(remote, "--push")]):
                others.setdefault(url, url if at else remote)
        self.others = [Remote(git, address) for url, address in others.items() if url not in pushed]
        """They are only read."""
        self.all = [*self.others, *self.replicas, *([self.arbiter] if pushed else [])]


class Repository:
    """Where a site lies in a checkout, and which branch of which remote that checkout follows."""

    def __init__(self, site: Path, top: Path) -> None:
        self.site, self.git = site, Git(top)
        self.prefix = Git(site)("rev-parse", "--show-prefix")
        self.branch = self.git.ask("symbolic-ref", "--short", "HEAD")
        self.remote = self.git.ask("config", f"branch.{self.branch}.remote") or "origin"
        followed = self.git.ask("config", f"branch.{self.branch}.merge")
        self.ref = followed or f"refs/heads/{self.branch}"
        self.remotes = Remotes(self.git, self.remote)


def seems_in_git(site: Path) -> bool:
    """Most sites are not, and this tells so without starting a process."""
    site = site.resolve()
    return site.is_dir() and any((folder / ".git").exists() for folder in (site, *site.parents))


def find_repository(site: Path) -> Repository | None:
    """None unless the site is a folder of a checkout that git can open."""
    if not (seems_in_git(site) and shutil.which("git")):
        return None
    top = Git(site).ask("rev-parse", "--show-toplevel")
    return Repository(site.resolve(), Path(top)) if top else None
