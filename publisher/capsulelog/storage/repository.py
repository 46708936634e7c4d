"""The git repository that a site is in."""

import shutil
from pathlib import Path

from .git import Git
from .remotes import Remotes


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
