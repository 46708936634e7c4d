"""Runs inside Pyodide: gives the core its ports, from the worker's JavaScript functions."""

import asyncio
import gc
import json
from collections.abc import Sequence
from functools import cache
from struct import pack
from typing import TYPE_CHECKING, Any, get_args

from pyodide.ffi import JsBuffer
from quick_loop import run_steps_together

from capsuleverify.ports import Algorithm, Fetch, Signature, Verify
from capsuleverify.present.page import answer
from capsuleverify.problems import Missing, TooLarge, Unproven
from capsuleverify.strictjson import JsonObject
from capsuleverify.text import visible

if TYPE_CHECKING:
    from capsuleverify.present.explore import Explorer

_ALGORITHMS = get_args(Algorithm)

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


async def ask(request: str, host: Any) -> str:
    download = host.download

    def fetch_from(log: str) -> Fetch:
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

    asked, ports = json.loads(request), (fetch_from, verifier(host), host.progress)
    if "explore" not in asked and "follow_up" not in asked:
        return json.dumps(await answer(asked, *ports))

    def send(partial: JsonObject) -> None:
        host.partial(json.dumps(partial))

    return json.dumps(await _explorer().answer(asked, ports, send, host.interrupted))


@cache
def _explorer() -> "Explorer":
    """One for the worker's life, made when Explore is first used."""
    from capsuleverify.present.explore import Explorer

    return Explorer()
