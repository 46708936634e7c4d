"""Which logs and witnesses a reader trusts (c2sp.org/tlog-policy).

log <vkey> [url]
witness <name> <vkey> [url]
group <name> all|any|<k> <member>...
quorum <name>|none
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from ..problems import Malformed
from ..text import quoted
from .note import COSIGNATURE_V1, ED25519, VerifierKey, parse_vkey

MAX_POLICY_BYTES = 1024 * 1024
MAX_DEFINITIONS = 256


class Party(NamedTuple):
    """A log or a witness."""

    key: VerifierKey
    url: str | None = None


class Group(NamedTuple):
    """Witnesses or groups, of which `threshold` must have cosigned."""

    threshold: int
    members: list[str]


@dataclass
class Policy:
    """The logs that a reader trusts, and the witnesses that they require."""

    logs: list[Party] = field(default_factory=list)
    witnesses: dict[str, Party] = field(default_factory=dict)
    groups: dict[str, Group] = field(default_factory=dict)
    quorum: str = "none"

    @property
    def log_keys(self) -> set[VerifierKey]:
        return {log.key for log in self.logs}

    def is_met(self, cosigners: Collection[str]) -> bool:
        """Whether the witnesses with these names are a quorum."""
        met = {"none", *(name for name in cosigners if name in self.witnesses)}
        for name, group in self.groups.items():  # a group names only what precedes it
            if len(met.intersection(group.members)) >= group.threshold:
                met.add(name)
        return self.quorum in met


def key_policy(vkey: str) -> Policy:
    """Trust one log key, and ask for no witness."""
    return Policy([Party(_key(vkey.strip(), for_log=True))])


def parse_policy(text: str) -> Policy:
    """Raises `Malformed`, with the number of the line that is at fault."""
    if len(text) > MAX_POLICY_BYTES:
        raise Malformed("the policy is over the limit of 1 MiB")
    policy, quorums = Policy(), 0
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if re.search(r"[\x00-\x08\x0b-\x1f\x7f]", line):
                raise Malformed("it has a control character")
            words = re.findall(r"[^ \t]+", line)
            if words and not words[0].startswith("#"):
                _define(policy, words)
                quorums += words[0] == "quorum"
        except Malformed as error:
            raise Malformed(f"policy line {number}: {error}") from None
    if quorums != 1:
        raise Malformed("a policy has exactly one quorum line, such as “quorum none”")
    return policy


def _define(policy: Policy, words: list[str]) -> None:
    names = {*policy.witnesses, *policy.groups}
    match words:
        case ["witness" | "group", name, *_] if name in names or name == "none":
            raise Malformed(f"the name {quoted(name)} is taken")
        case ["log", vkey, *url] if len(url) <= 1:
            policy.logs.append(_party(_key(vkey, for_log=True), url, policy.logs))
        case ["witness", name, vkey, *url] if len(url) <= 1:
            others = policy.witnesses.values()
            policy.witnesses[name] = _party(_key(vkey, for_log=False), url, others)
        case ["group", name, threshold, *members] if members:
            free = names.difference(*(group.members for group in policy.groups.values()))
            for member in members:
                if member not in free:
                    raise Malformed(
                        f"{quoted(member)} is not defined yet, or is in a group already"
                    )
                free.remove(member)
            policy.groups[name] = Group(_threshold(threshold, len(members)), members)
        case ["quorum", name]:
            if name not in names and name != "none":
                raise Malformed(f"{quoted(name)} is not defined yet")
            policy.quorum = name
        case _:
            raise Malformed("it is not a well-formed log, witness, group or quorum line")
    if len(policy.logs) + len(policy.witnesses) + len(policy.groups) > MAX_DEFINITIONS:
        raise Malformed(f"a policy may have at most {MAX_DEFINITIONS} logs, witnesses and groups")


def _key(vkey: str, *, for_log: bool) -> VerifierKey:
    """Ed25519 has one type for logs and another for witnesses. ML-DSA-44 has one for both."""
    key = parse_vkey(vkey)
    if key.kind == (COSIGNATURE_V1 if for_log else ED25519):
        raise Malformed(f"that vkey is not of a type for a {'log' if for_log else 'witness'}")
    return key


def _party(key: VerifierKey, url: list[str], others: Collection[Party]) -> Party:
    if any(other.key.public == key.public for other in others):
        raise Malformed("that public key is listed already")
    return Party(key, *url)


def _threshold(word: str, members: int) -> int:
    number = int(word) if re.fullmatch(r"[0-9]{1,9}", word) else 0
    number = {"all": members, "any": 1}.get(word, number)
    if not 1 <= number <= members:
        raise Malformed(f"the threshold must be all, any or a number from 1 to {members}")
    return number
