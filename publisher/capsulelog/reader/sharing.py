"""What a link or an evidence file shows its reader: one action's capsules, and values of theirs.

Links may join other actions to that one. Their texts stay out unless the sender asks for them.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

from capsuleverify.ask import ask_log
from capsuleverify.capsule import disclosure
from capsuleverify.capsule.class1 import check_loggable
from capsuleverify.capsule.disclosure import Digest, Disclosure, digests_of, judge, reveal
from capsuleverify.capsule.links import answers, links_of
from capsuleverify.gather.site import Site
from capsuleverify.inputs.values import Values
from capsuleverify.kernel.capsule import CapsuleFacts
from capsuleverify.kernel.links import MAX_MEMBERS
from capsuleverify.kernel.question import Question
from capsuleverify.kernel.trust import Trust, parse_trust
from capsuleverify.log.enclosure import enclose
from capsuleverify.log.permalink import permalink
from capsuleverify.present.values import fields_of
from capsuleverify.problems import Malformed, TooLarge
from capsuleverify.strictjson import JsonObject
from capsuleverify.text import counted, quoted, visible
from capsuleverify.tlog.note import VerifierKey
from capsuleverify.trails.trail import NO_KEYS, KnownKeys

from ..errors import CapsulelogError, about
from ..intake.inputs import Inputs
from ..keys.signatures import verify_here
from ..system.files import StrPath, read_bytes
from ..system.loop import wait
from .own_action import Joined, OwnAction, own_action
from .texts import Ledger, open_texts
from .values import open_values

_SAFE_LENGTH = 2000

Disclose = Mapping[str, StrPath | bytes]
"""Files or their content, each under the name of the digest that it should match."""


class Shown(NamedTuple):
    """What is to go in a link or a file."""

    capsules: dict[str, JsonObject]
    values: dict[str, Any]
    """By their digests."""
    said: list[str]
    """A line for each value, for the sender to read."""
    warnings: list[str]


class Sender(NamedTuple):
    """What the sender has, and has chosen to show."""

    ledger: Ledger | None = None
    values: Values | None = None
    disclosures: Sequence[Disclosure] = ()
    other_actions: bool = False

    def choose(self, subject: str, joined: Mapping[str, Joined], known: KnownKeys) -> Shown:
        """`joined` are in log order, by their ids."""
        own = own_action(subject, joined, known)
        values = self._values_of(own)
        every = {name: one.capsule for name, one in joined.items() if one.capsule}
        warnings = list(self.values.warnings) if self.values else []
        if self.values and not values:
            warnings.append("None of the values is behind a digest of this action.")
        for name in filter(own.of_other_keys.__contains__, own.capsules):
            digests = digests_of(own.capsules[name]).values()
            if self._kept(one for one in digests if one.hex not in values):
                warnings.append(
                    f"A value was left out, since its digest is only in {name[:12]}, which is not "
                    "logged under a key of this action's agent. To show it, use --disclose."
                )
        said = _in_words(own.capsules.values(), values)
        return Shown(every if self.other_actions else own.capsules, values, said, warnings)

    def _kept(self, digests: Iterable[Digest]) -> list[Any]:
        found = map(self.values.find, digests) if self.values else ()
        return [kept.disclosed for kept in found if kept]

    def _values_of(self, own: OwnAction) -> dict[str, Any]:
        """Each value under every digest that it is behind, since each salt gives another."""
        capsules = list(own.capsules.values())
        digests = [digest for capsule in capsules for digest in digests_of(capsule).values()]
        offered = [_matching(one, capsules) for one in self.disclosures]
        # Anyone can copy a digest, so another key's capsule must not choose what is disclosed.
        for name, capsule in own.capsules.items():
            if name not in own.of_other_keys:
                offered += self._kept(digests_of(capsule).values())
        found: dict[str, Any] = {}
        for digest in digests:
            for value in offered:
                if _is_behind(digest, value):
                    found.setdefault(digest.hex, value)
        return found


@contextmanager
def open_sender(
    texts: Inputs | None,
    values: StrPath | Iterable[StrPath] | None,
    disclose: Disclose | None,
    *,
    other_actions: bool,
) -> Iterator[Sender]:
    """From the options that `link` and `export` share."""
    disclosures = read_disclosures(disclose or {})
    with ExitStack() as stack:
        ledger = stack.enter_context(open_texts(texts))
        kept = stack.enter_context(open_values(values)) if values else None
        yield Sender(ledger, kept, disclosures, other_actions)


def read_disclosures(values: Disclose) -> list[Disclosure]:
    """What `--disclose` names."""
    found = []
    for name, given in values.items():
        in_memory = isinstance(given, bytes)
        data = (
            given
            if isinstance(given, bytes)
            else read_bytes(given, disclosure.MAX_DISCLOSURE_BYTES)
        )
        with about(name if in_memory else given):
            found += disclosure.from_file(name, data)
    return found


class MadeLink(NamedTuple):
    """A link, and what its sender should know."""

    url: str
    disclosed: Sequence[str] = ()
    """A line for each capsule and value that it carries."""
    warnings: Sequence[str] = ()


def link_showing(
    capsule_id: str, sender: Sender, site: Site, home: str, key: VerifierKey, *, private: bool
) -> MadeLink:
    """The trail is what the log has of it, and what the sender's ledger has besides."""
    question = Question(Trust(parse_trust(str(key))), verify_here, texts=sender.ledger)
    report = wait(ask_log(site, capsule_id, question))
    if report.verdict == "failed":
        raise CapsulelogError(f"no link was made, since it would fail: {report.reason}")
    facts = report.learnt(CapsuleFacts)
    joined = joined_in_log(facts) if facts else {}
    if sender.ledger:
        joined = _with_unlogged(capsule_id, joined, sender.ledger, private=private)
    if capsule_id not in joined or joined[capsule_id].capsule is None:
        raise CapsulelogError(f"the text of {capsule_id} is not at hand; give it with --texts")

    known = KnownKeys(producers=facts.view.producers) if facts else NO_KEYS
    shown = sender.choose(capsule_id, joined, known)
    carried = shown.capsules if sender.ledger else {}
    try:
        url = permalink(home, capsule_id, str(key), enclose(carried.values(), shown.values))
    except TooLarge as error:
        file = "send an evidence file: capsulelog export ID --log LOG -o FILE.json"
        raise CapsulelogError(f"{error}; {file}, with the same options") from None
    hidden = [name for name, one in joined.items() if not (one.published or name in carried)]
    warnings = [*shown.warnings, *why_unknown(joined, hidden, "the link")]
    if len(url) > _SAFE_LENGTH:
        warnings.append(f"The link has {len(url):,} characters, and some mail programs cut it.")
    return MadeLink(url, [*capsules_in_words(carried.values()), *shown.said], warnings)


