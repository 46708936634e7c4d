"""The three ways in which bytes disappoint a verifier."""


class Problem(Exception):
    """A check did not pass. The message is a sentence for the reader."""


class Contradiction(Problem):
    """The evidence is at odds with itself or with what the reader trusts: `failed`."""


class Unproven(Problem):
    """Nothing contradicts, but the evidence is not all there: `incomplete`."""


class Missing(Unproven):
    """The host says that it has no such file."""


class TooLarge(Unproven):
    """A file is longer than its reader was willing to take."""


class Malformed(Contradiction):
    """Bytes are not in the format that they must have.

    Inside signed data this is a contradiction. A whole file of the wrong kind, such as an error
    page served in place of a tile, accuses nobody, so whoever fetches it raises `Unproven` instead.
    """
