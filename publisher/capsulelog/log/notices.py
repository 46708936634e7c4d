"""The commands by which a log changes its keys, its producers and its forbidden fields."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from capsuleverify.capsule.times import date_of
from capsuleverify.log.notice import (
    HANDOVER,
    MAX_AMENDMENTS,
    MAX_LISTS_BYTES,
    MAX_NAME,
    RECOVERY,
    Appointment,
    Body,
    lists_size,
)
from capsuleverify.log.producers import Amendment, Producer, Producers, Standing
from capsuleverify.text import quoted
from capsuleverify.tlog.merkle import leaf_hash
from capsuleverify.tlog.note import ED25519

from .. import keys
from ..errors import CapsulelogError, Refused
from ..result import Result
from ..site.amendments import amendments_in_force
from ..storage.locate import open_storage
from ..system.files import StrPath
from ..system.loop import wait
from .guard import Guard, wrong_key
from .plan import NewNotices, check_text
from .state import State, load_state, own_settings, undamaged
from .succeeding import appoint, require_recovery_key
from .writer import Log, Options, SigningOptions, existing_key

Names = str | Iterable[str]


def rotate(
    site: StrPath,
    new_key: keys.KeySource,
    *,
    recovery_key: keys.KeySource | None = None,
    **options: Unpack[SigningOptions],
) -> Result:
    """Hand the log over to `new_key`, a file that is made if absent. `details` has its `vkey`.

    With `recovery_key`, the present log key is not needed, even if it left a job unfinished.
    """
    key = options.get("key")
    if key is not None and recovery_key is not None:
        raise CapsulelogError("give --key or --recovery-key, not both")
    origin = own_settings(site).key.name
    consenting = existing_key(site, key if recovery_key is None else recovery_key, origin)
    successor = _made(site, new_key, origin)

    def compose(state: State) -> Appointment | None:
        succession = state.notices.succession
        if state.key == successor.vkey:
            return None
        if recovery_key is not None:
            require_recovery_key(succession, consenting, state.storage)
        elif consenting.vkey != state.key:
            raise wrong_key(succession, consenting, site)
        return appoint(succession, state.head, HANDOVER, successor, consenting)

    with Log(replace(Options(site, **options), key=successor), predecessor=consenting) as log:
        guard = log.begin()
        result = _announce(log, guard, compose, "Hand over to a new key")
    if result.details["entry"] is None and successor.vkey not in guard.keys.seen.keys:
        # `begin` made the handover, as part of the job that was unfinished.
        handovers = load_state(open_storage(site)).notices.succession.handovers
        result.details["entry"] = handovers[-1].position
    return result


def recovery_key(
    site: StrPath,
    file: keys.KeySource,
    *,
    replacing: keys.KeySource | None = None,
    **options: Unpack[SigningOptions],
) -> Result:
    """Name the key that can take the log back. `file` is made if absent; keep it offline.

    Once one is named, `replacing` must be that one.
    """
    with Log(Options(site, **options)) as log:
        guard = log.begin()
        origin = guard.keys.key.vkey.name
        consenting = None if replacing is None else existing_key(site, replacing, origin)
        named = _made(site, file, origin)

        def compose(state: State) -> Appointment | None:
            succession = state.notices.succession
            in_force = succession.recovery_key
            if in_force == named.public:
                return None
            if consenting:
                require_recovery_key(succession, consenting, state.storage)
            elif in_force:
                raise Refused(
                    f"{state.storage} has a recovery key already, and only that key can consent to "
                    "another. Pass it with --recovery-key"
                )
            return appoint(succession, state.head, RECOVERY, named, consenting)

        return _announce(log, guard, compose, "Name a recovery key")


def _made(site: StrPath, given: keys.KeySource, origin: str) -> keys.SigningKey:
    place = keys.locate_key(given, origin)
    if isinstance(place, Path):
        keys.keep_outside(place, site)
    key = keys.load_or_create(place, origin, ED25519)
    if key.vkey.name != origin:
        raise CapsulelogError(f"{given} is a key of the log {key.vkey.name}; name a new file")
    return key


def add_producer(
    site: StrPath,
    producer_key: StrPath,
    *,
    name: str | None = None,
    agents: Names = (),
    operators: Names = (),
    reinstate: bool = False,
    **options: Unpack[SigningOptions],
) -> Result:
    """Let a key, or each key in a file, log capsules. From then on, no unlisted key can.

    An active key keeps whichever of its name, agents and operators is not given. `reinstate` takes
    back a declaration that the key was compromised.
    """
    publics = sorted(keys.producer_keys([producer_key]))
    named = "" if name is None else check_text("the name", name, MAX_NAME)
    scope = _names("an agent", agents), _names("an operator", operators)

    def add(held: Producer | None, public: bytes) -> Producer:
        if held and held.standing == "compromised" and not reinstate:
            raise Refused(
                f"the producer {held} was declared compromised on {date_of(held.since)}, so its "
                "key is not used again. Give it a new one, or pass --reinstate if that was false"
            )
        if held and held.standing == "active":
            return held._replace(
                name=named or held.name,
                agents=scope[0] or held.agents,
                operators=scope[1] or held.operators,
            )
        return Producer(public, named or (held.name if held else ""), *scope, "active", _now())

    return _edit(Options(site, **options), _each(publics, add), "Register a producer")


def retire_producer(
    site: StrPath,
    producer_key: StrPath,
    *,
    compromised: bool = False,
    **options: Unpack[SigningOptions],
) -> Result:
    """Stop a key from logging. If it is `compromised`, what it alone signed becomes incomplete."""
    publics = sorted(keys.producer_keys([producer_key]))
    standing: Standing = "compromised" if compromised else "retired"

    def retire(held: Producer | None, public: bytes) -> Producer:
        if held is None:
            raise CapsulelogError(
                f"{public.hex()} is not a registered producer; see `capsulelog producers list`"
            )
        if held.standing in (standing, "compromised"):
            return held
        return held._replace(standing=standing, since=_now())

    return _edit(Options(site, **options), _each(publics, retire), "Retire a producer")


def forbid_fields(
    site: StrPath,
    fields: Names,
    *,
    lift: bool = False,
    **options: Unpack[SigningOptions],
) -> Result:
    """Refuse every capsule that has one of these members, at any depth. `lift` undoes that."""
    # `publish --dry-run` spells a step through an array as [], which a rule leaves out.
    given = [field.replace("[]", "") for field in _names("a field", fields)]
    if not given or any("" in field.split(".") or "*" in field for field in given):
        raise CapsulelogError("a field is a member's name, or several joined by dots, with no *")

    def edit(held: Producers) -> Producers:
        if not lift:
            return replace(held, forbidden=tuple(sorted({*held.forbidden, *given})))
        if unknown := [field for field in given if field not in held.forbidden]:
            raise CapsulelogError(f"the field {quoted(unknown[0])} is not forbidden")
        return replace(held, forbidden=tuple(sorted({*held.forbidden} - {*given})))

    return _edit(Options(site, **options), edit, "Change the forbidden fields")


def _now() -> int:
    return int(time.time())


def _names(what: str, given: Names) -> tuple[str, ...]:
    names = [given] if isinstance(given, str) else given
    return tuple(sorted({check_text(what, name, MAX_NAME) for name in names}))


def _each(
    publics: list[bytes], edit: Callable[[Producer | None, bytes], Producer]
) -> Callable[[Producers], Producers]:
    def edit_all(held: Producers) -> Producers:
        edited = {public: edit(held.listed.get(public), public) for public in publics}
        return replace(held, listed={**held.listed, **edited})

    return edit_all


def _edit(options: Options, edit: Callable[[Producers], Producers], message: str) -> Result:
    def compose(state: State) -> Producers | Amendment | None:
        edited = edit(held := state.notices.producers)
        if (size := lists_size(edited)) > MAX_LISTS_BYTES:
            raise Refused(
                f"the producers and forbidden fields would take {size:,} bytes, over the limit of "
                f"{MAX_LISTS_BYTES:,}; shorten their names, agents or operators"
            )
        with undamaged(state.storage):
            earlier = wait(amendments_in_force(state.site, state.notices.heads))
        change = Amendment.between(held, edited, leaf_hash(earlier[-1]) if earlier else None)
        if not (change.changed or change.forbid or change.lift):
            return None
        return change if len(earlier) < MAX_AMENDMENTS else edited

    with Log(options) as log:
        return _announce(log, log.begin(), compose, message)


def _announce(
    log: Log, guard: Guard, compose: Callable[[State], Body | None], message: str
) -> Result:
    """Log what `compose` says for the state that it meets, unless the log says so already."""
    entry: int | None = None

    def plan(state: State) -> NewNotices | None:
        nonlocal entry
        body = compose(state)
        entry = None if body is None else state.checkpoint.size
        return None if body is None else NewNotices([body])

    state = log.change(plan, message)
    details = {"entry": entry, "size": state.checkpoint.size, "vkey": str(state.key)}
    return Result("verified", "", guard.warnings, details)