def joined_in_log(facts: CapsuleFacts) -> dict[str, Joined]:
    """Those that a verification read."""
    joined = {}
    for logged in (one.logged for one in facts.members):
        published = any(entry.outline and not entry.supplied for entry in logged.entries)
        joined[logged.capsule_id] = Joined(logged.capsule, logged.signers, published)
    return joined


def _with_unlogged(
    subject: str, logged: Mapping[str, Joined], ledger: Ledger, *, private: bool
) -> dict[str, Joined]:
    """With those that only the ledger has so far. It stops just past what a reader would read."""
    joined, waiting = dict(logged), list(dict.fromkeys([subject, *logged]))
    seen = set(waiting)
    for capsule_id in waiting:
        if len(joined) > MAX_MEMBERS:
            break
        for text in () if capsule_id in logged else ledger.find([capsule_id]):
            if not (checked := check_loggable(text.capsule)).ok:
                why = next(one for one in checked.findings if one.severity == "error")
                raise CapsulelogError(f"{text.where}: {why}")
            joined[capsule_id] = Joined(text.capsule, published=not private, logged=False)
        links = links_of(joined[capsule_id].capsule) if capsule_id in joined else ()
        near = [*(target for target, kind in links if answers(kind)), *ledger.answering(capsule_id)]
        waiting += (one for one in dict.fromkeys(near) if one not in seen)
        seen.update(near)
    return joined


def why_unknown(joined: Mapping[str, Joined], hidden: Iterable[str], what: str) -> list[str]:
    """Warnings, if the reader of `what` will lack the texts of these capsules."""
    hidden = list(hidden)
    others = sum(joined[name].capsule is not None for name in hidden)
    unknown = "So its reader will be told `incomplete`, and that the outcome is unknown"
    warnings = []
    if lacking := [name for name in hidden if joined[name].capsule is None]:
        warnings.append(
            f"The log has {counted(len(lacking), 'capsule')} that may be of this action, and whose "
            f"text you did not give, such as {lacking[0]}. {unknown}. Add it with --texts."
        )
    if others:
        warnings.append(
            f"Links join this action to {counted(others, 'capsule')} that may be of other "
            f"actions, which {what} leaves out. {unknown}. To show those too, use --other-actions."
        )
    if len(joined) > MAX_MEMBERS:
        warnings.append(
            f"Over {MAX_MEMBERS} capsules are joined to this one: too many to tell the outcome."
        )
    return warnings


def capsules_in_words(capsules: Iterable[JsonObject]) -> list[str]:
    """A line for each, for the sender to read."""
    return [f"the capsule {one['capsule_id'][:12]}, {quoted(one['action_id'])}" for one in capsules]


def _is_behind(digest: Digest, value: Any) -> bool:
    with suppress(Malformed):
        return reveal(digest, value) is not None
    return False


def _matching(given: Disclosure, capsules: Sequence[JsonObject]) -> Any:
    """The reading of a file that is behind the digest of its name, in any of the capsules."""
    holding = [one for one in capsules if given.member in digests_of(one)]
    for capsule in holding if given.eligible else ():
        for _, value in given.readings:
            if _is_behind(digests_of(capsule)[given.member], value):
                return value
    why = judge((holding or capsules)[0], given)[1]
    raise CapsulelogError(f"nothing was disclosed: in this action, {why}")


def _in_words(capsules: Iterable[JsonObject], values: Mapping[str, Any]) -> list[str]:
    lines = []
    for capsule in capsules:
        for name, digest in digests_of(capsule).items():
            if digest.hex in values and (found := reveal(digest, values[digest.hex])):
                fields = (": ".join(filter(None, field)) for field in fields_of(found.value))
                lines.append(f"the value of {name} ({visible(', '.join(fields), 200)})")
    return list(dict.fromkeys(lines))
