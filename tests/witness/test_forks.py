"""A witness never cosigns two histories, and leaves proof when it is shown a second."""

import json
import shutil

import pytest

import capsulelog
from support import ROOT, cli, cli_json, statuses
from support.browser import after, fragment, shown_checks
from support.logs import another_machine, capsule
from witness.parties import (
    Host,
    PlainLog,
    Witness,
    checkpoint_at,
    fork_of,
    save,
    shown,
    write_policy,
)


def confirms(result, log):
    judged = capsulelog.verify(result.details["fork_evidence"], log_key=log.vkey)
    return (result.verdict, statuses(judged)["fork"]) == ("failed", "failed")


def clear(witness):
    """As the manual says."""
    (witness.top / "cleared").mkdir(exist_ok=True)
    for evidence in witness.top.glob("fork-*.json"):
        evidence.rename(witness.top / "cleared" / evidence.name)


@pytest.fixture
def fork(plain, witness, tmp_path):
    """A second history that the witness has seen, after which the host shows the first again."""
    assert witness.mirror(plain.show(5))
    second = PlainLog(tmp_path / "fork").show(7, forked_at=3)
    assert confirms(witness.mirror(second), plain)
    plain.show(9)
    return second


@pytest.mark.parametrize("held", [300, 512])
@pytest.mark.parametrize("growth", [0, 1, 700, -1, -256])
def test_a_fork_is_refused_and_proved(plain, witness, tmp_path, held, growth):
    with another_machine():
        assert witness.mirror(plain.show(held))
    before, fork = shown(witness.top), PlainLog(tmp_path / "fork").show(held + growth, forked_at=9)
    result = witness.mirror(fork)
    assert confirms(result, plain)
    assert (result.details["cosigned"], result.details["size"]) == (False, held)
    assert confirms(witness.mirror(fork), plain)
    [evidence] = witness.top.glob("fork-*.json")
    assert shown(witness.top) == before | {evidence.name: evidence.read_bytes()}
    assert confirms(witness.mirror(plain.show(held + 1)), plain)
    clear(witness)
    assert witness.mirror(plain)


def test_a_fork_whose_tiles_are_kept_back_is_not_cosigned(plain, witness):
    assert witness.mirror(plain.show(5))
    shutil.rmtree(plain.show(9, forked_at=2).site / "tile")
    result = witness.mirror(plain)
    assert (result.verdict, "fork" in result.details) == ("incomplete", False)
    assert checkpoint_at(witness.folder(plain)).size == 5


@pytest.mark.parametrize("state", ["emptied", "restored"])
def test_the_key_remembers_what_the_directory_has_lost(plain, witness, tmp_path, state):
    assert witness.mirror(plain.show(2))
    old = shutil.copytree(witness.top, tmp_path / "old")
    assert witness.mirror(plain.show(5))
    witness.top = old if state == "restored" else tmp_path / "empty"

    result = witness.mirror(PlainLog(tmp_path / "fork").show(7, forked_at=3))
    assert confirms(result, plain)
    assert not result.details["cosigned"]
    clear(witness)
    assert not witness.mirror(PlainLog(tmp_path / "short").show(4, forked_at=3)).details["cosigned"]
    assert not witness.mirror(plain.show(4)).details["cosigned"]
    assert witness.mirror(plain.show(6)).details["cosigned"]


def test_with_a_policy_a_witness_compares_its_view_with_the_others(plain, witness, serve, tmp_path):
    bob = Witness(tmp_path, "bob").host(serve)
    assert bob.mirror(PlainLog(tmp_path / "fork").show(7, forked_at=3))
    result = witness.mirror(plain.show(5), policy=write_policy(tmp_path, plain, [witness, bob]))
    assert confirms(result, plain)
    assert not witness.folder(plain).exists()
    bob.server.down = True
    assert confirms(witness.mirror(plain), plain)


def test_a_witness_stays_stopped_until_a_person_clears_it(plain, witness, fork):
    [evidence], before = witness.top.glob("fork-*.json"), shown(witness.top)
    options = "--log-key", plain.vkey, "--witness-key", witness.key
    done = cli("mirror", plain.site, witness.top, *options, status=1)
    assert f"The evidence of the fork is in {evidence}" in done.stdout
    assert f"moves {evidence} into the folder {witness.top / 'cleared'}" in done.stderr
    assert confirms(capsulelog.mirror(plain.site, witness.top, log_key=plain.vkey), plain)
    assert shown(witness.top) == before

    clear(witness)
    assert witness.mirror(plain).details["cosigned"]
    shutil.rmtree(witness.top / "cleared")
    assert witness.mirror(plain)


