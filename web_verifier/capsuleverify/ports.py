"""What the core asks of its caller: to fetch a path, to verify signatures, and to run tasks."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from . import ed25519

T = TypeVar("T")

Algorithm = Literal["Ed25519", "ES256", "ES384", "ML-DSA-44", "ES512"]


class Signature(NamedTuple):
    """A question for the back end. ECDSA keys are SubjectPublicKeyInfo; other keys are raw."""

    key: bytes
    message: bytes
    value: bytes
    algorithm: Algorithm = "Ed25519"


Fetch = Callable[[str, int], Awaitable[bytes]]
"""`fetch(path, limit)` reads a path of the log, or a witness's absolute http(s) URL.

It raises `Missing` if there is no such file, and `Unproven` on any other failure, on a time-out,
and as soon as the body passes `limit` bytes.
"""

Verify = Callable[[Sequence[Signature]], Awaitable[Sequence[bool]]]
"""`verify(batch)` answers for each signature. The core calls it only through `holds`."""

Task = Callable[[Fetch, Verify], Awaitable[Any]]
"""Part of a scan, to be given the two ports of the process that runs it. It can be pickled."""


class Executor(NamedTuple, Generic[T]):
    """Runs the tasks of one log's scans. Whatever runs them is as trusted as the reader."""

    run: Callable[[T], Awaitable[Any]]
    """Gives the task's result. It raises no `Problem`, since a lost task says nothing of a log."""
    width: int
    """How many tasks to have under way."""
    span: int
    """The most bundles for one task."""
    records_limit: int
    """The largest records file that each of its workers has the memory for."""
    least: int = 0
    """A scan of fewer bundles is not worth handing over."""


Progress = Callable[[str, int, int | None], None]
"""`progress(task, done, total)`."""


def quiet(task: str, done: int, total: int | None) -> None:
    """A `Progress` that shows nothing."""


async def holds(verify: Verify, batch: Sequence[Signature]) -> list[bool]:
    """Which of these signatures are valid, with one answer on every back end."""
    asked = [
        position
        for position, signature in enumerate(batch)
        if signature.algorithm != "Ed25519" or ed25519.admissible(signature.key, signature.value)
    ]
    answers = [False] * len(batch)
    if asked:
        for position, answer in zip(asked, await verify([batch[p] for p in asked]), strict=True):
            answers[position] = answer is True
    return answers
