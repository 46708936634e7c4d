"""Each way in which either push of an append can end. None leaves two roots for one size."""

import signal
import subprocess

import pytest

import capsulelog
from capsulelog.errors import CapsulelogError, Refused
from capsulelog.log import journal, pushing
from log.history import ids
from log.repositories import HUNG_UP, at_push, commit_all, git, push_to, sizes_signed
from support import warm
from support.logs import another_machine, capsule, ledger

JOB, ROOT = 1, 2
"""The two pushes of an append."""


def fails(log, reason, *capsules, error=CapsulelogError, push=True):
    with pytest.raises(error, match=reason):
        log.add(*capsules or [capsule()], push=push)


def goes_on(remote, first, *expected):
    """A fresh runner publishes, and then the first checkout does."""
    runner = remote.log("runner", "--depth=1")
    with another_machine():
        runner.add(one := capsule(), push=True)
    first.add(two := capsule(), push=True)
    assert remote.published()[1:] == ids(*expected, one, two)
    assert sizes_signed(remote.path, first.site, runner.site)[-1] == 3 + len(expected)


def refusing(remote):
    def stand_in(push):
        remote.hook("pre-receive", "echo protected branch; exit 1")
        try:
            return push()
        finally:
            remote.hook("pre-receive", "true")

    return stand_in


def test_a_refused_job_signs_nothing_and_binds_nobody(remote, first):
    with at_push(JOB, refusing(remote)):
        fails(first, "nothing was published")
    assert sizes_signed(first.site, remote.path) == [1]
    first.add(offline := capsule(), push=False)
    commit_all(first.site)
    first.add(push=True)
    goes_on(remote, first, offline)


def test_a_refused_root_is_signed_again_to_the_same_bytes(remote, first):
    with at_push(ROOT, refusing(remote)):
        fails(first, "(?s)will finish it.*protected branch", victim := capsule())
    assert sizes_signed(first.site) == [1, 2]
    goes_on(remote, first, victim)


@pytest.mark.parametrize("number", [JOB, ROOT])
@pytest.mark.parametrize("arrives", [False, True])
def test_the_network_goes_down(remote, first, number, arrives):
    away, elsewhere = remote.path.with_name("away"), first.copy("elsewhere")

    def cut_off(push):
        if arrives:
            push()
        remote.path.rename(away)
        return HUNG_UP

    with at_push(number, cut_off):
        fails(first, "`publish --push`", victim := capsule())
    fails(elsewhere, "signed 2", error=Refused, push=False)
    if number == JOB:
        fails(first, "signed 2.*--push", error=Refused, push=False)
    away.rename(remote.path)
    goes_on(remote, first, *[victim] * (arrives or number == ROOT))


@pytest.mark.parametrize("rival", [False, True])
def test_a_job_that_lands_after_we_gave_up(remote, first, rival):
    late = []
    with at_push(JOB, lambda push: late.append(push) or HUNG_UP):
        fails(first, "may have reached the branch", victim := capsule())
    fails(first, "may have signed 2", error=Refused, push=False)
    if rival:
        first.add(victim := capsule(), push=True)
    assert bool(late[0]().returncode) == rival
    goes_on(remote, first, victim)


@pytest.mark.parametrize("number", [JOB, ROOT])
def test_the_checkout_cannot_follow(remote, first, number):
    lock, elsewhere = first.site.parent / ".git/index.lock", first.copy("elsewhere")
    with at_push(number, lambda push: lock.touch() or push()):
        fails(first, "(?s)will finish it.*index.lock", victim := capsule())
    fails(elsewhere, "signed 2", error=Refused, push=False)
    if number == JOB:
        with another_machine():
            fails(first, "signed 2 in commit", error=Refused, push=False)
    lock.unlink()
    goes_on(remote, first, victim)


@pytest.mark.parametrize("number", [JOB, ROOT])
def test_killed_as_soon_as_it_has_landed(remote, first, number):
    script = f"""
import os, sys
from capsulelog.cli import main
pushes = []
def watch(event, arguments):
    if event == "subprocess.Popen":
        if len(pushes) == {number}:
            os.kill(os.getpid(), 9)
        pushes.extend(word for word in arguments[1] if word == "push")
sys.addaudithook(watch)
main()
"""
    source = ledger(first.home / "victim.jsonl", [victim := capsule()])
    arguments = ["publish", first.site, source, "--push", "--key", first.key]
    assert subprocess.run([*warm.command(script), *arguments]).returncode == -signal.SIGKILL
    goes_on(remote, first, victim)


