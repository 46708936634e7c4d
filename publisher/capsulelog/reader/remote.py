"""From the LOG and TRUST arguments to what the core takes."""

import os
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from capsuleverify.kernel.trust import Trust, TrustState, parse_bare_keys
from capsuleverify.tlog.policy import MAX_POLICY_BYTES, Policy, key_policy, parse_policy

from .. import keys
from ..errors import CapsulelogError, about
from ..storage.locate import open_storage
from ..system.files import StrPath, read_text
from ..system.loop import wait

if TYPE_CHECKING:
    from .web import Web

MAX_REPORT_BYTES = 128 * 1024 * 1024

Given = StrPath | bytes
"""A file, or its content: as bytes, or as text of several lines."""


def is_url(text: object) -> bool:
    """Whether it is a web address."""
    return str(text).startswith(("http://", "https://"))


class Fetcher:
    """The core's fetch port. Paths come from the log; absolute URLs are a policy's witnesses."""

    def __init__(self, log: StrPath, retries: int = 2) -> None:
        self._storage = None if is_url(log) else open_storage(log)
        if "://" not in str(log) and not Path(log).is_dir():
            raise CapsulelogError(f"{log} is neither a directory nor a URL")
        self._base = str(log).partition("#")[0].removesuffix("/index.html").rstrip("/")
        self._retries = retries
        self._web: Web | None = None

    async def __call__(self, path: str, limit: int) -> bytes:
        if self._storage and not is_url(path):
            return await self._storage.fetch(path, limit)
        if self._web is None:
            from .web import Web

            self._web = Web(self._retries)
        return await self._web.get(path if is_url(path) else f"{self._base}/{path}", limit)

    def close(self) -> None:
        """Hang up. Call it from the thread that fetched."""
        if self._web:
            wait(self._web.close())
            self._web = None


def fetching(log: StrPath, retries: int = 2) -> closing[Fetcher]:
    """A `Fetcher` for the length of a block."""
    return closing(Fetcher(log, retries))


def _text_of(given: Given, limit: int = MAX_POLICY_BYTES) -> tuple[str, str]:
    """The content and the name of something given as a file, or as its content."""
    if isinstance(given, bytes):
        return given.decode("utf-8-sig", "replace").replace("\r\n", "\n"), "the text given"
    if isinstance(given, str) and "\n" in given.strip():
        return _text_of(given.encode(errors="replace"))
    return read_text(given, limit), str(given)


def read_policy(given: Given) -> Policy:
    """From a file, or from the policy's own text."""
    text, name = _text_of(given)
    with about(name):
        return parse_policy(text)


def trust_from(
    log_key: StrPath | None,
    policy: Given | None,
    producer_keys: Iterable[StrPath] = (),
    since: Given | None = None,
    *,
    required: bool = False,
    origin: str | None = None,
) -> Trust:
    """What the reader's arguments say that they trust."""
    if log_key is not None and policy is not None:
        raise CapsulelogError("give --log-key or --policy, not both")
    rules, bare = None if policy is None else read_policy(policy), frozenset[bytes]()
    if log_key is not None:
        text = read_text(log_key) if os.path.isfile(log_key) else str(log_key)
        with about("--log-key"):
            bare = parse_bare_keys(text)
            rules = None if bare else key_policy(text.strip())
            if required:
                Trust(bare_keys=bare).require_named()
    if required and rules is None:
        raise CapsulelogError("say which log you trust, with --log-key VKEY or --policy FILE")
    if origin is not None:
        if rules is None or not origin:
            raise CapsulelogError("--origin names the log for which a vkey or a policy's logs sign")
        logs = [log._replace(key=replace(log.key, signs_for=origin)) for log in rules.logs]
        rules = replace(rules, logs=logs)
    producers = keys.producer_keys(producer_keys)
    return Trust(rules, producers=producers, since=_read_state(since), bare_keys=bare)


def _read_state(since: Given | None) -> TrustState:
    if since is None:
        return TrustState()
    from capsuleverify.present.report_file import state_in

    text, name = _text_of(since, MAX_REPORT_BYTES)
    with about(f"{name} is not a checkpoint"):
        return state_in(text)
