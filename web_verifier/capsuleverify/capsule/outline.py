"""The few members of a capsule that a scan keeps, so that it can drop the parsed capsule."""

from hashlib import sha256
from typing import NamedTuple

from ..strictjson import JsonObject
from ..text import is_digest
from .chain import Link, link_of
from .findings import block

MAX_NAME = 1000
"""Characters. A longer name is cut, so that an outline is small whatever the capsule holds."""


class Outline(NamedTuple):
    """Who did what, when and on whose decision. A member that is absent or not text is `""`."""

    action_id: str = ""
    operator: str = ""
    developer: str = ""
    timestamp: str = ""
    link: Link | None = None
    decision: str = ""
    approver: str = ""
    human_disposed: bool = False
    verdict_class: str = ""
    effect_type: str = ""
    effect_status: str = ""
    """`planned`, `dispatched`, `confirmed`, `failed` or `reverted`, if there is an effect."""

    def unnamed(self) -> "Outline":
        """Without its action, operator, agent and time."""
        return Outline("", "", "", "", *self[4:])


def outline_of(capsule: JsonObject) -> Outline:
    """The outline of any JSON object, whether or not it is a sound capsule."""
    disposition, effect = block(capsule, "disposition"), block(capsule, "effect")
    link = link_of(capsule)
    return Outline(
        _text(capsule, "action_id"),
        _text(capsule, "operator"),
        _text(capsule, "developer"),
        _text(capsule, "timestamp"),
        link and Link(*map(shortened, link)),
        _text(disposition, "decision"),
        _text(disposition, "approver"),
        disposition.get("human_disposed") is True,
        _text(disposition, "verdict_class"),
        _text(effect, "type"),
        _status(effect) if isinstance(capsule.get("effect"), dict) else "",
    )


def _status(effect: JsonObject) -> str:
    """As in Class 1, an effect that is neither planned nor shown to have ended was dispatched."""
    status = _text(effect, "status")
    confirmed = status == "confirmed" and is_digest(effect.get("response_digest"))
    return status if confirmed or status in ("planned", "failed", "reverted") else "dispatched"


def _text(members: JsonObject, name: str) -> str:
    value = members.get(name)
    return shortened(value) if isinstance(value, str) else ""


def shortened(name: str) -> str:
    """A name that is cut ends in its digest, so names that differ still do."""
    if len(name) <= MAX_NAME:
        return name
    return f"{name[:MAX_NAME]}…{sha256(name.encode(errors='surrogatepass')).hexdigest()}"
