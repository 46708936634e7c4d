"""Rotation and recovery: what readers see of them, and what old keys can still do."""

import json
import shutil

import pytest

import capsulelog
from capsulelog import CapsulelogError, Refused
from capsulelog.keys import load_log_key
from capsulelog.keys.signatures import verify_here
from capsulelog.result import report_of
from capsulelog.system.loop import wait
from capsuleverify.log.permalink import permalink
from capsuleverify.present.browser_memory import Memory
from capsuleverify.tlog.note import parse_vkey
from log.repositories import git
from support import cli, snapshot, statuses
from support.logs import Log, another_machine, capsule


@pytest.fixture
def life(log):
    """A capsule under the first key, a copy of the site as it was then, and one under the next."""
    log.old, log.new = capsule(), capsule()
    log.add(log.old)
    capsulelog.recovery_key(log.site, log.home / "recovery.key", key=log.key)
    log.before = log.copy("before")
    log.rotate("second.key")
    log.add(log.new)
    return log


def thief_of(life, count):
    """What someone with the first key makes of the site as it was."""
    with another_machine():
        thief = life.before.copy(f"thief-{count}")
        thief.add(*(capsule() for _ in range(count)))
    return thief


def test_either_key_verifies_old_and_new_entries(life):
    for vkey in (life.before.vkey, life.vkey):
        assert life.audit(log_key=vkey)
        for one in (life.old, life.new):
            result = life.verify(one, log_key=vkey)
            assert result, result.reason
            assert result.details["log"]["vkey"] == life.vkey
            [change] = result.details["handovers"]
            assert (change["entry"], change["old"], change["new"]) == (
                2,
                life.before.vkey,
                life.vkey,
            )
            assert any("key changed on 20" in text for text in result.warnings) == (
                vkey != life.vkey
            )


def test_a_policy_and_a_kept_checkpoint_follow(life):
    (policy := life.home / "policy").write_text(f"log {life.before.vkey}\nquorum none\n")
    earlier = life.before.keep_checkpoint()
    for trust in ({"policy": policy}, {"log_key": life.vkey}):
        assert statuses(life.verify(life.new, since=earlier, **trust))["history"] == "passed"


def test_the_old_key_can_no_longer_publish(life):
    files = snapshot(life.site)
    with another_machine(), pytest.raises(Refused, match="handed over on"):
        capsulelog.publish(life.site, [capsule()], key=life.before.key)
    with pytest.raises(Refused, match="is the recovery key"):
        capsulelog.publish(life.site, [capsule()], key=life.home / "recovery.key")
    assert snapshot(life.site) == files


def test_a_copy_from_before_the_handover_is_refused(life):
    recovery = life.home / "recovery.key"
    with pytest.raises(Refused, match="already signed"):
        life.before.add(capsule())
    with pytest.raises(Refused, match="already signed"):
        life.before.rotate("third.key", recovery_key=recovery)
    with another_machine(), pytest.raises(Refused, match="already signed"):
        life.before.add(capsule(), against=life.site)
    with pytest.raises(Refused, match="already signed"):
        capsulelog.init(life.home / "again", "https://log.example/agents", key=life.key)


def test_the_live_site_may_be_behind_a_handover(life):
    with another_machine():
        life.add(capsule(), against=life.before.site)


def test_the_recovery_key_alone_hands_over(life):
    life.key.unlink()
    with another_machine():
        life.rotate("third.key", recovery_key=life.home / "recovery.key")
        life.add(latest := capsule())
    result = life.verify(latest, log_key=life.before.vkey)
    assert [change["recovered"] for change in result.details["handovers"]] == [False, True]
    assert life.audit(log_key=life.before.vkey)


def test_the_owner_takes_the_log_back_from_a_thief(life):
    owners = life.vkey
    with another_machine():
        with pytest.raises(Refused, match="only that key can consent"):
            capsulelog.recovery_key(life.site, life.home / "his.key", key=life.key)
        life.rotate("thief.key")
        stolen = life.keep_checkpoint()
    life.rotate("third.key", recovery_key=life.home / "recovery.key")
    assert life.audit(log_key=owners, since=stolen)


