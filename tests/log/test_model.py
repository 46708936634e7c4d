"""A seeded run of mishaps around one log. Whatever was signed, anywhere, must be one history.

MODEL_SEEDS=100 runs more of them.
"""

import os
import random
import shutil
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from copy import copy
from itertools import count
from unittest import mock

import pytest

import capsulelog
from capsulelog.errors import CapsulelogError
from capsulelog.storage.directory import Directory
from capsulelog.storage.git import Git
from capsulelog.system.loop import wait
from capsuleverify.tlog.checkpoint import parse_checkpoint
from capsuleverify.tlog.tree import Tree
from log.history import index_files, logged, proved_by, records
from log.repositories import HUNG_UP, at_push, git, push_to, receipts_in, signed_in
from log.stores import forget_marks
from support import snapshot
from support.logs import PRODUCER, another_machine, capsule


class Killed(BaseException):
    pass


class World:
    """A laptop that pushes to two URLs, runners that know only the first, and a live site."""

    def __init__(self, remote, laptop, seed):
        self.random, self.remote, self.replica = random.Random(seed), remote, remote.replica()
        self.laptop, self.live, self.names = laptop, remote.home / "live", count()
        self.repositories = [remote.path, self.replica.path, laptop.site.parent]
        self.backups, self.in_flight, self.promised, self.outcomes = [], [], [], Counter()
        self.key, self.next_key, self.notices = laptop.key, None, []
        push_to(laptop, remote, self.replica)
        self.back_up()
        self.deploy()

    def clone(self, *options):
        log = self.remote.log(f"clone-{next(self.names)}", *options)
        self.repositories.append(log.site.parent)
        return log

    def sign(self, log, *, surely=False, **options):
        """Run a command that signs. What it reports as logged must stay so."""
        log.key, one = self.key, None
        try:
            if self.key is None:
                self.recover(log, **options)
            elif self.next_key and (surely or self.random.random() < 0.7):
                self.rotate(log, **options)  # After a doubt, the manual says to run it again.
            elif self.notices and not surely and self.random.random() < 0.6:
                self.random.choice(self.notices)(log, **options)
            else:
                log.add(one := capsule(), push=True, **options)
        except (CapsulelogError, Killed) as error:
            print("   ", outcome := type(error).__name__, str(error)[:200])
        else:
            outcome = "logged"
            self.promised += [one["capsule_id"]] if one else []
        self.outcomes[outcome] += 1
        return outcome == "logged"

    def with_notices(self, first):
        self.first = first
        self.notices = [self.rotate, self.recover, self.register, self.withhold]

    def rotate(self, log, recovery_key=None, **options):
        self.next_key = self.next_key or log.home / f"{next(self.names)}.key"
        consent = {"recovery_key": recovery_key} if recovery_key else {"key": self.key}
        capsulelog.rotate(log.site, self.next_key, push=True, **consent, **options)
        self.key, self.next_key = self.next_key, None

    def recover(self, log, **options):
        self.rotate(log, log.home / "recovery.key", **options)

    def register(self, log, **options):
        name, producer = str(next(self.names)), PRODUCER.public.hex()
        capsulelog.add_producer(log.site, producer, name=name, key=log.key, push=True, **options)

    def withhold(self, log, **options):
        capsulelog.withhold(log.site, self.first, reason="Why", key=log.key, push=True, **options)

    def on_a_runner(self, **options):
        with another_machine():
            return self.sign(self.clone("--depth=1"), **options)

    def publish(self, **options):
        if self.random.random() < 0.5:
            self.on_a_runner(**options)
        else:
            self.sign(self.laptop, **options)

    # What can go wrong with a push.

    def refused(self, push):
        for remote in (self.remote, self.replica):
            remote.hook("pre-receive", "exit 1")
        result = push()
        for remote in (self.remote, self.replica):
            remote.hook("pre-receive", "true")
        return result

    def unanswered(self, push):
        return push() and HUNG_UP

    def delayed(self, push):
        self.in_flight.append(push)
        return HUNG_UP

    def killed_after(self, push):
        push()
        raise Killed

    def overtaken(self, push):
        self.on_a_runner()
        return push()

    def not_followed(self, push):
        (self.laptop.site.parent / ".git/index.lock").touch()
        return push()

    @contextmanager
    def killed_at(self, number):
        run, calls = Git.run, count()

        def intercepted(*arguments, **options):
            if next(calls) == number:
                raise Killed
            return run(*arguments, **options)

        with mock.patch.object(Git, "run", intercepted):
            yield

    # The steps.

    def publish_with_a_mishap(self):
        mishaps = [self.refused, self.unanswered, self.delayed, self.killed_after, self.overtaken]
        mishap, number = self.random.choice([*mishaps, self.not_followed]), self.random.random()
        print("   ", mishap.__name__)
        with at_push(1 + int(number**1.5 * 4), mishap):
            self.publish()
        (self.laptop.site.parent / ".git/index.lock").unlink(missing_ok=True)

    def publish_and_die(self):
        with self.killed_at(self.random.randrange(30, 90)):
            self.publish()

    def die_with_the_key(self):
        """A runner dies at some push, and nobody has the log key any more."""
        self.land_late()
        assert self.on_a_runner(surely=True)
        for _ in range(self.random.randint(1, 2)):  # The recovery may die too, with its new key.
            mishap = self.random.choice([self.killed_after, self.delayed])
            with at_push(self.random.randint(1, 2), mishap):
                self.on_a_runner()
            self.key, self.next_key = None, self.remote.home / f"{next(self.names)}.key"
        assert self.on_a_runner(surely=True)

    def land_late(self):
        while self.in_flight:
            self.in_flight.pop()()

    def rebuild(self):
        with suppress(CapsulelogError), mock.patch("capsulelog.log.journal.PATIENCE", 0):
            capsulelog.rebuild(self.clone().site, title=str(next(self.names)), push=True)

    def forget(self):
        forget_marks()

    def back_up(self):
        backup = copy(self.laptop)
        backup.site = self.remote.home / f"backup-{next(self.names)}" / "site"
        self.repositories.append(shutil.copytree(self.laptop.site.parent, backup.site.parent))
        self.backups.append(backup)

    def restore(self):
        """The laptop's disk is lost, and an old backup of it takes its place."""
        self.back_up()
        self.laptop = self.backups.pop(0)
        forget_marks()
        self.sign(self.laptop)

    def deploy(self):
        shutil.rmtree(self.live, ignore_errors=True)
        shutil.copytree(self.clone("--depth=1").site, self.live)

    def revert(self):
        """The last few commits of the log are undone, and later put back."""
        clone = self.clone().site
        changes = git(clone, "rev-list", "--first-parent", "HEAD", "--", ".").split()
        self.set_site(clone, changes[min(self.random.randint(1, 4), len(changes) - 1)])
        self.publish()
        if self.size(self.remote.tip()) <= self.size(changes[0]):
            self.set_site(self.clone().site, changes[0])

    def force_back(self):
        """Only what is live, or on some disk, can show this. So here the log is live first."""
        self.land_late()
        assert self.on_a_runner(surely=True)
        self.deploy()
        tip = self.remote.tip()
        back = git(self.remote.path, "rev-list", "--first-parent", "main").split()
        git(self.remote.path, "update-ref", "refs/heads/main", self.random.choice(back[1:5]))
        with ExitStack() as outage:
            if self.random.random() < 0.3:
                outage.callback(self.live.rename(self.live.with_name("down")).rename, self.live)
            self.publish(against=self.live)
        if self.size(self.remote.tip()) <= self.size(tip):
            git(self.remote.path, "update-ref", "refs/heads/main", tip)
        git(self.remote.path, "push", "--force", self.replica.path, "main")
        git(self.laptop.site, "fetch")
        git(self.laptop.site, "reset", "--hard", "origin/main")

    def set_site(self, site, commit):
        git(site, "restore", "--source", commit, "--staged", "--worktree", ".")
        git(site, "commit", "--allow-empty", "--message", "Put the site back")
        git(site, "push")

    def size(self, commit):
        return int(git(self.remote.path, "show", f"{commit}:site/checkpoint").split("\n")[1])

    def run(self, rounds):
        steps = [self.publish_with_a_mishap] * 6 + [self.publish_and_die, self.revert] * 2
        steps += [self.land_late, self.rebuild, self.forget, self.back_up, self.restore]
        steps += [self.force_back, *[self.die_with_the_key] * bool(self.notices)]
        for _ in range(rounds):
            for step in self.random.sample(steps, len(steps)):
                print(step.__name__)
                step()

    def confirm(self):
        """The log can go on, and holds everything that was ever signed or reported as logged."""
        assert self.on_a_runner(surely=True, against=self.live)
        final = self.clone()
        assert final.audit(accept_withheld=bool(self.notices))
        files = snapshot(final.site)
        capsulelog.rebuild(final.site)
        assert index_files(snapshot(final.site)) == index_files(files)
        last, held = parse_checkpoint(files["checkpoint"]), records(files)
        tree = Tree(Directory(final.site).fetch, last.size, last.root)
        heads, receipts = signed_in(*self.repositories)
        assert len(heads) > len(self.promised)
        for size, root in heads:
            assert size <= last.size
            assert not size or wait(tree.root_at(size)) == root, f"size {size} has two roots"
        if self.notices:  # A recovery signs again what a lost key signed and never delivered.
            assert receipts >= receipts_in(held)
            assert {(at, proved_by(one)) for at, one in receipts} == {
                (at, proved_by(one)) for at, one in receipts_in(held)
            }
        else:
            assert receipts == receipts_in(held)
        assert set(self.promised) <= {
            r["capsule"]["capsule_id"] for r in held if r and r["capsule"]
        }
        for promised in self.promised[-3:]:
            assert final.verify(promised).details["trail"]["complete"]


@pytest.mark.parametrize("seed", range(int(os.environ.get("MODEL_SEEDS", "2"))))
def test_one_history(remote, first, seed):
    world = World(remote, first, seed)
    world.run(rounds=1)
    world.confirm()
    assert world.outcomes["logged"] < world.outcomes.total()


@pytest.mark.parametrize("seed", range(int(os.environ.get("MODEL_SEEDS", "1"))))
def test_one_history_across_notices_and_keys(remote, first, seed):
    [oldest] = logged(snapshot(first.site))
    capsulelog.recovery_key(first.site, first.home / "recovery.key", key=first.key, push=True)
    world = World(remote, first, seed)
    world.with_notices(oldest)
    world.run(rounds=1)
    world.confirm()
    assert world.key != first.home / "log.key"


def test_the_model_notices_a_fork(remote, first, monkeypatch):
    monkeypatch.setattr("capsulelog.log.guard.Guard.require", lambda *_: None)
    world = World(remote, first, 0)
    world.on_a_runner()
    remote.revert("HEAD", "HEAD~")
    world.on_a_runner()
    with pytest.raises(AssertionError, match="two roots"):
        world.confirm()
