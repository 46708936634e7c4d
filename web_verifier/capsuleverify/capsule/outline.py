"""The few members of a capsule that a scan keeps, so that it can drop the parsed capsule."""

from hashlib import sha256
from typing import NamedTuple

from ..strictjson import JsonObject
from ..text import is_digest
from .chain import Chain, link_of
from .findings import block
from .links import Link, links_of

MAX_NAME = 1000
"""Characters. A longer name is cut, so that an outline is small whatever the capsule holds."""


class Outline(NamedTuple):
    """Who did what, when and on whose decision. A member that is absent or not text is `""`."""

    action_id: str = ""
    operator: str = ""
    developer: str = ""
    timestamp: str = ""
    link: Chain | None = None
    """The `chain` block, as it is spelt."""
    decision: str = ""
    approver: str = ""
    human_disposed: bool = False
    verdict_class: str = ""
    effect_type: str = ""
    effect_status: str = ""
    """`planned`, `dispatched`, `confirmed`, `failed` or `reverted`, if there is an effect."""
    links: tuple[Link, ...] = ()

    def unnamed(self) -> "Outline":
        """Without its action, operator, agent and time."""
        return Outline("", "", "", "", *self[4:])


def outline_of(capsule: JsonObject) -> Outline:
    """The outline of any JSON object, whether or not it is a sound capsule."""
    disposition, effect = block(capsule, "disposition"), block(capsule, "effect")
    action, operator, agent, time, decision, approver, verdict, kind, status = [
        (text if len(text) <= MAX_NAME else shortened(text)) if isinstance(text, str) else ""
        for text in (
            capsule.get("action_id"),
            capsule.get("operator"),
            capsule.get("developer"),
            capsule.get("timestamp"),
            disposition.get("decision"),
            disposition.get("approver"),
            disposition.get("verdict_class"),
            effect.get("type"),
            effect.get("status"),
        )
    ]
    if (link := link_of(capsule)) and len(link.parent) + len(link.relation) > MAX_NAME:
        link = Chain(*map(shortened, link))
    by_human = disposition.get("human_disposed") is True
    status = _status(status, effect) if isinstance(capsule.get("effect"), dict) else ""
    return Outline(
        action, operator, agent, time, link, decision, approver, by_human, verdict, kind, status,
        links_of(capsule),
    )  # fmt: skip


def _status(status: str, effect: JsonObject) -> str:
    """As in Class 1, an effect that is neither planned nor shown to have ended was dispatched."""
    confirmed = status == "confirmed" and is_digest(effect.get("response_digest"))
    return status if confirmed or status in ("planned", "failed", "reverted") else "dispatched"


def shortened(name: str) -> str:
    """A name that is cut ends in its digest, so names that differ still do."""
    if len(name) <= MAX_NAME:
        return name
    return f"{name[:MAX_NAME]}…{sha256(name.encode(errors='surrogatepass')).hexdigest()}"
