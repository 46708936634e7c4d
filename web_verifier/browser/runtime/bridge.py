"""Runs inside Pyodide: gives the core its ports, from the worker's JavaScript functions."""

import json
import os
import sys
from collections.abc import Sequence
from functools import cache
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder
from struct import pack
from typing import TYPE_CHECKING, Any, get_args

EXTENSION = "/lib/_cbor2.so"
REST = "/lib/rest.zip"


class _CompiledModule:
    """cbor2's compiled half cannot be loaded from the zip, so the worker puts it in a file."""

    @staticmethod
    def find_spec(name: str, *_: object) -> ModuleSpec | None:
        if name != "cbor2._cbor2":
            return None
        return ModuleSpec(name, ExtensionFileLoader(name, EXTENSION), origin=EXTENSION)


class _Rest:
    """What a permalink does not need is in a second zip, which comes with any other question."""

    @staticmethod
    def find_spec(name: str, *_: object) -> ModuleSpec | None:
        folder = "/".join([REST, *name.split(".")[:-1]])
        return PathFinder.find_spec(name, [folder]) if os.path.exists(REST) else None


sys.meta_path += [_CompiledModule, _Rest]

from capsuleverify.ports import Algorithm, Fetch, Signature, Verify  # noqa: E402
from capsuleverify.present.page import answer  # noqa: E402
from capsuleverify.problems import Missing, TooLarge, Unproven  # noqa: E402
from capsuleverify.strictjson import JsonObject  # noqa: E402
from capsuleverify.text import visible  # noqa: E402

if TYPE_CHECKING:
    from capsuleverify.present.explore import Explorer

_ALGORITHMS = get_args(Algorithm)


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
    def fetch_from(log: str) -> Fetch:
        async def fetch(path: str, limit: int) -> bytes:
            url = path if path.startswith(("http://", "https://")) else log + path
            reply = await host.download(url, limit)
            if reply.trouble:
                kind = Missing if reply.missing else TooLarge if reply.tooLarge else Unproven
                raise kind(f"{visible(url)} {reply.trouble}")
            return bytes(reply.body.to_bytes())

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
