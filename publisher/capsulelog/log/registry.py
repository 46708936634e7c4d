"""Changing the list of producers, and of fields that are never published."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace

from capsuleverify.log.notice import MAX_LISTS_BYTES, MAX_NAME, lists_size
from capsuleverify.log.producers import Producer, Producers, Standing
from capsuleverify.log.signed_entry import date_of
from capsuleverify.ports import Progress, quiet
from capsuleverify.text import quoted

from .. import keys
from ..errors import CapsulelogError, Refused
from ..files import StrPath
from ..result import Result
from .announcing import Against, announce, check_text, signing_for
from .signing import Signing
from .state import State

Names = str | Iterable[str]


def add_producer(
    site: StrPath,
    producer_key: StrPath,
    *,
    name: str | None = None,
    agents: Names = (),
    operators: Names = (),
    reinstate: bool = False,
    key: keys.KeySource | None = None,
    push: bool = False,
    against: Against = (),
    first_deployment: bool = False,
    progress: Progress = quiet,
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

    with signing_for(site, key, push, against, first_deployment, progress) as signing:
        return _edit(signing, _each(publics, add), "Register a producer")


def retire_producer(
    site: StrPath,
    producer_key: StrPath,
    *,
    compromised: bool = False,
    key: keys.KeySource | None = None,
    push: bool = False,
    against: Against = (),
    first_deployment: bool = False,
    progress: Progress = quiet,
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

    with signing_for(site, key, push, against, first_deployment, progress) as signing:
        return _edit(signing, _each(publics, retire), "Retire a producer")


def forbid_fields(
    site: StrPath,
    fields: Names,
    *,
    lift: bool = False,
    key: keys.KeySource | None = None,
    push: bool = False,
    against: Against = (),
    first_deployment: bool = False,
    progress: Progress = quiet,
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

    with signing_for(site, key, push, against, first_deployment, progress) as signing:
        return _edit(signing, edit, "Change the forbidden fields")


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


def _edit(signing: Signing, edit: Callable[[Producers], Producers], message: str) -> Result:
    def compose(state: State) -> Producers | None:
        edited = edit(state.notices.producers)
        if (size := lists_size(edited)) > MAX_LISTS_BYTES:
            raise Refused(
                f"the producers and forbidden fields would take {size:,} bytes, over the limit of "
                f"{MAX_LISTS_BYTES:,}; shorten their names, agents or operators"
            )
        return None if edited == state.notices.producers else edited

    return announce(signing, compose, message)
