"""A bare repository and its clones."""

import subprocess
from copy import copy

from support.logs import Log


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@localhost"]
    command = ["git", "-C", folder, *identity, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def commit_all(folder):
    git(folder, "add", "--all")
    git(folder, "commit", "--message", "By hand")


class Remote:
    def __init__(self, home):
        self.home, self.path = home, home / "remote.git"
        git(home, "init", "--bare", "--initial-branch=main", self.path)

    def clone(self, name, *options):
        git(self.home, "clone", *options, self.path.as_uri(), name)
        git(self.home / name, "symbolic-ref", "HEAD", "refs/heads/main")
        return self.home / name

    def start(self, folder="site"):
        self.folder = folder
        self.first = Log(self.home, site=self.clone("first") / folder)
        return self.first

    def log(self, name, *options):
        twin = copy(self.first)
        twin.site = self.clone(name, *options) / self.folder
        return twin

    def tip(self):
        return git(self.path, "rev-parse", "main")

    def hook(self, name, script):
        (self.path / "hooks" / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.path / "hooks" / name).chmod(0o755)
