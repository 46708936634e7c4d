"""A private log, written as its format says."""

from support.forger import Forger
from support.logs import Log


def private_log(home, *capsules, **options):
    log = Log(home, **options)
    add_privately(log, *capsules)
    return log


def add_privately(log, *capsules, **changes):
    forger = Forger(log)
    for one in capsules:
        forger.capsule(one, private=True, **changes)
