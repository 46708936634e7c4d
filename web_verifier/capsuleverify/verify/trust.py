"""What a reader brings to a verification. Nothing here may come from the host."""

from collections.abc import Callable
from dataclasses import dataclass

from ..tlog.checkpoint import Checkpoint
from ..tlog.note import VerifierKey
from ..tlog.policy import Policy


@dataclass(frozen=True)
class Trust:
    policy: Policy | None = None
    """Without one, the checks run under the host's own key and are at best `incomplete`."""
    given_by: str = "you supplied it"
    producers: frozenset[bytes] = frozenset()
    """If there are any, every capsule must be signed by one of them."""
    earlier: Callable[[VerifierKey], Checkpoint | None] = lambda _: None
    """The checkpoint that the reader already holds for a log key."""
