"""Asking a log who may publish in it."""

from capsuleverify.log.site import Site
from capsuleverify.verify.registry import read_registry

from ..keys.signatures import verify_here
from ..result import Result
from ..system.files import StrPath
from ..system.loop import wait
from .remote import Given, fetching, trust_from


def list_producers(
    log: StrPath,
    *,
    log_key: StrPath | None = None,
    policy: Given | None = None,
    since: Given | None = None,
) -> Result:
    """The log's latest list. `details` has its `producers` and `forbidden_fields`."""
    trust = trust_from(log_key, policy, since=since, required=log_key is not None)
    with fetching(log) as fetch:
        return Result.of(wait(read_registry(Site(fetch), trust, verify_here)))
