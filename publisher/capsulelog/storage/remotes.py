"""The other copies of a git repository: where a push goes, and what else can be read."""

import re
from dataclasses import dataclass, field

from ..errors import CapsulelogError
from .git import Git

_PATIENCE = 20.0
"""Seconds to wait for a remote that is only evidence."""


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