def test_a_recovery_key_is_replaced_with_its_own_consent(life):
    first, second = life.home / "recovery.key", life.home / "recovery-2.key"
    with pytest.raises(Refused, match="not the recovery key"):
        capsulelog.recovery_key(life.site, second, key=life.key, replacing=life.key)
    capsulelog.recovery_key(life.site, second, key=life.key, replacing=first)
    with pytest.raises(Refused, match="not the recovery key"):
        life.rotate("third.key", recovery_key=first)
    life.rotate("third.key", recovery_key=second)
    assert life.audit(log_key=life.before.vkey)


def test_keys_that_cannot_take_over(life):
    other = Log(life.home / "other", "https://other.example/")
    twin = Log(life.home / "twin")
    twin.add(capsule())
    files = snapshot(life.site)
    for new, words in [
        (life.before.key, "used that key before"),
        (life.home / "recovery.key", "used that key before"),
        (other.key, "key of the log other.example"),
        (twin.key, "already signed"),
        (life.site / "in.key", "is public"),
    ]:
        with pytest.raises(CapsulelogError, match=words):
            capsulelog.rotate(life.site, new, key=life.key)
    with pytest.raises(Refused, match="handed over on"):
        capsulelog.rotate(life.site, life.home / "third.key", key=life.before.key)
    with pytest.raises(Refused, match="has no recovery key"):
        twin.rotate("next.key", recovery_key=life.home / "recovery.key")
    assert snapshot(life.site) == files


def test_a_repeated_command_adds_nothing(life):
    again = capsulelog.rotate(life.site, life.key, key=life.before.key)
    assert again.details == {"entry": None, "size": 4, "vkey": life.vkey}
    again = capsulelog.recovery_key(life.site, life.home / "recovery.key", key=life.key)
    assert again.details["entry"] is None


@pytest.mark.parametrize("count", [1, 2, 9])
def test_a_thiefs_history_fails_for_whoever_saw_the_handover(life, count):
    thief, first = thief_of(life, count), life.before.vkey
    assert thief.verify(life.old), "a reader who has only the old key cannot tell"
    assert thief.verify(life.old, log_key=life.vkey).verdict == "failed"

    result = thief.verify(life.old, since=life.keep_checkpoint())
    assert (result.verdict, "after it handed over" in result.reason) == ("failed", True)
    (proof := life.home / "fork.json").write_text(json.dumps(result.details["fork"]))
    for vkey in (first, life.vkey):
        assert "after it handed over" in capsulelog.verify(proof, log_key=vkey).reason


def test_a_verifier_that_is_held_open_remembers_the_handover(life):
    live, thief = life.before.copy("live"), thief_of(life, 9)
    with capsulelog.Verifier(live.site, log_key=live.vkey) as verifier:
        for shown, verdict in [(life.before, "verified"), (life, "verified"), (thief, "failed")]:
            shutil.copytree(shown.site, live.site, dirs_exist_ok=True)
            assert verifier.verify(0).verdict == verdict


def test_a_reader_who_saw_the_handover_holds_evidence_to_it(life):
    first, memory = life.before.vkey, Memory({})
    for name, source in [("true", life.before), ("stolen", thief_of(life, 9))]:
        capsulelog.export(0, life.home / name, log=source.site, log_key=first)
    for file in ("evidence.json", "entry.tlog-proof"):
        with capsulelog.Verifier(life.site, log_key=first) as verifier:
            memory.remember(report_of(verifier.verify(0)))
            assert verifier.verify(life.home / "true" / file)
            assert "after it handed over" in verifier.verify(life.home / "stolen" / file).reason
    # A browser finds it again by either key, and not by a stranger's key of the same name.
    keys = map(parse_vkey, (first, life.vkey, Log(life.home / "stranger").vkey))
    kept = Memory({"seen": memory.seen}).state
    found = [bool(wait(kept.observe(None, [key], {}, verify_here)).state) for key in keys]
    assert found == [True, True, False]

    result = capsulelog.verify(life.home / "true" / "evidence.json", log_key=life.vkey)
    assert (bool(result), "give the log's address" in result.warnings[0]) == (False, True)


def test_a_link_with_a_later_key_is_no_conflict(life):
    for vkey, conflict in [(life.vkey, False), (Log(life.home / "other").vkey, True)]:
        link = permalink("https://log.example/agents", life.old["capsule_id"], vkey)
        result = life.verify(link, log_key=life.before.vkey)
        assert (result.verdict, "NOT the key" in str(result.warnings)) == ("verified", conflict)


