"""Copying other services' receipts to a mirror.

A mirror has no service's key, so a receipt's own signature is left to the reader who has one. The
statement that it is for is checked: it is the copy's entry, or a checkpoint of the copy's history
that the log signed. A file that was copied is never replaced, so the host cannot take it back.
"""

import json
from contextlib import suppress

from capsuleverify.gather.live import fetch_services
from capsuleverify.gather.site import Site
from capsuleverify.kernel.report import Checklist
from capsuleverify.kernel.trust import Fork
from capsuleverify.kernel.view import View
from capsuleverify.kernel.vouchers import check_registered
from capsuleverify.log import registration
from capsuleverify.log.registration import Kind, entries_path, kept_path
from capsuleverify.problems import Malformed, Missing, Problem, TooLarge, Unproven
from capsuleverify.scitt.foreign import bare
from capsuleverify.text import counted, decimal

from ..keys.signatures import verify_here
from ..storage.directory import Directory
from .kept import bridges_to

MAX_PER_RUN = 1000
MAX_LIST_BYTES = 1024 * 1024
MAX_TOTAL_BYTES = 256 * 1024 * 1024


class Receipts:
    """One run's copying. Only the proof of a fork fails it, since the log is whole without them."""

    def __init__(self, host: Site, copy: Directory, view: View, checks: Checklist) -> None:
        """The copy holds the view's checkpoint already."""
        self._host, self._copy, self._view, self._checks = host, copy, view, checks
        self._own = Site(copy.fetch)
        self._held = set(copy.walk("receipts"))
        self._bytes = sum((copy.root / path).stat().st_size for path in self._held)
        self._fetched = 0
        self._refused: list[str] = []

    async def copy(self) -> None:
        """Each service's latest receipt for a checkpoint, and all of its receipts for entries."""
        services: dict[str, int] = {}
        with suppress(Problem):  # The host's list will mend it.
            services = await fetch_services(self._own)
        try:
            for key, size in (await fetch_services(self._host)).items():
                if key not in services and len(services) == registration.MAX_SERVICES:
                    raise Unproven(f"the mirror has those of {len(services)} services already")
                if size > services.get(key, 0) and await self._take(key, "checkpoint", size):
                    services[key] = size
                for position in await self._listed(key):
                    if await self._take(key, "entry", position):
                        services.setdefault(key, 0)
        except Fork as fork:
            self._checks.problem("service", fork, "a checkpoint that a service registered")
        except Problem as problem:
            self._checks.warn(f"Not all receipts of other services were copied: {problem}.")
        if self._refused:
            count = counted(len(self._refused), "receipt was", "receipts were")
            self._checks.warn(f"{count} not copied. The first is {self._refused[0]}.")
        self._list(services)

    async def _listed(self, key: str) -> list[int]:
        try:
            data = await self._host.fetch(entries_path(key), MAX_LIST_BYTES)
            return [decimal(word) for word in data.decode(errors="replace").split()]
        except Missing:
            return []
        except (Malformed, TooLarge) as problem:
            self._refused.append(f"any in {entries_path(key)}: {problem}")
            return []

    async def _take(self, key: str, kind: Kind, number: int) -> bool:
        """Whether the copy now has this receipt. Raises at a limit, an outage or a fork."""
        path, needed = kept_path(key, kind, number), number + 1 if kind == "entry" else number
        if path in self._held:
            return True
        if needed > self._view.checkpoint.size:  # The log has grown, so it is for the next run.
            return False
        if self._fetched == MAX_PER_RUN:
            raise Unproven(f"one run fetches {MAX_PER_RUN:,}, and the next goes on")
        if self._bytes >= MAX_TOTAL_BYTES:
            raise Unproven(f"a mirror keeps at most {MAX_TOTAL_BYTES >> 20} MiB of them")
        self._fetched += 1
        try:
            data = await self._host.fetch(path, registration.MAX_KEPT_BYTES)
        except (Missing, TooLarge) as problem:
            self._refused.append(f"{path}: {problem}")
            return False
        try:
            await self._check(data, kind, number)
        except Fork:
            raise
        except Problem as problem:
            self._refused.append(f"{path}: {problem}")
            return False
        self._copy.replace({path: data})
        self._held.add(path)
        self._bytes += len(data)
        return True

    async def _check(self, data: bytes, kind: Kind, number: int) -> None:
        statement, _ = registration.parse_kept(data)
        if kind == "entry":
            if bare(statement) != await self._own.entry(number):
                raise Unproven("it is for another statement than that entry")
            return
        wrapped = registration.checkpoint_in(statement)
        if wrapped is None or wrapped.checkpoint.size != number:
            raise Unproven("it is not for a checkpoint of that size")
        bridges = await bridges_to(wrapped.checkpoint, self._own)
        await check_registered(self._view, wrapped, bridges, verify_here)

    def _list(self, services: dict[str, int]) -> None:
        """The copy's own lists name only what it holds, and so are written last."""
        self._copy.flush()
        for key in services:
            if entries := registration.list_entries(key, self._held):
                self._copy.replace({entries_path(key): entries})
        if services:
            listing = json.dumps(services, indent=1).encode() + b"\n"
            self._copy.replace({registration.SERVICES_PATH: listing})
        self._copy.flush()
