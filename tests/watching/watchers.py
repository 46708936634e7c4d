"""A watcher in a thread of the test, and the files that it follows."""

import gzip
import json
import os
import threading
import time
from contextlib import closing, contextmanager

from capsulelog.log.writer import Log, Options
from capsulelog.storage.locate import open_storage
from capsulelog.watching.watcher import Watcher


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def add_to(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(data)


def compress(path):
    path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()


def rotate(path, move=os.rename):
    """As logrotate does: each number goes up by one."""
    for old in sorted(path.parent.glob(f"{path.name}.[0-9]*"), key=_number, reverse=True):
        packed = ".gz" if old.suffix == ".gz" else ""
        old.rename(path.with_name(f"{path.name}.{_number(old) + 1}{packed}"))
    move(path, path.with_name(f"{path.name}.1"))
    path.write_bytes(b"")


def _number(path):
    return int(path.name.removesuffix(".gz").rpartition(".")[2])


def manifest(*names):
    listing = {"active_segment": names[-1], "segments": [{"name": name} for name in names]}
    return json.dumps(listing, indent=2).encode()


def until(condition, explain=lambda: ""):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, explain()
        time.sleep(0.02)


def size_of(site):
    return int(open_storage(site).read("checkpoint").split(b"\n")[1])


class Running:
    def __init__(self, log):
        self.log, self.batches, self.warnings, self.error = log, [], [], None

    @property
    def refused(self):
        return [one for batch in self.batches for one in batch.refused]

    def until(self, condition):
        until(lambda: self.error or condition(), lambda: (self.warnings, self.batches))
        assert not self.error, self.error

    def reaches(self, size):
        self.until(lambda: size_of(self.log.site) >= size)
        assert size_of(self.log.site) == size

    def warns(self, text):
        self.until(lambda: any(text in warning for warning in self.warnings))


@contextmanager
def watching(log, *inputs, policy=None, interval=0.02, **options):
    running, stop = Running(log), threading.Event()
    publisher = Log(Options(log.site, key=log.key, **options))
    callbacks = running.batches.append, running.warnings.append
    watcher = Watcher(publisher, list(map(str, inputs)), *callbacks, interval, policy)

    def run():
        try:
            with closing(publisher):
                watcher.run(stop.is_set)
        except Exception as error:
            running.error = error

    (thread := threading.Thread(target=run)).start()
    try:
        yield running
    finally:
        stop.set()
        thread.join()
