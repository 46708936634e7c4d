"""Runs inside Pyodide: gives the core its ports, from the worker's JavaScript functions."""

import asyncio
import gc
import json
from collections.abc import Sequence
from functools import cache, partial
from struct import pack
from typing import TYPE_CHECKING, Any, get_args

from pyodide.ffi import JsBuffer
from quick_loop import run_steps_together

from capsuleverify.gather.site import Site
from capsuleverify.log.records import USUAL_RECORDS_BYTES
from capsuleverify.ports import Algorithm, Executor, Fetch, Signature, Task, Verify
from capsuleverify.present.page import answer
from capsuleverify.problems import Missing, TooLarge, Unproven
from capsuleverify.strictjson import JsonObject
from capsuleverify.text import visible

if TYPE_CHECKING:
    from capsuleverify.present.explore import Explorer

_ALGORITHMS = get_args(Algorithm)
_SPAN = 2  # bundles in a task. Longer ones would save little, and make progress jump.

run_steps_together(asyncio.get_event_loop())
gc.freeze()
gc.enable()


def verifier(host: Any) -> Verify:
    async def verify(batch: Sequence[Signature]) -> list[bool]:
        # One buffer crosses into JavaScript far quicker than thousands of objects.
        packed = b"".join(
            pack(">BIII", _ALGORITHMS.index(algorithm), len(key), len(message), len(value))
            + key
            + message
            + value
            for key, message, value, algorithm in batch
        )
        return [byte == 1 for byte in (await host.verify(packed)).to_bytes()]

    return verify


def _fetcher(host: Any, log: str) -> Fetch:
    download = host.download

    async def fetch(path: str, limit: int) -> bytes:
        url = path if path.startswith(("http://", "https://")) else log + path
        reply = await download(url, limit)
        if isinstance(reply, JsBuffer):
            return bytes(reply.to_bytes())
        trouble = f"{visible(url)} {reply.trouble}"
        if reply.missing:
            raise Missing(trouble)
        raise TooLarge(trouble) if reply.tooLarge else Unproven(trouble, "no_answer")

    return fetch


def _executor(host: Any, log: str, sharing: Any) -> Executor[Task]:
    async def run(task: Task) -> Any:
        import tasks  # Only now, so that a permalink does not wait for it.

        return await tasks.hand_over(host, log, task)

    return Executor(run, sharing.width, _SPAN, USUAL_RECORDS_BYTES, sharing.least)


async def run_task(pickled: Any, host: Any) -> Any:
    import tasks

    return await tasks.run(pickled, partial(_fetcher, host), verifier(host))


async def ask(request: str, host: Any, sharing: Any) -> str:
    asked = json.loads(request)
    # A walk up a chain may end at any bundle, so what others read ahead of it would be wasted.
    shared = sharing and not asked.get("full_chain")

    def site_at(log: str) -> Site:
        return Site(_fetcher(host, log), executor=_executor(host, log, sharing) if shared else None)

    ports = site_at, verifier(host), host.progress
    if "explore" not in asked and "follow_up" not in asked:
        return json.dumps(await answer(asked, *ports))

    def send(so_far: JsonObject) -> None:
        host.partial(json.dumps(so_far))

    return json.dumps(await _explorer().answer(asked, ports, send, host.interrupted))


@cache
def _explorer() -> "Explorer":
    """One for the worker's life, made when Explore is first used."""
    from capsuleverify.present.explore import Explorer

    return Explorer()
