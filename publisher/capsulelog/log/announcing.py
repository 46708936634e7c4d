"""What the commands that log a notice share."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from capsuleverify.log.notice import Body
from capsuleverify.ports import Progress

from .. import keys
from ..errors import CapsulelogError
from ..files import StrPath
from ..result import Result
from ..workers import Workers
from . import notice_job
from .jobs import Job
from .signing import Signing
from .state import State

Against = StrPath | Iterable[StrPath]


@contextmanager
def signing_for(
    site: StrPath,
    key: keys.KeySource | None,
    push: bool,
    against: Against,
    first_deployment: bool,
    progress: Progress,
    predecessor: keys.SigningKey | None = None,
) -> Iterator[Signing]:
    """The log's key, ready for use on the site."""
    with Workers() as workers:
        yield Signing(
            site,
            key,
            workers,
            push=push,
            against=against,
            first_deployment=first_deployment,
            progress=progress,
            predecessor=predecessor,
        )


def announce(signing: Signing, compose: Callable[[State], Body | None], message: str) -> Result:
    """Log what `compose` says for the state that it meets, unless the log says so already."""
    entry: int | None = None

    def prepare(state: State) -> Job | None:
        nonlocal entry
        body = compose(state)
        entry = None if body is None else state.checkpoint.size
        return None if body is None else notice_job.job_for(state, body, signing.key)

    state = signing.change(prepare, message)
    details = {"entry": entry, "size": state.checkpoint.size, "vkey": str(state.key)}
    return Result("verified", "", signing.warnings, details)


def check_text(what: str, text: str, limit: int) -> str:
    """The text as a notice will state it, for ever."""
    text = text.strip()
    if not 0 < len(text) <= limit:
        raise CapsulelogError(f"{what} must have from 1 to {limit} characters")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise CapsulelogError(f"{what} is not UTF-8 text") from None
    return text
