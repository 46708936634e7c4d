"""Random histories of a ledger and its watcher, compared with what was written.

The watcher is stepped by hand under a clock of the test's own, and hears of no event, so a seed
always gives the same history. A kill drops its notes at the last moment before they are committed.
"""

import random
import shutil
from types import SimpleNamespace

import pytest

import capsulelog
from capsulelog.log.writer import Log, Options
from capsulelog.watching import follower, notes, sources, watcher
from log.history import ids, logged
from support import snapshot
from support.logs import PRODUCER, STRANGER, capsule
from watching.watchers import add_to, compress, lines, rotate


class Killed(BaseException):
    pass


class World:
    def __init__(self, log, seed, named):
        self.log, self.random, self.now = log, random.Random(seed), 0.0
        self.file = log.home / "drop/ledger.jsonl"
        add_to(self.file, b"")
        self.input = self.file if named == "file" else self.file.parent
        if named == "link":
            self.input = log.home / "current.jsonl"
            self.input.symlink_to(self.file)
        self.written, self.said = {}, []
        self.strangers, self.forbidden, self.doomed = False, False, False
        capsulelog.add_producer(log.site, PRODUCER.public.hex(), key=log.key)

    # What the agent, logrotate and the operator do

    def new(self, **more):
        one = capsule(f"{len(self.written):04}", **more)
        self.written[one["capsule_id"]] = one
        return one

    def write(self):
        parent = self.random.choice([None, *self.written.values()][-3:])
        more = self.random.choice([{}, {}, {"by": STRANGER}, {"note": "x"}])
        add_to(self.file, lines(self.new(parent=parent, **more), self.new(), self.new()))

    def rename(self):
        self.write()
        rotate(self.file)

    def copy_and_truncate(self):
        size = self.file.stat().st_size
        rotate(self.file, shutil.copy)
        add_to(self.file, bytes(size * self.random.randrange(2)))  # Its writer may not append.
        self.write()

    def compress(self):
        self.rename()
        compress(self.file.with_name("ledger.jsonl.1"))

    def truncate(self):
        yield from self.settle()  # What is destroyed unseen, nobody can log.
        self.file.write_bytes(b"")
        self.write()

    def replace_a_line(self):
        add_to(self.file, lines(self.new(), old := self.new(), self.new()))
        yield from self.settle()
        self.file.write_bytes(self.file.read_bytes().replace(lines(old), lines(self.new())))

    def write_in_halves(self):
        line = lines(self.new())
        add_to(self.file, line[:99])
        yield
        assert not self.status()
        add_to(self.file, line[99:])

    def change_the_rules(self):
        if not self.strangers and self.random.randrange(2):
            capsulelog.add_producer(self.log.site, STRANGER.public.hex(), key=self.log.key)
            self.strangers = True
        else:
            capsulelog.forbid_fields(self.log.site, "note", lift=self.forbidden, key=self.log.key)
            self.forbidden = not self.forbidden

    def kill(self):
        self.write()
        self.doomed = True

    # What must hold

    def in_log(self):
        found = [one for one in logged(snapshot(self.log.site)) if one in self.written]
        assert len(found) == len(set(found))
        return set(found)

    def due(self):
        """The capsules that the log's rules let in now, and that it lacks."""
        have, due = self.in_log(), set()
        for name, one in self.written.items():
            parent = one.get("chain", {}).get("parent_capsule_id")
            signer = self.strangers or one["key_id"] == PRODUCER.public.hex()
            allowed = signer and not (self.forbidden and "note" in one)
            if name not in have and allowed and (not parent or parent in have | due):
                due.add(name)
        return due

    def status(self):
        return capsulelog.status(self.log.site, ledger=self.input, offline=True)

    def on_disk(self):
        found = capsulelog.check(self.file.parent).details["capsules"]
        return {one["capsule_id"] for one in found}

    def settle(self):
        for _ in range(4):
            self.now += 11
            yield
        assert not self.due()
        named = {one.capsule_id for batch in self.said for one in batch.refused}
        for name in self.written.keys() - self.in_log():
            assert name in named or "chain" in self.written[name]  # A child waits for its parent.

    def history(self):
        yield
        steps = [
            self.write, self.rename, self.rename, self.copy_and_truncate, self.compress,
            self.truncate, self.replace_a_line, self.write_in_halves, self.change_the_rules,
            self.change_the_rules, self.kill,
        ]  # fmt: skip
        for step in self.random.sample(steps, len(steps)):
            yield from step() or ()
            if (due := self.due()) and due & self.on_disk():
                assert self.status().verdict == "incomplete", step
            if self.random.randrange(3) == 0:
                self.now += self.random.choice([0.1, 2, 6])
                yield
        yield from self.settle()
        while self.forbidden or not self.strangers:
            self.change_the_rules()
        yield from self.settle()


@pytest.mark.parametrize("named", ["file", "folder", "link"])
@pytest.mark.parametrize("seed", range(2))
def test_each_capsule_is_logged_or_named(log, monkeypatch, named, seed):
    world = World(log, f"{named} {seed}", named)
    history, commit = world.history(), notes.Notes.commit
    clock = SimpleNamespace(monotonic=lambda: world.now, time=lambda: world.now)

    def commit_or_die(self, state=None):
        if world.doomed:
            world.doomed = False
            raise Killed
        commit(self, state)

    for module in (watcher, follower):
        monkeypatch.setattr(module, "time", clock)
    monkeypatch.setattr(watcher, "_TICK", 0)
    monkeypatch.setattr(watcher.gc, "collect", lambda: 0)
    monkeypatch.setattr(sources._Events, "take", lambda _: [])
    monkeypatch.setattr(notes.Notes, "commit", commit_or_die)
    while True:
        writer, inputs = Log(Options(log.site, key=log.key)), [str(world.input)]
        running = watcher.Watcher(writer, inputs, world.said.append, print, interval=0)
        try:
            running.run(lambda: next(history, "the end") is not None)
            break
        except Killed:
            continue
    assert world.in_log() == set(ids(*world.written.values()))
    assert world.status()
