"""What a reader asks besides the thing to check, and so which checks are owed."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from ..capsule.disclosure import Disclosure
from ..capsule.texts import FindTexts, Text, Texts, no_texts
from ..log.enclosure import Enclosure, open_enclosure
from ..log.permalink import Address
from ..ports import Progress, Verify, quiet
from ..problems import Problem
from .trust import Trust, TrustState


@dataclass(frozen=True)
class Question:
    """The command line and the page each make one of these, and the core does the rest."""

    trust: Trust
    verify: Verify
    live: bool = False
    """The reader said where the log is, so the answer must agree with what it shows now."""
    full_chain: bool = False
    complete: bool = False
    """A store must hold all that the log has from the same signers."""
    disclosures: Sequence[Disclosure] = ()
    progress: Progress = quiet
    texts: Texts | None = None
    """A ledger. A scan accounts for all of it, and one capsule's question takes what it needs."""
    enclosure: Enclosure | Problem | None = None
    """What the reader's link carries. All of it must be used."""
    copies: FindTexts = no_texts
    """Capsules that owe no check here, since they are themselves what the reader asks about."""

    def owed(self) -> dict[str, str]:
        """The check that each option owes, with what to say if the thing given cannot answer it.

        Every report on a reader's question starts from this, so no input can pass over an option.
        """
        trust, policy = self.trust, self.trust.policy
        keyed = trust.origin == "supplied" and (policy or trust.bare_keys)
        options = [
            ("key", keyed, "you gave a log's key, and this is not signed by any log"),
            ("log", self.live, "you gave a log's address, and this cannot be compared with it"),
            ("history", trust.since, "this cannot be joined to your earlier checkpoint"),
            (
                "producer",
                trust.producers,
                "this shows no producer's signature; give the evidence file",
            ),
            ("witnesses", policy and not policy.is_met(()), "this shows no witness's cosignature"),
            ("service", trust.services, "this carries no receipt from a service that you trust"),
            ("disclosure", self.disclosures, "a disclosed value needs the text of one capsule"),
            ("chain", self.full_chain, "this does not show the chain; give the log's address"),
            ("complete", self.complete, "this does not account for the whole log"),
            ("texts", self.texts is not None, "your texts cannot be compared with this"),
            ("link", self.enclosure, "what the link carries is not about this"),
        ]
        return {name: why_not for name, given, why_not in options if given}

    def texts_of(self, capsule_ids: Collection[str]) -> Sequence[Text]:
        """All that the reader has of these capsules, from any source."""
        enclosed = self.enclosure.texts if isinstance(self.enclosure, Enclosure) else None
        sources = [texts.find for texts in (self.texts, enclosed) if texts]
        return [text for find in (*sources, self.copies) for text in find(capsule_ids)]

    def opening(self, link: Address) -> "Question":
        """The same question, about all that a link carries."""
        return self if link.show is None else replace(self, enclosure=open_enclosure(link))

    def knowing(self, state: TrustState) -> "Question":
        """The same question, from a reader who has learnt this meanwhile."""
        return replace(self, trust=replace(self.trust, known=self.trust.known | state))
