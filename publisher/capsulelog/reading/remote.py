"""From the LOG and TRUST arguments to what the core takes."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from capsuleverify.ports import Fetch
from capsuleverify.tlog.checkpoint import parse_checkpoint
from capsuleverify.tlog.policy import Policy, key_policy, parse_policy
from capsuleverify.verify.trust import Trust

from .. import keys
from ..errors import CapsulelogError, about
from ..files import StrPath, read_text
from ..loop import wait
from ..storage.locate import open_storage

if TYPE_CHECKING:
    from .web import Web


def is_url(text: object) -> bool:
    return str(text).startswith(("http://", "https://"))


@contextmanager
def fetching(log: StrPath, retries: int = 2) -> Iterator[Fetch]:
    """Paths come from the log, a URL or a directory. Absolute URLs are a policy's witnesses."""
    storage = None if is_url(log) else open_storage(log)
    if "://" not in str(log) and not Path(log).is_dir():
        raise CapsulelogError(f"{log} is neither a directory nor a URL")
    base = str(log).partition("#")[0].removesuffix("/index.html").rstrip("/")
    opened: list[Web] = []

    async def fetch(path: str, limit: int) -> bytes:
        if storage and not is_url(path):
            return await storage.fetch(path, limit)
        if not opened:
            from .web import Web

            opened.append(Web(retries))
        return await opened[0].get(path if is_url(path) else f"{base}/{path}", limit)

    try:
        yield fetch
    finally:
        for web in opened:
            wait(web.close())


def read_policy(path: StrPath) -> Policy:
    text = read_text(path)
    with about(path):
        return parse_policy(text)


def trust_from(
    log_key: str | None,
    policy: StrPath | None,
    producer_keys: Iterable[StrPath] = (),
    since: StrPath | None = None,
    *,
    required: bool = False,
) -> Trust:
    if log_key is not None and policy is not None:
        raise CapsulelogError("give --log-key or --policy, not both")
    rules = None if policy is None else read_policy(policy)
    if log_key is not None:
        with about("--log-key"):
            rules = key_policy(log_key)
    if required and rules is None:
        raise CapsulelogError("say which log you trust, with --log-key VKEY or --policy FILE")
    earlier = None
    if since is not None:
        text = read_text(since).strip() + "\n"
        with about(f"{since} is not a checkpoint"):
            earlier = parse_checkpoint(text.encode())
    return Trust(rules, producers=keys.producer_keys(producer_keys), earlier=lambda _: earlier)
