"""What a reader asks besides the thing to check, and so which checks are owed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..capsule.disclosure import Disclosure
from ..ports import Progress, Verify, quiet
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
        ]
        return {name: why_not for name, given, why_not in options if given}

    def knowing(self, state: TrustState) -> "Question":
        """The same question, from a reader who has learnt this meanwhile."""
        return replace(self, trust=replace(self.trust, known=self.trust.known | state))
