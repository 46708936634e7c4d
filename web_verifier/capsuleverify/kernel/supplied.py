"""The verdict on what a reader holds: their own copies of capsules, and private values."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from ..capsule.candidate import Candidate
from ..capsule.canonical import json_digest, pruned
from ..capsule.disclosure import Digest, Disclosure, Revealed, digests_of, judge, reveal
from ..capsule.findings import Finding, problems_of
from ..problems import Contradiction, Malformed, Unproven
from ..strictjson import JsonObject
from ..text import counted
from .report import Checklist, Told


class Compared(NamedTuple):
    """One disclosed value's finding."""

    member: str
    code: str
    detail: str


class Disclosures(NamedTuple):
    """Every comparison that a report made."""

    disclosures: list[Compared]


def check_disclosures(
    capsule: JsonObject, disclosures: Sequence[Disclosure], checks: Checklist
) -> None:
    """A value that differs from its digest contradicts. One with no digest is unproven."""
    if not disclosures:
        return
    earlier = checks.learnt(Disclosures)
    results = [Compared(one.member, *judge(capsule, one)) for one in disclosures]
    for _, code, detail in results:
        if code != "disclosure_match":
            kind = Contradiction if code == "disclosure_mismatch" else Unproven
            checks.problem("disclosure", kind(detail, code))
    results = checks.learn(
        Disclosures([*(earlier.disclosures if earlier else ()), *results])
    ).disclosures
    checks.ran("disclosure", "; ".join(result.detail for result in results[:5]))


@dataclass(frozen=True)
class Value:
    """A raw value that is proved to be behind one of a capsule's digests."""

    capsule_id: str
    entry: int
    member: str
    """The digest's name, such as `agent_input`."""
    digest: str
    value: Any
    identity: str = field(repr=False)
    """It is equal for equal values, however their digests were salted or blinded."""
    made: Digest = field(repr=False)
    """How the digest was made, which a capsule that only copies it does not say."""

    def may_be(self, other: "Value") -> bool:
        """Whether they are equal, as far as their digests cover them.

        Only a salted digest leaves out null and empty members. Otherwise those count.
        """
        if self.identity == other.identity:
            return True
        if self.made.salt is None and other.made.salt is None:
            return False
        return json_digest(pruned(self.value)) == json_digest(pruned(other.value))


@dataclass(frozen=True)
class ValueFacts(Told):
    """The values that came in a link or an evidence file, once for each digest of them."""

    values: list[Value]
    unshown: Mapping[str, set[str]] = field(repr=False, default_factory=dict)
    """By capsule id, the names of the digests that came with no value."""


def check_values(
    offered: Iterable[tuple[str, Any]], capsules: Mapping[int, JsonObject], checks: Checklist
) -> dict[str, Any]:
    """Hold values to the digests that they are offered under. `capsules` are by their entries.

    Returns those that hold, as they were offered.
    """
    held = [(at, *named) for at, one in capsules.items() for named in digests_of(one).items()]
    # An approval may have a copy of another capsule's digest, and not say how that was made.
    own = {one.hex for _, name, one in held if name != "approved_input"}
    ways: dict[str, dict[Digest, None]] = {}
    for *_, one in held:
        ways.setdefault(one.hex, {})[one] = None
    proved: dict[str, Any] = {}
    revealed: dict[str, tuple[Digest, Revealed]] = {}
    for claimed, value in offered:
        if found := _reveal_any(ways.get(claimed, ()), value):
            proved[claimed], revealed[claimed] = value, found
        elif claimed in own:
            other = f"a value is not the one behind the digest {claimed[:12]} that it came with"
            checks.problem("shown_values", Contradiction(other, "other_value"))
        else:
            stray = f"no capsule that was read confirms the value for the digest {claimed[:12]}"
            checks.problem("shown_values", Unproven(stray, "unused"))
    identities = {digest: json_digest(one.value) for digest, (_, one) in revealed.items()}
    values = []
    unshown: dict[str, set[str]] = {}
    for at, name, one in held:
        capsule_id = capsules[at]["capsule_id"]
        if one.hex in revealed:
            made, (value,) = revealed[one.hex]
            values.append(Value(capsule_id, at, name, one.hex, value, identities[one.hex], made))
        else:
            unshown.setdefault(capsule_id, set()).add(name)
    checks.learn(ValueFacts(values, unshown))
    checks.ran("shown_values", counted(len(set(identities.values())), "value"))
    return proved


def _reveal_any(ways: Iterable[Digest], value: Any) -> tuple[Digest, Revealed] | None:
    """How a digest was made from this value, of the ways that capsules say it was."""
    with suppress(Malformed):
        # A copy that does not mention the blinding would have the nonce shown as a field.
        for digest in sorted(ways, key=lambda one: one.blinded_by is None):
            if found := reveal(digest, value):
                salted = json_digest(value) != digest.hex
                return digest if salted else digest._replace(salt=None), found
    return None


class Described(NamedTuple):
    """One supplied capsule, as results list it."""

    where: str
    action_id: str | None
    capsule_id: str | None
    ok: bool
    signers: list[bytes]
    findings: list[Finding]


class Listing(Protocol):
    """The part of `list` that a listing needs, so that a long one can be kept on disk."""

    def append(self, item: Described, /) -> None:
        """Keep one more."""

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Described]: ...


class Supplied(NamedTuple):
    """Every capsule of the input, in its order."""

    capsules: Listing


def describe(candidate: Candidate) -> Described:
    """A candidate without its text."""
    signers = sorted(set(candidate.envelopes.values()))
    names = candidate.where, candidate.action_id, candidate.capsule_id
    return Described(*names, candidate.ok, signers, candidate.findings)


def check_supplied(
    candidates: Iterable[Candidate], checks: Checklist, into: Listing | None = None
) -> Listing:
    """Record each one's errors under the check `input`, and compare what it discloses."""
    listed: Listing = [] if into is None else into
    for one in candidates:
        listed.append(describe(one))
        for problem in problems_of(one.findings):
            checks.problem("input", problem, one.where)
        if one.disclosures and one.text:
            check_disclosures(json.loads(one.text), one.disclosures, checks)
    checks.learn(Supplied(listed))
    if listed:
        unsigned = sum(not one.signers for one in listed)
        nobody = f", of which nobody signed {unsigned:,}" if unsigned else ""
        checks.ran("input", counted(len(listed), "capsule") + nobody)
    else:
        checks.problem("input", Unproven("there is no capsule in the input", "no_capsule"))
    return listed
