"""An empty answer's near misses, in words."""

from ..text import counted, quoted
from ..trails.near_misses import MOST_COUNTED, NearMiss


def near_miss_in_words(miss: NearMiss) -> str:
    """One change to a command's options, and what it would find."""
    found = counted(miss.trails, "trail") + " or more" * (miss.trails == MOST_COUNTED)
    if miss.value is None:
        return f"Without --{miss.term}, the question finds {found}."
    return f"The log has the {miss.term} {quoted(miss.value, 200)}, which finds {found}."
