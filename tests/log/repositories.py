"""A bare repository and its clones."""

import json
import shutil
import subprocess
from contextlib import contextmanager
from copy import copy
from itertools import count
from pathlib import Path
from unittest import mock

from capsulelog.storage.git import Git
from capsuleverify.tlog.checkpoint import parse_checkpoint
from log.history import Observer, logged
from support import snapshot
from support.logs import Log


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@localhost"]
    command = ["git", "-C", folder, *identity, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def commit_all(folder):
    git(folder, "add", "--all")
    git(folder, "commit", "--message", "By hand")


class Remote:
    def __init__(self, home, name="remote.git"):
        self.home, self.path = home, home / name
        git(home, "init", "--bare", "--initial-branch=main", self.path)

    def clone(self, name, *options):
        git(self.home, "clone", *options, self.path.as_uri(), name)
        git(self.home / name, "symbolic-ref", "HEAD", "refs/heads/main")
        return self.home / name

    def start(self, folder="site", **options):
        self.folder = folder
        self.first = Log(self.home, site=self.clone("first") / folder, **options)
        return self.first

    def start_as(self, other):
        """With a copy of another remote's content, and of its first checkout and key."""
        checkout = shutil.copytree(other.home / "first", self.home / "first")
        shutil.copytree(other.path, self.path, dirs_exist_ok=True)
        git(checkout, "remote", "set-url", "origin", self.path.as_uri())
        git(checkout, "update-index", "--refresh")
        self.folder, self.first = other.folder, copy(other.first)
        self.first.home, self.first.site = self.home, checkout / self.folder
        self.first.key = Path(shutil.copy(other.first.key, self.home))
        return self.first

    def log(self, name, *options):
        twin = copy(self.first)
        twin.site = self.clone(name, *options) / self.folder
        return twin

    def tip(self):
        return git(self.path, "rev-parse", "main")

    def hook(self, name, script):
        (self.path / "hooks").mkdir(exist_ok=True)
        (self.path / "hooks" / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.path / "hooks" / name).chmod(0o755)

    def replica(self, name="replica.git"):
        """Another bare repository, which holds what this one does now."""
        twin = Remote(self.home, name)
        twin.first, twin.folder = self.first, self.folder
        git(self.path, "push", twin.path, "main")
        return twin

    def revert(self, *commits):
        """As a colleague would, from a clone of their own."""
        clone = self.clone(f"colleague-{next(_clones)}")
        git(clone, "revert", "--no-edit", *commits)
        git(clone, "push")

    def published(self):
        """The ids in a fresh clone, once every commit's checkpoint is seen to be of one history."""
        reader, observer = self.log(f"reader-{next(_clones)}"), Observer()
        for commit in git(self.path, "rev-list", "--all").split():
            git(reader.site, "checkout", "--quiet", commit)
            observer.see(snapshot(reader.site))
        git(reader.site, "checkout", "--quiet", "main")
        observer.confirm(files := snapshot(reader.site), reader.site, reader.vkey)
        assert not [path for path in files if path.startswith(("journal", ".draft"))]
        return logged(files)


_clones = count()


def push_to(log, *remotes):
    """Give the checkout's `origin` these push URLs."""
    for remote in remotes:
        git(log.site, "remote", "set-url", "--add", "--push", "origin", remote.path.as_uri())


@contextmanager
def at_push(number, stand_in):
    """Have `stand_in(push)` run in place of one of the next pushes, counted from 1."""
    run, pushes = Git.run, count(1)

    def intercepted(self, *arguments, **options):
        if arguments[0] != "push" or next(pushes) != number:
            return run(self, *arguments, **options)
        return stand_in(lambda: run(self, *arguments, **options))

    with mock.patch.object(Git, "run", intercepted):
        yield


HUNG_UP = subprocess.CompletedProcess([], 1, "", "the remote end hung up")


def receipts_in(records):
    """Each receipt with its position. A notice has none."""
    return {(position, one["receipt"]) for position, one in enumerate(records) if one}


def signed_in(*repositories):
    """Every checkpoint's tree and every receipt in these repositories, even in no commit."""
    heads, receipts = set(), set()
    for repository in repositories:
        command = ["git", "-C", repository, "cat-file", "--batch-all-objects", "--batch"]
        rest = memoryview(subprocess.run(command, check=True, capture_output=True).stdout)
        while rest:
            header = bytes(rest[:100]).partition(b"\n")[0]
            start, size = len(header) + 1, int(header.split()[2])
            data, rest = bytes(rest[start : start + size]), rest[start + size + 1 :]
            if b" blob " not in header:
                continue
            if "\n\n— ".encode() in data[:200]:
                heads.add(parse_checkpoint(data)[1:3])
            elif data.startswith(b"[") and b'"receipt"' in data:
                receipts |= receipts_in(json.loads(data))
    return heads, receipts


def sizes_signed(*repositories):
    """The sizes that were signed, once no size is seen to have two roots or two receipts."""
    heads, receipts = signed_in(*repositories)
    assert len(dict(heads)) == len(heads), "one size has two checkpoints"
    assert len(dict(receipts)) == len(receipts), "one entry has two receipts"
    return sorted({*dict(heads), *(position + 1 for position, _ in receipts)} - {0})
