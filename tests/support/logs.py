"""Making capsules and logs."""

import json
import os
import shutil
from contextlib import contextmanager
from itertools import count
from tempfile import TemporaryDirectory
from unittest import mock

import capsulelog
from capsulelog.keys import Signer, load_log_key
from capsuleverify.capsule.canonical import LOCAL_ONLY, capsule_id, without
from capsuleverify.capsule.envelope import make_envelope

PRODUCER, STRANGER = Signer(b"p" * 32), Signer(b"s" * 32)
_numbers = count()


def capsule(name=None, parent=None, relation="follows", verdict="executed", by=PRODUCER, **more):
    """A sealed capsule, with plain digests as capsule-emit writes. Unsigned with `by=None`."""
    draft = {
        "action_id": f"action-{next(_numbers) if name is None else name}",
        "action_type": "decide",
        "operator": "Example Co",
        "developer": "agent 1",
        "timestamp": "2026-03-04T05:06:07Z",
        "disposition": {
            "decision": "accept",
            "approver": "policy",
            "human_disposed": False,
            "verdict_class": verdict,
        },
    }
    if parent:
        draft["chain"] = {"parent_capsule_id": parent["capsule_id"], "relation": relation}
    sealed = capsulelog.seal(draft | more, (by or PRODUCER).seed, plain_digests=True)
    return sealed if by else bare(sealed)


def chain(length, parent=None, **more):
    capsules = []
    for _ in range(length):
        capsules.append(parent := capsule(parent=parent, **more))
    return capsules


def bare(sealed):
    return without(sealed, *LOCAL_ONLY)


def resealed(changed):
    """With a true id, whatever else is wrong with it."""
    return bare(changed) | {"capsule_id": capsule_id(changed)}


def envelope(sealed, signer=PRODUCER):
    return make_envelope(sealed["capsule_id"], signer.public, signer.sign)


def signed(sealed, signer):
    return sealed | {"signature": envelope(sealed, signer).hex(), "key_id": signer.public.hex()}


def ledger(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@contextmanager
def another_machine():
    """One that does not know what any key has signed."""
    with TemporaryDirectory() as state, mock.patch.dict(os.environ, XDG_STATE_HOME=state):
        yield


class Log:
    def __init__(self, home, url="https://log.example/agents", site=None, **options):
        home.mkdir(parents=True, exist_ok=True)
        self.home, self.site, self.key = home, site or home / "site", home / "log.key"
        self.vkey = capsulelog.init(self.site, url, key=self.key, **options)

    @property
    def signer(self):
        return load_log_key(self.key, self.vkey.partition("+")[0])

    def publish(self, *capsules, **options):
        source = ledger(self.home / f"batch-{next(_numbers)}.jsonl", capsules)
        return capsulelog.publish(self.site, source, key=self.key, **options)

    def add(self, *capsules, **options):
        result = self.publish(*capsules, **options)
        assert result, result.reason
        return result

    def verify(self, target, **options):
        target = target["capsule_id"] if isinstance(target, dict) else target
        trust = {} if "policy" in options else {"log_key": self.vkey}
        return capsulelog.verify(target, **{"log": self.site} | trust | options)

    def audit(self, **options):
        trust = {} if "policy" in options else {"log_key": self.vkey}
        return capsulelog.audit(self.site, **trust | options)

    def rotate(self, name, **options):
        """Hand over to a new key file, and go on with that key."""
        new = self.home / name
        result = capsulelog.rotate(self.site, new, **options or {"key": self.key})
        self.key, self.vkey = new, result.details["vkey"]

    def copy(self, name):
        twin = object.__new__(Log)
        twin.__dict__ = self.__dict__ | {"site": self.home / name}
        shutil.copytree(self.site, twin.site)
        return twin

    def keep_checkpoint(self, name="earlier"):
        return shutil.copy(self.site / "checkpoint", self.home / name)

    @contextmanager
    def records(self, path="records/000.json"):
        """Edit the records, as a host could."""
        values = json.loads((self.site / path).read_text())
        yield values
        (self.site / path).write_text(json.dumps(values))
