"""`--cluster`: a scan's tasks on Dask, which schedules them and runs again those that are lost."""

import logging
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

import capsuleverify
from capsuleverify.log.records import MAX_RECORDS_BYTES
from capsuleverify.ports import Executor, Task
from capsuleverify.text import visible

from .. import __version__
from ..errors import CapsulelogError
from ..system.loop import wait
from ..system.workers import pickled
from .pool import Source, run_task

if TYPE_CHECKING:
    from distributed import Client

PATIENCE = 30
"""Seconds for which the scheduler may be absent, and then for which it may have no worker."""
_SPAN = 8  # bundles, so that scheduling a task costs little beside running it
_FEWEST_UNDER_WAY, _MOST_UNDER_WAY = 32, 128  # tasks, each of whose results takes about 2 MB
_INSTALL = "install the same release of capsulelog[cluster] on the scheduler and on every worker"


def _release() -> str:
    """The version, with a digest of the source: two commits may share a version, and not a rule."""
    digest = sha256()
    for package in (Path(capsuleverify.__file__).parent, Path(__file__).parents[1]):
        for name in sorted(file.relative_to(package).as_posix() for file in package.rglob("*.py")):
            digest.update(f"{name}\0{(package / name).read_text('utf-8')}\0".encode())
    return f"{__version__} ({digest.hexdigest()[:16]})"


RELEASE = _release()


def _require_release(release: str) -> None:
    """In a worker."""
    if release != RELEASE:
        raise CapsulelogError(f"it runs capsulelog {RELEASE}, and this is {release}; {_INSTALL}")


def _work(release: str, job: bytes) -> bytes:
    """In a worker, which may have joined at any time. Bytes save Dask from looking inside."""
    _require_release(release)
    source, task = pickle.loads(job)
    return pickled(run_task(source.open, task))


@contextmanager
def on_cluster(address: str, source: Source) -> Iterator[Executor[Task]]:
    """An executor for the calling thread, whose workers fetch from `source` themselves."""
    if not address:  # Given none, Dask would start a cluster of its own.
        raise CapsulelogError("--cluster needs the address of a Dask scheduler")
    with _blaming(f"the cluster at {visible(address)}"):
        client = wait(_connect(address))
    try:
        threads = wait(_admit_workers(client, address))

        async def run(task: Task) -> Any:
            with _blaming(f"the cluster at {visible(address)}"):
                job = pickled((source, task))
                return pickle.loads(await client.submit(_work, RELEASE, job, pure=False))

        width = min(max(2 * threads, _FEWEST_UNDER_WAY), _MOST_UNDER_WAY)
        yield Executor(run, width, _SPAN, MAX_RECORDS_BYTES)
    finally:
        wait(_close(client))


async def _connect(address: str) -> "Client":
    try:
        from distributed import Client
    except ImportError:
        raise CapsulelogError("it needs the extra `cluster`: install capsulelog[cluster]") from None
    # It would print a traceback for what we raise as an error. Its import has just set this level.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    client = Client(address, timeout=PATIENCE, asynchronous=True, set_as_default=False)
    try:
        await client
    except Exception:
        await client.close()
        raise
    return client


async def _admit_workers(client: "Client", address: str) -> int:
    """Refuse a cluster that has a worker of another release. Returns how many threads it has."""
    with _blaming(f"the cluster at {visible(address)}"):
        try:
            await client.wait_for_workers(1, PATIENCE)
        except TimeoutError:
            raise CapsulelogError(f"it still has no worker after {PATIENCE} seconds") from None
        answers = await client.run(_require_release, RELEASE, on_error="return")
        threads: dict[str, int] = await client.nthreads()
    for worker, answer in answers.items():
        # One that cannot be reached is lost, which costs only time.
        if isinstance(answer, Exception) and not isinstance(answer, OSError):
            with _blaming(f"the worker {visible(worker)}"):
                raise answer
    return sum(threads.values())


async def _close(client: "Client") -> None:
    await client.close()


@contextmanager
def _blaming(who: str) -> Iterator[None]:
    """Whatever goes wrong on a cluster is an error, and never a verdict on the log."""
    try:
        yield
    except (ImportError, AttributeError) as error:  # It could not find the function to run.
        raise CapsulelogError(f"{who} has another release, or none: {error}; {_INSTALL}") from None
    except Exception as error:
        why = " ".join(str(error).split()) or repr(error)
        raise CapsulelogError(f"{who}: {visible(why, 500)}") from None
