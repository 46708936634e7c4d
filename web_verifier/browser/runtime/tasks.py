"""Runs inside Pyodide: a scan's tasks and their results, as bytes that can pass between workers.

Nothing is unpickled but what one of the page's own workers pickled. `_pickle` is built in, and
`pickle` would only add to the download.
"""

from _pickle import dumps, loads
from collections.abc import Callable
from typing import Any

from pyodide.ffi import to_js

from capsuleverify.ports import Fetch, Task, Verify


async def hand_over(host: Any, log: str, task: Task) -> Any:
    """The page finds a worker for it, which may be this one."""
    return loads((await host.share(to_js(dumps((log, task))))).to_bytes())


async def run(pickled: Any, fetch_from: Callable[[str], Fetch], verify: Verify) -> Any:
    """In that worker."""
    log, task = loads(pickled.to_bytes())
    return to_js(dumps(await task(fetch_from(log), verify)))
