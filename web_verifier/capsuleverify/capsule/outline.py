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
    approver_name: str = ""
    """Who decided, or under what authority, as the capsule claims."""
    action_digest: str = ""
    """On a human's decision, the digest of what was decided on."""
    input_digests: tuple[str, ...] = ()
    """Those of its input and its request, unless they are salted."""
    lapsed: bool = False
    """The hold had run out when the human answered, so even an approval is written as a denial."""
    model: str = ""
    epoch: str = ""


def outline_of(capsule: JsonObject) -> Outline:
    """The outline of any JSON object, whether or not it is a sound capsule."""
    disposition, effect = block(capsule, "disposition"), block(capsule, "effect")
    attestation = block(capsule, "model_attestation")
    compute = block(attestation, "compute_attestation")
    if (link := link_of(capsule)) and len(link.parent) + len(link.relation) > MAX_NAME:
        link = Chain(*map(shortened, link))
    by_human = disposition.get("human_disposed") is True
    inputs = compute.get("agent_input_digest"), effect.get("request_digest")
    return Outline(
        _name(capsule.get("action_id")),
        _name(capsule.get("operator")),
        _name(capsule.get("developer")),
        _name(capsule.get("timestamp")),
        link,
        _name(disposition.get("decision")),
        _name(disposition.get("approver")),
        by_human,
        _name(disposition.get("verdict_class")),
        _name(effect.get("type")),
        _status(effect) if isinstance(capsule.get("effect"), dict) else "",
        links_of(capsule),
        (_approver(compute) if by_human else "") or _name(disposition.get("authority")),
        digest if by_human and is_digest(digest := compute.get("action_digest", "")) else "",
        () if "digest_salt" in compute else tuple(filter(is_digest, inputs)),
        by_human and block(compute, "resume_check").get("ok") is False,
        _name(attestation.get("model_id")),
        _name(capsule.get("epoch_id")),
    )


def _name(value: object) -> str:
    return shortened(value) if isinstance(value, str) else ""


def _approver(compute: JsonObject) -> str:
    """The draft has no member for the name. These are where capsule-emit writes it."""
    return _name(compute.get("approver_id") or block(compute, "dapr_agents").get("approver_id"))


def _status(effect: JsonObject) -> str:
    """As in Class 1, an effect that is neither planned nor shown to have ended was dispatched."""
    status = _name(effect.get("status"))
    confirmed = status == "confirmed" and is_digest(effect.get("response_digest"))
    return status if confirmed or status in ("planned", "failed", "reverted") else "dispatched"


def shortened(name: str) -> str:
    """A name that is cut ends in its digest, so names that differ still do."""
    if len(name) <= MAX_NAME:
        return name
    return f"{name[:MAX_NAME]}…{sha256(name.encode(errors='surrogatepass')).hexdigest()}"
