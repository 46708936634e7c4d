"""Pure functions run on the other cores.

`multiprocessing` does not fit: a forked worker inherits the site's lock and outlives a killed
publisher, and a spawned one runs the caller's script again. These workers are fresh interpreters
that touch no storage and exit when their input closes.
"""

import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from io import BytesIO
from itertools import islice
from typing import Any, Self, TypeVar

from capsuleverify.problems import Problem

from ..errors import CapsulelogError

T = TypeVar("T")
_WORTH_STARTING = 4  # jobs
_UNDER_WAY = 1536 * 1024  # bytes of jobs for each core. Results can be a dozen times larger.


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """A named tuple travels as a plain one, and is made again without running any Python."""
        if isinstance(value, tuple):
            return tuple.__new__, (type(value), value[:])
        return NotImplemented


def pickled(value: object) -> bytes:
    """As `pickle.dumps`, but quicker for named tuples. Nothing from outside is ever unpickled."""
    buffer = BytesIO()
    _Pickler(buffer).dump(value)
    return buffer.getvalue()


def _cores() -> int:
    if sys.platform == "linux":  # A container may be given only some of the machine's.
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Workers:
    """Up to one process for each core, started when it is first needed."""

    def __init__(self) -> None:
        self._count = _cores()
        self._threads = ThreadPoolExecutor(self._count)
        self._processes: dict[int, subprocess.Popen[bytes]] = {}

    @property
    def count(self) -> int:
        """How many jobs can run at once."""
        return self._count

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End the processes, and drop any work that is still queued."""
        self._threads.shutdown(wait=False, cancel_futures=True)
        for process in list(self._processes.values()):
            process.kill()  # So that no thread is left waiting for an answer.
        self._threads.shutdown()
        for process in self._processes.values():
            _end(process)

    def submit(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        """Start one job in a worker."""
        return self._threads.submit(self._call, pickled((function, arguments)))

    def map(self, function: Callable[..., T], jobs: Iterable[tuple[Any, ...]]) -> Iterator[T]:
        """Results in order. Each core has only a few jobs under way. A few jobs alone run here."""
        jobs = iter(jobs)
        first = deque(islice(jobs, _WORTH_STARTING))
        if len(first) < _WORTH_STARTING:
            yield from (function(*job) for job in first)
            return
        running: deque[tuple[Future[T], int]] = deque()
        most, room = 4 * self._count, _UNDER_WAY * self._count
        while job := first.popleft() if first else next(jobs, None):
            data = pickled((function, job))
            running.append((self._threads.submit(self._call, data), len(data)))
            while len(running) > most or sum(size for _, size in running) > room:
                yield running.popleft()[0].result()
        while running:
            yield running.popleft()[0].result()

    def _call(self, job: bytes) -> Any:
        if (thread := threading.get_ident()) not in self._processes:
            command = [sys.executable, "-P", "-c", f"import {__name__} as w; w.serve()"]
            # In a session of its own, Ctrl-C does not reach a worker that is still starting.
            self._processes[thread] = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
            )
        process = self._processes[thread]
        assert process.stdin
        assert process.stdout
        try:
            pickle.dump(job, process.stdin)
            process.stdin.flush()
            result = pickle.loads(pickle.load(process.stdout))
        # After a MemoryError, half a message is in the pipe. A broken pipe is EINVAL on Windows.
        except (EOFError, OSError, MemoryError, pickle.UnpicklingError):
            _end(self._processes.pop(thread))  # The next job gets a new one.
            raise CapsulelogError("a worker process died; is the machine out of memory?") from None
        if isinstance(result, CapsulelogError | Problem):
            raise result
        return result


def _end(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    with suppress(OSError), process:
        pass


def serve() -> None:
    """A worker's life: answer the jobs on standard input until it closes."""
    gc.set_threshold(100_000)  # Jobs make many small objects, and almost no cycles.
    for stop in (signal.SIGINT, signal.SIGTERM):  # The parent may want to finish its batch first.
        signal.signal(stop, signal.SIG_IGN)
    with suppress(EOFError, MemoryError, pickle.UnpicklingError):
        while True:
            function, arguments = pickle.loads(pickle.load(sys.stdin.buffer))
            try:
                result = function(*arguments)
            except (CapsulelogError, Problem) as error:
                result = error
            _answer(result)


def _answer(result: object) -> None:
    try:
        # Wrapped as one string, a message costs the parent's thread one read, not thousands.
        pickle.dump(pickled(result), sys.stdout.buffer)
        sys.stdout.buffer.flush()
    except OSError:
        os._exit(0)  # The parent is gone. An ordinary exit would flush again, and complain.
