"""Registering a log's checkpoint or entries with another service, and keeping its receipts."""

import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, Unpack

from capsuleverify.gather.live import fetch_services
from capsuleverify.kernel.report import Checklist
from capsuleverify.log import registration
from capsuleverify.log.entry import parse_statement
from capsuleverify.log.permalink import parse_target
from capsuleverify.log.registration import Kind, kept_path
from capsuleverify.problems import Problem
from capsuleverify.scitt import foreign
from capsuleverify.scitt.keys import ServiceKey
from capsuleverify.scitt.receipt import with_receipts
from capsuleverify.scitt.service_receipt import check_receipt
from capsuleverify.text import b64, counted

from ... import keys
from ...errors import CapsulelogError, about
from ...keys import read_service_keys
from ...keys.signatures import verify_here
from ...log.journal import Refresh, refresh_job
from ...log.state import State, undamaged
from ...log.writer import Log, Options, SigningOptions
from ...result import Result
from ...system.files import StrPath
from ...system.loop import wait
from .scrapi import Service, StatementRejected

MAX_CAPSULES = 256


class _Subject(NamedTuple):
    kind: Kind
    number: int
    statement: bytes

    def __str__(self) -> str:
        return f"{'entry' if self.kind == 'entry' else 'the checkpoint of size'} {self.number:,}"


@dataclass(frozen=True)
class HeldReceipt:
    """A receipt that the site holds. `number` is a checkpoint's size, or an entry's number."""

    kind: Kind
    number: int
    key: str
    path: str
    new: bool


@dataclass(frozen=True)
class Registering:
    """What one run of `register` found or added."""

    registered: list[HeldReceipt]


def register(
    site: StrPath,
    capsules: Iterable[str | int] = (),
    *,
    service: str,
    service_key: StrPath,
    timeout: float = 120,
    **options: Unpack[SigningOptions],
) -> Result:
    """Register the checkpoint, or else these capsules, and keep each receipt that verifies."""
    trusted, targets = read_service_keys(service_key), _targets(capsules)
    client = Service(service, timeout, os.environ.get("CAPSULELOG_SERVICE_TOKEN", "").strip())
    checks, found, files = Checklist("service"), list[HeldReceipt](), dict[str, bytes]()
    with Log(Options(site, **options)) as log:
        guard = log.begin()
        # The service is asked between two changes, so that a slow one holds up no publish.
        state = log.change(lambda _: None, "Finish an append")
        subjects = _entries(state, targets) if targets else [_checkpoint(state, guard.keys.key)]
        try:
            for done, subject in enumerate(subjects):
                log.options.progress("Registering", done, len(subjects))
                try:
                    kept = wait(_held(state, subject, trusted))
                    found.append(kept or wait(_obtain(client, subject, trusted, files)))
                except Problem as problem:
                    checks.problem("service", problem, str(subject))
                    if not isinstance(problem, StatementRejected):
                        break
        finally:
            wait(client.close())
            if found:  # A service may refuse a statement twice, so not even Ctrl-C loses a receipt.
                log.change(lambda now: _keep(now, found, files), "Keep a service's receipts")
    checks.ran("service", counted(len(found), "receipt"), "issued")
    checks.learn(Registering(found))
    return Result.of(checks.close().adding(warnings=dict.fromkeys(guard.warnings)))


def _targets(capsules: Iterable[str | int]) -> list[str | int]:
    with about("ID"):
        given = [capsules] if isinstance(capsules, str | int) else capsules
        targets = [parse_target(str(capsule)) for capsule in given]
    if len(targets) > MAX_CAPSULES:
        raise CapsulelogError(
            f"one run takes at most {MAX_CAPSULES} capsules; the checkpoint's receipt covers all"
        )
    return targets


def _checkpoint(state: State, key: keys.SigningKey) -> _Subject:
    checkpoint = state.checkpoint
    if not checkpoint.size:
        raise CapsulelogError("the log is empty, so there is nothing to register")
    issuer = state.settings.url
    signed = registration.make_checkpoint_statement(checkpoint, issuer, key.vkey, key.sign)
    return _Subject("checkpoint", checkpoint.size, signed)


def _entries(state: State, targets: Sequence[str | int]) -> list[_Subject]:
    with undamaged(state.storage):
        subjects = [wait(_entry(state, target)) for target in targets]
    return list(dict.fromkeys(subjects))


async def _entry(state: State, target: str | int) -> _Subject:
    """A capsule's first entry, or the entry of that number."""
    if isinstance(target, int):
        positions = [target]
    else:
        positions = [line.entry for line in await state.site.lookup(target) if not line.relation]
    for position in sorted(p for p in positions if p < state.checkpoint.size):
        data = await state.site.entry(position)
        if (statement := parse_statement(data)) and target in (position, statement.capsule_id):
            return _Subject("entry", position, data)
    raise CapsulelogError(f"{target} is not a capsule in the log")


async def _held(
    state: State, subject: _Subject, trusted: Sequence[ServiceKey]
) -> HeldReceipt | None:
    """The receipt that the site already has, if it still verifies."""
    for key in trusted:
        path = kept_path(key.fingerprint, subject.kind, subject.number)
        with suppress(Problem):
            kept = await state.storage.fetch(path, registration.MAX_KEPT_BYTES)
            statement, _ = await registration.check_kept(kept, key, verify_here)
            if foreign.bare(statement) == subject.statement:
                return HeldReceipt(subject.kind, subject.number, key.fingerprint, path, new=False)
    return None


async def _obtain(
    client: Service, subject: _Subject, trusted: Sequence[ServiceKey], files: dict[str, bytes]
) -> HeldReceipt:
    receipt = await client.register(subject.statement)
    leaves = foreign.leaves_of(subject.statement)
    signer = (await check_receipt(receipt, leaves, trusted, verify_here, meant=True)).key
    path = kept_path(signer, subject.kind, subject.number)
    files[path] = with_receipts(subject.statement, [receipt])
    return HeldReceipt(subject.kind, subject.number, signer, path, new=True)


def _keep(state: State, found: Sequence[HeldReceipt], files: dict[str, bytes]) -> Refresh | None:
    with undamaged(state.storage):
        before = wait(fetch_services(state.site))
    services = dict(before)
    for kept in found:
        size = kept.number if kept.kind == "checkpoint" else 0
        services[kept.key] = max(services.get(kept.key, 0), size)
    paths = [*state.storage.walk("receipts"), *files]
    for key in services:
        path, entries = registration.entries_path(key), registration.list_entries(key, paths)
        if entries != (state.storage.read(path) or b""):
            files = files | {path: entries}
    if services == before and not files:
        return None
    newest = dict(list(services.items())[-registration.MAX_SERVICES :])
    listing = {registration.SERVICES_PATH: json.dumps(newest, indent=1).encode() + b"\n"}
    receipts = {path: b64(data) for path, data in (files | listing).items()}
    return replace(refresh_job(state.settings, rebuild=False), receipts=receipts)
