"""What a reader asks besides the thing to check, and the means to answer."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..capsule.disclosure import Disclosure
from ..log.site import Site
from ..ports import Progress, Verify, quiet
from .trust import Trust


@dataclass(frozen=True)
class Question:
    """The command line and the page each make one of these, and the core does the rest."""

    trust: Trust
    verify: Verify
    site: Site | None = None
    """The log, if the reader said where it is."""
    full_chain: bool = False
    complete: bool = False
    """A store must hold all that the log has from the same signers."""
    disclosures: Sequence[Disclosure] = ()
    progress: Progress = quiet
