"""A notice is an entry, so a revert cannot take one back, even across a change of key."""

import pytest

import capsulelog
from capsulelog.errors import CapsulelogError, Refused
from log.repositories import HUNG_UP, at_push
from support.logs import PRODUCER, another_machine, capsule


def add_producer(log, **options):
    capsulelog.add_producer(log.site, PRODUCER.public.hex(), key=log.key, **options)


def name_recovery_key(log, **options):
    capsulelog.recovery_key(log.site, log.home / "recovery.key", key=log.key, **options)


def rotate(log, **options):
    capsulelog.rotate(log.site, log.home / "next.key", key=log.key, **options)


def recover(log, **options):
    recovery = log.home / "recovery.key"
    capsulelog.rotate(log.site, log.home / "next.key", recovery_key=recovery, **options)


@pytest.mark.parametrize("command", [add_producer, rotate, recover])
@pytest.mark.parametrize("root_arrives", [True, False])
def test_neither_key_signs_that_size_again(remote, first, command, root_arrives):
    name_recovery_key(first, push=True)
    if root_arrives:
        command(first, push=True)
        remote.revert("HEAD", "HEAD~")
    else:
        with at_push(2, lambda push: HUNG_UP), pytest.raises(CapsulelogError, match="finish it"):
            command(first, push=True)
        remote.revert("HEAD")
    runner, tip = remote.log("runner", "--depth=1"), remote.tip()
    for again in (lambda log, **options: log.add(capsule(), **options), command):
        with another_machine(), pytest.raises(Refused, match="signed 3 in commit"):
            again(runner, push=True)
    assert remote.tip() == tip
    assert b"\n2\n" in (runner.site / "checkpoint").read_bytes()


def test_against_follows_a_handover_in_both_directions(log):
    log.add(capsule())
    before = log.copy("before")
    log.rotate("next.key")
    with another_machine():
        with pytest.raises(Refused, match="signed 2 at "):
            before.add(capsule(), against=log.site, first_deployment=True)
        log.add(capsule(), against=before.site)
