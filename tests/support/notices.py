"""Notices made by hand, so that they can break the rules."""

from capsulelog.keys import NoteKey
from capsuleverify.log.entry import Author
from capsuleverify.log.notice import (
    HANDOVER,
    RECOVERY,
    Appointment,
    Consent,
    make_notice,
    parse_notice,
)
from capsuleverify.tlog.merkle import leaf_hash

URL, ORIGIN, TIME = "https://log.example/agents/", "log.example/agents", 1_800_000_000


def key(name):
    return NoteKey(ORIGIN, seed=name.encode().ljust(32))


def notice(body, by, size=7, root=bytes(32), heads=None, issuer=URL):
    author = Author(issuer, TIME, heads or {}, by.public, by.sign)
    return parse_notice(make_notice(body, size, root, author))


def appoint(kind, appointed, by, consenting=None, after=None, size=None, root=bytes(32), **more):
    size = size if size is not None else after.position + 5 if after else 5
    body = Appointment(kind, appointed.public, after and leaf_hash(after.data), None)
    if consenting:
        signature = consenting.sign(body.terms(ORIGIN, size, root))
        body = body._replace(consent=Consent(consenting.public, signature))
    return notice(body, by, size, root, **more)


def handover(to, consenting, after=None, **more):
    return appoint(HANDOVER, to, to, consenting, after, **more)


def recovery(named, by, consenting=None, after=None, **more):
    return appoint(RECOVERY, named, by, consenting, after, **more)
