"""Why a check did not pass. The kind of problem decides between `failed` and `incomplete`."""


class Problem(Exception):
    """A check did not pass. The message is for people, and the `code` for programs."""

    code = "problem"

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code or self.code

    def __reduce__(self) -> tuple[object, ...]:
        """A worker hands problems back pickled, whatever arguments their class was made with."""
        return Exception.__new__, (type(self), *self.args), vars(self)


class Contradiction(Problem):
    """The evidence is at odds with itself or with what the reader trusts: `failed`."""

    code = "contradiction"


class Unproven(Problem):
    """Nothing contradicts, but the evidence is not all there: `incomplete`."""

    code = "unproven"


class Missing(Unproven):
    """The host says that it has no such file."""

    code = "missing"


class TooLarge(Unproven):
    """A file is longer than its reader was willing to take."""

    code = "too_large"


class Malformed(Contradiction):
    """Bytes are not in the format that they must have.

    Inside signed data this is a contradiction. A whole file of the wrong kind, such as an error
    page served in place of a tile, accuses nobody, so whoever fetches it raises `Unproven` instead.
    """

    code = "malformed"
