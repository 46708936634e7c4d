"""Getting a receipt for one signed statement, over SCRAPI (draft-ietf-scitt-scrapi).

The statement is posted to `/entries`. The answer is the receipt, or a place to ask until it is
ready. The draft's revisions spell "not yet" differently (302 and 303, or 202 with or without an
operation in the body), and deployed services follow each of them.
"""

import asyncio
import json
import random
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from capsuleverify import strictjson
from capsuleverify.problems import Malformed, Unproven
from capsuleverify.scitt import foreign
from capsuleverify.scitt.receipt import MAX_RECEIPT_BYTES
from capsuleverify.text import b64, quoted, unb64

from ...errors import CapsulelogError
from ...reader.web import Dropped, Reply, Web

FIRST_PAUSE, LONGEST_PAUSE = 0.25, 10.0
RETRIES = 5

_COSE = "application/cose"
_ACCEPT = f"{_COSE}, application/cbor, application/concise-problem-details+cbor, */*;q=0.1"
_TITLE, _DETAIL = -1, -2  # RFC 9290
# capsule-anchor takes the same statements and issues the same receipts, but in JSON.
_ANCHOR_PATH = "/transparency/register-statement"


class StatementRejected(Unproven):
    """The service will not take this statement, though it may take others."""


class Service:
    """One service. Neither a statement nor the token is ever sent to another origin."""

    def __init__(self, url: str, timeout: float, token: str = "") -> None:
        try:
            self._base = httpx.URL(url)
        except (httpx.InvalidURL, UnicodeError):
            self._base = httpx.URL()
        if self._base.scheme not in ("http", "https") or not self._base.host:
            raise CapsulelogError("--service takes an address that starts with https://")
        if not (token.isascii() and token.isprintable()):
            raise CapsulelogError("the service's token has characters that a header cannot hold")
        self._timeout, self._web = timeout, Web()
        self._headers = {"Accept": _ACCEPT} | (
            {"Authorization": f"Bearer {token}"} if token else {}
        )

    async def close(self) -> None:
        """Close the connections."""
        await self._web.close()

    async def register(self, statement: bytes) -> bytes:
        """The receipt, still to be verified. Raises `Unproven` if none comes in time."""
        try:
            async with asyncio.timeout(self._timeout):
                return await self._register(statement)
        except TimeoutError:
            raise Unproven(
                f"the service gave no receipt within {self._timeout:g} seconds; run this again, "
                "perhaps with a longer --timeout"
            ) from None

    async def _register(self, statement: bytes) -> bytes:
        url, pause = self._at("/entries"), 0.0
        body: bytes | None = statement
        reply = await self._ask(url, body)
        if reply.status in (404, 405) and (receipt := await self._as_anchor(statement)):
            return receipt
        while not (reply.status < 300 and foreign.looks_signed(reply.body)):
            if reply.status >= 400:
                raise _refusal(reply)
            # Only these two redirects ask for the same request again.
            body = body if reply.status in (307, 308) else None
            url = self._next(url, reply)
            await asyncio.sleep(max(pause, _retry_after(reply)))
            reply, pause = await self._ask(url, body), _longer(pause)
        return reply.body

    def _at(self, path: str) -> httpx.URL:
        """The address's query is kept, because some services take their version from it."""
        root = self._base.path.rstrip("/").removesuffix("/entries").removesuffix(_ANCHOR_PATH)
        return self._base.copy_with(path=root + path)

    def _next(self, asked: httpx.URL, reply: Reply) -> httpx.URL:
        """Where to ask, after an answer that is neither a receipt nor an error."""
        operation = _document(reply)
        if operation.get("Status") == "failed":
            raise StatementRejected(f"the service refused it{_explanation(operation.get('Error'))}")
        entry = operation.get("EntryId", operation.get("EntryID"))
        running = reply.status in (202, 204) or operation.get("Status") == "running"
        try:
            if isinstance(entry, str) and operation.get("Status") == "succeeded":
                return self._at(f"/entries/{entry}")
            url = asked.join(reply.location)
        except (httpx.InvalidURL, ValueError):
            raise Unproven("the service named a place to ask that is not an address") from None
        if url == self._at("/entries") or (url == asked and reply.status < 300 and not running):
            raise Unproven(f"the service answered {reply.status} with no receipt or place to ask")
        if (url.scheme, url.netloc) != (self._base.scheme, self._base.netloc):
            raise Unproven(
                f"the service points to {quoted(f'{url.scheme}://{url.netloc.decode()}')}; if you "
                "trust that address, give it as --service"
            )
        return url

    async def _ask(self, url: httpx.URL, body: bytes | None, kind: str = _COSE) -> Reply:
        """One request, repeated while the service says that it is busy or the connection breaks."""
        method, headers = ("POST", {"Content-Type": kind}) if body else ("GET", {})
        request = method, str(url), 2 * MAX_RECEIPT_BYTES, body, self._headers | headers
        pause = 0.0
        for _ in range(RETRIES):
            pause = _longer(pause)
            with suppress(Dropped):
                reply = await self._web.exchange(*request)
                if reply.status < 500 and reply.status not in (408, 429):
                    return reply
                pause = max(pause, _retry_after(reply))
            await asyncio.sleep(pause)
        return await self._web.exchange(*request)

    async def _as_anchor(self, statement: bytes) -> bytes | None:
        body = json.dumps({"signed_statement_b64": b64(statement)}).encode()
        reply = await self._ask(self._at(_ANCHOR_PATH), body, "application/json")
        if reply.status in (404, 405):
            return None
        if reply.status >= 300:
            raise _refusal(reply)
        try:
            return unb64(_document(reply).get("receipt_b64"))
        except Malformed:
            raise Unproven(f"the service answered {reply.status} with no receipt") from None


def _longer(pause: float) -> float:
    return min(max(FIRST_PAUSE, pause * random.uniform(1.5, 2)), LONGEST_PAUSE)


def _retry_after(reply: Reply) -> float:
    """The least that the service asks us to wait: seconds, or a date (RFC 9110, §10.2.3)."""
    if reply.retry_after.isdecimal():
        return int(reply.retry_after[:9])
    with suppress(ValueError, TypeError, OverflowError):
        return (parsedate_to_datetime(reply.retry_after) - datetime.now(UTC)).total_seconds()
    return 0


def _document(reply: Reply) -> dict[Any, Any]:
    """The map in an answer's body, in JSON or CBOR. Empty if there is none."""
    with suppress(Malformed):
        value = (strictjson.loads if reply.body.startswith(b"{") else foreign.decode)(reply.body)
        return value if isinstance(value, dict) else {}
    return {}


def _explanation(problem: object) -> str:
    members = problem if isinstance(problem, dict) else {}
    parts = (members.get(label) for label in (_TITLE, "title", _DETAIL, "detail"))
    text = ": ".join(part for part in parts if isinstance(part, str))
    return text and f": {quoted(text, 400)}"


def _refusal(reply: Reply) -> Unproven:
    text = f"the service answered {reply.status}{_explanation(_document(reply))}"
    if reply.status in (401, 403):
        return Unproven(f"{text}; if it needs a token, set CAPSULELOG_SERVICE_TOKEN")
    return (StatementRejected if reply.status in (400, 409, 413, 422) else Unproven)(text)