def test_a_cleared_fork_that_is_shown_again_stops_it_again(plain, witness, fork):
    clear(witness)
    assert confirms(witness.mirror(fork), plain)
    [evidence] = witness.top.rglob("fork-*.json")
    evidence.unlink()
    assert confirms(witness.mirror(plain), plain)


def test_it_stays_stopped_on_a_fresh_machine_and_in_an_emptied_mirror(plain, witness, fork):
    with another_machine():  # It has only the file, as after a run of the first release.
        assert confirms(witness.mirror(plain), plain)
        shutil.rmtree(witness.top)
        assert confirms(witness.mirror(plain), plain)
    shutil.rmtree(witness.top)
    assert confirms(witness.mirror(plain), plain)
    assert not witness.folder(plain).exists()


def test_the_alarm_outlasts_the_host(plain, witness, fork):
    (plain.site / "checkpoint").unlink()
    assert confirms(witness.mirror(plain), plain)


def test_the_first_releases_evidence_stops_a_mirror(witness):
    released = ROOT / "tests" / "format-1"
    witness.top.mkdir()
    shutil.copy(released / "fork.json", witness.top / "fork-0123456789ab.json")
    vkey = json.loads((released / "fork.json").read_text())["vkey"]
    result = capsulelog.mirror(released / "site", witness.top, log_key=vkey)
    assert (result.verdict, result.details["size"]) == ("failed", 0)


def test_evidence_against_one_log_does_not_stop_another(plain, witness, fork, tmp_path):
    other = PlainLog(tmp_path / "other", "other.example", b"o" * 32).show(3)
    both = tmp_path / "policy"
    both.write_text(f"log {plain.vkey}\nlog {other.vkey}\nquorum none\n")
    assert witness.mirror(other, policy=both).details["cosigned"]
    assert confirms(witness.mirror(plain, policy=both), plain)

    # Nor does a fork by another key that has the same name.
    namesake, carl = PlainLog(tmp_path / "namesake", seed=b"n" * 32), Witness(tmp_path, "carl")
    shutil.copytree(witness.top, carl.top, ignore=lambda _, names: [witness.folder(plain).name])
    assert carl.mirror(namesake.show(3)).details["cosigned"]


@pytest.mark.parametrize(
    "damage", [lambda text: text[:99], lambda text: text.replace('"root": "', '"root": "AAAA')]
)
def test_damaged_evidence_is_not_taken_for_none(plain, witness, fork, damage):
    [evidence] = witness.top.glob("fork-*.json")
    evidence.write_text(damage(evidence.read_text()))
    with another_machine():
        result = witness.mirror(plain)
    assert (result.verdict, result.details["cosigned"]) == ("incomplete", False)
    assert (result.code, str(evidence) in result.reason) == ("damaged_fork", True)
    assert confirms(witness.mirror(plain), plain)


def test_a_third_party_confirms_the_evidence(log, witness, serve, page, tmp_path):
    log.add(capsule())
    fork = fork_of(log, capsule(), capsule())
    log.add(capsule())
    assert witness.mirror(log)
    options = "--log-key", log.vkey, "--witness-key", witness.key
    said = cli("mirror", fork.site, witness.top, *options, status=1).stdout
    [evidence] = witness.top.glob("fork-*.json")
    assert f"The evidence of the fork is in {evidence}" in said
    assert "two histories" in cli_json("verify", evidence, "--log-key", log.vkey)["reason"]
    assert capsulelog.verify(evidence).verdict == "incomplete"

    value = json.loads(evidence.read_text())
    slander = save(tmp_path / "slander", value | {"bridge": value["bridge"] | {"proof": []}})
    assert log.verify(slander).verdict == "incomplete"

    page.goto(f"{serve(Host(log.site)).url}verify/{fragment(key=log.vkey)}")
    chooser = page.get_by_label("Choose files")
    assert after(page, lambda: chooser.set_input_files(evidence)) == "failed"
    assert shown_checks(page)["fork"] == "failed"
    assert after(page, lambda: chooser.set_input_files(slander)) == "incomplete"
