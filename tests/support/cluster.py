"""A Dask scheduler and its workers, each a process of its own on loopback."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager

_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class Cluster:
    def __init__(self, folder):
        self._folder, self._file = folder, folder / "scheduler.json"
        self.workers = []
        self.scheduler = self._start("scheduler", "--port", "0")

    def _start(self, role, *options, **environment):
        command = [sys.executable, "-P", "-m", "dask", role, *_LOOPBACK, *options]
        with (self._folder / f"{role}.log").open("ab") as log:
            return subprocess.Popen(
                [*command, "--scheduler-file", self._file],
                env=os.environ | {"DASK_TEMPORARY_DIRECTORY": str(self._folder), **environment},
                cwd=self._folder,
                stdout=log,
                stderr=log,
            )

    def add_worker(self, first_on_path=None):
        search = filter(None, [first_on_path, os.environ.get("PYTHONPATH")])
        options = "--no-nanny", "--nthreads", "1"
        path = os.pathsep.join(map(str, search))
        self.workers.append(self._start("worker", *options, PYTHONPATH=path))

    def kill_a_worker(self):
        worker = self.workers.pop()
        worker.kill()
        worker.wait()

    def wait(self):
        """Until the scheduler listens, and every worker has joined."""
        deadline, log = time.monotonic() + 120, self._folder / "scheduler.log"
        while not (
            self._file.exists()
            and self._file.read_text().endswith("}")
            and log.read_text().count("Starting worker compute stream") >= len(self.workers)
        ):
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        self.address = json.loads(self._file.read_text())["address"]


@contextmanager
def running_cluster(folder, workers):
    cluster = Cluster(folder)
    try:
        for _ in range(workers):
            cluster.add_worker()
        cluster.wait()
        yield cluster
    finally:
        for process in [*cluster.workers, cluster.scheduler]:
            process.kill()
            process.wait()