@pytest.mark.parametrize("number", [JOB, ROOT])
def test_an_unrelated_commit_gets_in_first(remote, first, number):
    def overtaken(push):
        (colleague := remote.clone("colleague")).joinpath("notes").touch()
        commit_all(colleague)
        git(colleague, "push")
        return push()

    with at_push(number, overtaken):
        first.add(one := capsule(), push=True)
    goes_on(remote, first, one)


def test_a_rival_finishes_our_job(remote, first):
    def overtaken(push):
        with another_machine():
            remote.log("rival").add(quick, push=True)
        return push()

    slow, quick = capsule(), capsule()
    with at_push(ROOT, overtaken):
        assert first.add(slow, push=True).details["added"] == 1
    goes_on(remote, first, slow, quick)


def test_the_job_is_reverted_before_its_root_is_pushed(remote, first):
    with at_push(ROOT, lambda push: remote.revert("HEAD") or push()):
        fails(first, "revert that revert", victim := capsule(), error=Refused)
    with another_machine():
        fails(remote.log("fresh"), "revert that revert", error=Refused)
    remote.revert("HEAD")
    goes_on(remote, first, victim)


def test_the_job_is_forced_off_before_its_root_is_pushed(remote, first):
    def forced(push):
        git(colleague := remote.clone("colleague"), "reset", "--hard", "HEAD~")
        git(colleague, "commit", "--allow-empty", "--message", "Something else")
        git(colleague, "push", "--force")
        return push()

    with at_push(ROOT, forced):
        first.add(one := capsule(), push=True)
    goes_on(remote, first, one)


@pytest.mark.parametrize("order", [1, -1])
def test_the_url_that_we_fetch_from_refuses_and_the_other_would_accept(remote, first, order):
    replica = remote.replica()
    push_to(first, *[remote, replica][::order])
    with at_push(1, refusing(remote)):
        fails(first, "nothing was published")
    assert replica.tip() == remote.tip()
    goes_on(remote, first)
    assert replica.tip() == remote.tip() == git(first.site, "rev-parse", "origin/main")


@pytest.mark.parametrize(("number", "signed"), [(2, [1]), (4, [1, 2])])
def test_the_other_url_refuses(remote, first, number, signed):
    replica = remote.replica()
    push_to(first, remote, replica)
    with at_push(number, refusing(replica)):
        fails(first, "will finish it.*replica.git refused", victim := capsule())
    assert sizes_signed(first.site, remote.path, replica.path) == signed
    goes_on(remote, first, victim)
    assert replica.tip() == remote.tip()


def test_a_later_run_signs_nothing_while_the_other_url_still_refuses(remote, first):
    replica = remote.replica()
    push_to(first, remote, replica)
    replica.hook("pre-receive", "exit 1")
    for _ in range(2):
        fails(first, "will finish it.*replica.git refused")
    assert sizes_signed(first.site, remote.path, replica.path) == [1]


def test_nothing_is_signed_until_every_url_holds_the_job(remote, first):
    replica = remote.replica()
    push_to(first, remote, replica)

    def rival_on_the_replica(push):
        with another_machine():
            replica.log("rival").add(capsule(), push=True)
        return push()

    with at_push(2, rival_on_the_replica):
        fails(first, "replica.git has commits that")
    fails(first, "signed 2 in commit .* of file:.*replica.git", error=Refused)
    assert sizes_signed(first.site, remote.path, replica.path) == [1, 2]


def test_a_url_that_is_down_stops_the_append_and_its_token_stays_secret(remote, first):
    push_to(first, remote)
    git(first.site, "remote", "set-url", "--add", "--push", "origin", "file://me:secret@/absent")
    tip = remote.tip()
    with pytest.raises(CapsulelogError, match="ls-remote failed") as error:
        first.add(capsule(), push=True)
    assert "secret" not in str(error.value)
    assert remote.tip() == tip


def test_upkeep_waits_for_an_append_that_it_cannot_finish(remote, first, monkeypatch):
    with at_push(ROOT, refusing(remote)):
        fails(first, "will finish it")
    keyless = remote.log("keyless")
    with monkeypatch.context() as patch:
        patch.setattr(journal, "PATIENCE", 0)
        with pytest.raises(CapsulelogError, match="needs the key"):
            capsulelog.rebuild(keyless.site, push=True)
    monkeypatch.setattr(pushing.time, "sleep", lambda pause: pause == 1 and first.add(push=True))
    assert capsulelog.rebuild(keyless.site, push=True) == 2
