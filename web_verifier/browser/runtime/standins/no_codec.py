"""Stands in for the rarer ways to pack a zip. `zipfile` does without any that it cannot import."""

raise ImportError
