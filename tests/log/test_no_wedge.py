"""Ordinary doings around a change of key leave a log that can go on, and only as one history."""

import pytest

import capsulelog
from capsulelog import Refused
from log.repositories import commit_all, git
from support.logs import Log, another_machine, capsule


@pytest.mark.parametrize("rotated", [False, True])
def test_a_new_log_in_the_folder_of_one_that_ended(remote, first, rotated):
    first.add(capsule(), capsule(), capsule(), push=True)
    if rotated:
        first.rotate("second.key", key=first.key, push=True)
    top = first.site.parent
    git(top, "rm", "-r", "--quiet", "site")
    again = Log(first.home / "again", site=first.site)
    commit_all(top)
    git(top, "push")
    recovery = again.home / "recovery.key"
    capsulelog.recovery_key(again.site, recovery, key=again.key, push=True)
    again.rotate("next.key", recovery_key=recovery, push=True)
    assert again.audit()


def test_settings_from_before_a_handover(log):
    """A restore can leave those, and so can a mirror that is killed."""
    log.add(capsule())
    settings = (log.site / "log.json").read_bytes()
    log.rotate("second.key")
    current = (log.site / "log.json").read_bytes()
    (log.site / "log.json").write_bytes(settings)
    capsulelog.rebuild(log.site)
    assert (log.site / "log.json").read_bytes() == current
    log.add(capsule())


def test_a_key_that_took_over_starts_no_second_log(log):
    with another_machine():
        spare = Log(log.home / "spare")
        spare.add()
        log.add(capsule())
        capsulelog.rotate(log.site, spare.key, key=log.key)
        with pytest.raises(Refused, match="already signed"):
            spare.add(capsule())


def test_no_more_takedowns_than_readers_take(log, monkeypatch):
    monkeypatch.setattr("capsuleverify.scan.reading.MAX_TAKEDOWNS", 1)
    log.add(one := capsule(), other := capsule())
    capsulelog.withhold(log.site, one["capsule_id"], reason="Erasure", key=log.key)
    with pytest.raises(Refused, match="without --reason"):
        capsulelog.withhold(log.site, other["capsule_id"], reason="Erasure", key=log.key)
    assert log.audit(accept_withheld=True)
