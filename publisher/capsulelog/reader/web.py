"""The core's fetch port over HTTP, with a size cap, a time-out and retries."""

import asyncio
import random
from collections.abc import Awaitable, Container, Mapping
from contextlib import aclosing
from typing import NamedTuple

import httpx

from capsuleverify.problems import Missing, TooLarge, Unproven
from capsuleverify.text import visible

from ..errors import CapsulelogError

TIMEOUT = 20.0
# A download earns more time as it arrives, so a big file can finish and a trickle cannot last.
_BYTES_PER_EXTRA_SECOND = 100_000
_MAX_WAIT = 30
_MAX_REDIRECTS = 10


class Reply(NamedTuple):
    """A status, with the body if the status is one that has a use for it."""

    status: int
    body: bytes
    retry_after: str = ""
    location: str = ""
    age: str = ""
    cache_control: str = ""


class Dropped(Unproven):
    """The connection broke, so another try may work."""


class Web:
    """One pool of connections, for use on one event loop."""

    def __init__(self, retries: int = 2) -> None:
        self._retries = retries
        headers = {"Cache-Control": "no-cache", "Accept-Encoding": "gzip"}
        try:
            self._client = httpx.AsyncClient(timeout=None, headers=headers)
        except (ImportError, ValueError, OSError, httpx.InvalidURL) as error:
            raise CapsulelogError(
                f"the environment's proxy or certificate settings cannot be used: {error}"
            ) from None

    async def close(self) -> None:
        """Hang up."""
        await self._client.aclose()

    async def get(self, url: str, limit: int) -> bytes:
        """The fetch port, for an absolute URL."""
        reply = await self.request("GET", url, limit)
        if reply.status != 200:
            kind = Missing if reply.status in (403, 404, 410) else Unproven
            raise kind(f"{visible(url)} is not available: the host answered {reply.status}")
        return reply.body

    async def request(self, method: str, url: str, limit: int, body: bytes | None = None) -> Reply:
        """Follow redirects, and try again while the host is busy or the connection breaks."""
        for attempt in range(self._retries + 1):
            last, pause = attempt == self._retries, 0.25 * 2**attempt * random.uniform(1, 1.5)
            try:
                reply = await _read(self._follow(method, url, body), url, limit, (200, 409))
                if last or (reply.status < 500 and reply.status != 429) or reply.status == 501:
                    return reply
                if reply.retry_after.isdecimal():
                    pause = max(pause, min(int(reply.retry_after[:6]), _MAX_WAIT))
            except Dropped:
                if last:
                    raise
            await asyncio.sleep(pause)
        raise AssertionError

    async def exchange(
        self, method: str, url: str, limit: int, body: bytes | None, headers: Mapping[str, str]
    ) -> Reply:
        """One answer, with its body, for a protocol that gives each status its own meaning."""
        request = self._client.build_request(method, url, content=body, headers=headers)
        return await _read(self._client.send(request, stream=True), url, limit, range(1000))

    async def _follow(self, method: str, url: str, content: bytes | None) -> httpx.Response:
        """Follows redirects here, because httpx would read each one's body with no limit."""
        request = self._client.build_request(method, url, content=content)
        for _ in range(_MAX_REDIRECTS):
            response = await self._client.send(request, stream=True)
            if response.next_request is None:
                return response
            await response.aclose()
            request = response.next_request
        raise Unproven(f"{visible(url)} redirects without end")


async def _read(
    opening: Awaitable[httpx.Response], url: str, limit: int, with_body: Container[int]
) -> Reply:
    """The body is read only for the statuses `with_body`."""
    start, body = asyncio.get_running_loop().time(), bytearray()
    try:
        async with asyncio.timeout(TIMEOUT) as deadline, aclosing(await opening) as response:
            status, headers = response.status_code, response.headers
            if status in with_body:
                # Compression within compression could swell past any limit in a single chunk.
                if headers.get("Content-Encoding", "gzip").lower() not in ("gzip", "identity"):
                    raise Unproven(f"{visible(url)} came in an encoding that was not asked for")
                async for chunk in response.aiter_bytes():
                    body += chunk
                    if len(body) > limit:
                        raise TooLarge(f"{visible(url)} is larger than such a file can be")
                    deadline.reschedule(start + TIMEOUT + len(body) / _BYTES_PER_EXTRA_SECOND)
    except TimeoutError:
        raise Unproven(f"{visible(url)} took too long to arrive") from None
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, OverflowError, ExceptionGroup) as error:
        kind = (
            Dropped if isinstance(error, httpx.ReadError | httpx.RemoteProtocolError) else Unproven
        )
        cause = visible(str(error) or type(error).__name__, 200)
        raise kind(f"{visible(url)} could not be fetched: {cause}") from None
    kept = ("Retry-After", "Location", "Age", "Cache-Control")
    return Reply(status, bytes(body), *(headers.get(name, "") for name in kept))
