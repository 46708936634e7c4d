"""Stands in for `logging`, which asyncio imports for the threads that a browser does not have."""

DEBUG = 10


def getLogger(_: str) -> None:
    return None
