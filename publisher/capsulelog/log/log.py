"""A log that a program holds open."""

import threading
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Self

from capsuleverify.ports import Progress, quiet

from ..errors import CapsulelogError
from ..files import StrPath
from ..intake.inputs import Inputs
from ..keys import KeySource
from ..reader.remote import Given
from ..result import Result
from .appended import Appended
from .links import link
from .publisher import Publisher


class Log:
    """A site with its key and workers, for many appends. Threads may share it, and take turns.

    Other processes may publish to the site meanwhile. Use `with`, or call `close`.
    """

    def __init__(self, publisher: Publisher) -> None:
        self._publisher, self._turn, self._closed = publisher, threading.Lock(), False

    @classmethod
    def open(
        cls,
        site: StrPath,
        *,
        key: KeySource | None = None,
        producer_keys: Iterable[StrPath | bytes] = (),
        allow_missing_parent: bool = False,
        push: bool = False,
        against: StrPath | Iterable[StrPath] = (),
        first_deployment: bool = False,
        links: StrPath | None = None,
        progress: Progress = quiet,
    ) -> Self:
        """Check the key and the site, and finish whatever a crash left unfinished."""
        publisher = Publisher(
            site,
            key=key,
            producer_keys=producer_keys,
            allow_missing_parent=allow_missing_parent,
            push=push,
            against=against,
            first_deployment=first_deployment,
            links=links,
            progress=progress,
        )
        with ExitStack() as on_failure:
            on_failure.callback(publisher.close)
            publisher.catch_up()
            on_failure.pop_all()
        return cls(publisher)

    def append(
        self, capsules: Inputs, *, envelopes: Inputs = (), keep_going: bool = False
    ) -> Appended:
        """Log the capsules durably, and say where each is. Giving one again changes nothing.

        If one is refused the result is false, and none is logged unless with `keep_going`.
        """
        with self._turn:
            if self._closed:
                raise CapsulelogError("this Log is closed")
            return self._publisher.append(capsules, envelopes, keep_going=keep_going, listing=True)

    def link(self, capsule_id: str) -> str:
        """The capsule's permalink, whether or not it is logged yet."""
        return link(self._publisher.site, capsule_id)

    def cosign(self, policy: Given) -> Result:
        """Collect cosignatures, as `capsulelog.cosign` does. Appends can go on meanwhile."""
        from ..witness.cosign import cosign

        return cosign(self._publisher.site, policy, push=self._publisher.push)

    def close(self) -> None:
        """Wait for any append that is under way, and end the workers."""
        with self._turn:
            self._closed = True
            self._publisher.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