def test_a_thief_who_hands_over_to_himself(life):
    with another_machine():
        thief = life.before.copy("thief")
        thief.rotate("thief.key")
    first, seen = life.before.vkey, life.keep_checkpoint()
    assert thief.audit(log_key=first, since=seen).verdict == "failed"
    assert thief.audit(log_key=life.vkey).verdict == "failed"
    shutil.copytree(life.site / "keys", thief.site / "keys", dirs_exist_ok=True)
    assert thief.audit(log_key=life.vkey).verdict == "failed"


def test_a_strangers_key_of_the_same_name_says_nothing_of_the_log(life):
    stranger = Log(life.home / "stranger")
    stranger.rotate("next.key")
    result = life.audit(since=stranger.keep_checkpoint())
    assert (result.verdict, "fork" in result.details) == ("incomplete", False)


def test_the_new_key_meets_a_cached_checkpoint(life):
    shutil.copy(life.before.site / "checkpoint", life.site)
    result = life.verify(life.old)
    assert (result.verdict, result.details["stale"]) == ("verified", True)
    assert life.verify(life.new).verdict == life.audit().verdict == "incomplete"


def test_a_dropped_succession_line_is_no_fork(life):
    whole = life.keep_checkpoint()
    (life.site / "checkpoint").write_text("".join(whole.read_text().splitlines(True)[:5]))
    result = life.verify(life.old, since=whole)
    assert (result.verdict, "succession line" in result.reason) == ("incomplete", True)
    stripped = life.keep_checkpoint("stripped")
    shutil.copy(whole, life.site / "checkpoint")
    assert life.verify(life.old, log_key=life.before.vkey, since=stripped)


def test_evidence_and_receipts_follow(life):
    first = life.before.vkey
    for name, one, log in [
        ("then", life.old, life.before),
        ("now", life.old, life),
        ("new", life.new, life),
    ]:
        folder = life.home / name
        assert capsulelog.export(one["capsule_id"], folder, log=log.site, log_key=first)
        for target in (folder / "evidence.json", folder):
            assert capsulelog.verify(target, log_key=first)
            assert capsulelog.verify(target, log_key=life.vkey, log=life.site)
            assert name == "then" or capsulelog.verify(target, log_key=life.vkey)
        assert capsulelog.verify_receipt(
            folder / "receipt.cose",
            service_key=folder / "log-key.pem",
            statement=folder / "statement.cose",
        )


@pytest.mark.parametrize("reverted", [("HEAD", "HEAD~"), None])
def test_a_recovery_is_refused_behind_a_root_of_the_lost_key(remote, first, reverted):
    recovery = first.home / "recovery.key"
    capsulelog.recovery_key(first.site, recovery, key=first.key, push=True)
    first.add(capsule(), push=True)
    if reverted:
        remote.revert(*reverted)
    else:  # Only the unsigned job was ever on the branch.
        git(remote.path, "update-ref", "refs/heads/main", "main~")
        remote.revert("HEAD")
    with another_machine(), pytest.raises(Refused, match="signed 3 in commit"):
        remote.log("rescuer").rotate("new.key", recovery_key=recovery, push=True)


def test_the_old_key_does_not_sign_over_a_handover_that_was_committed(remote, first):
    remote.log("rotator").rotate("new.key", key=first.key, push=True)
    git(remote.path, "update-ref", "refs/heads/main", "main~")
    remote.revert("HEAD")
    with another_machine(), pytest.raises(Refused, match="signed 2 in commit"):
        remote.log("runner").add(capsule(), push=True)


def test_a_checkout_from_before_a_handover_catches_up(remote, first):
    (rotator := remote.log("rotator")).rotate("new.key", key=first.key, push=True)
    with pytest.raises(Refused, match="handed over on"):
        first.add(capsule(), push=True)
    assert capsulelog.publish(first.site, [capsule()], key=rotator.key, push=True)


def test_the_command_prints_the_new_vkey_alone(log):
    done = cli("rotate", log.site, "--key", log.key, "--new-key", log.home / "next.key")
    assert done.stdout == f"{load_log_key(log.home / 'next.key', '').vkey}\n"
    assert json.loads((log.site / "log.json").read_text())["format"] == 3
    assert "outside witnesses" in done.stderr
    assert log.audit()
