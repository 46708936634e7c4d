"""Pickles for our own workers and scratch files. Nothing from outside is ever unpickled."""

import pickle
from io import BytesIO
from typing import Any


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """A named tuple travels as a plain one, and is made again without running any Python."""
        if isinstance(value, tuple):
            return tuple.__new__, (type(value), value[:])
        return NotImplemented


def pickled(value: object) -> bytes:
    """As `pickle.dumps`, but quicker for the many named tuples of a batch."""
    buffer = BytesIO()
    _Pickler(buffer).dump(value)
    return buffer.getvalue()
