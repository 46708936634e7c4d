"""A site of format 1 or 2 becomes format 3 at its next append."""

import json
import shutil
from contextlib import suppress
from unittest import mock

import pytest

import capsulelog
from capsulelog import CapsulelogError, Refused
from capsulelog.keys import NoteKey
from capsulelog.log import stage
from capsulelog.log.state import load_state
from capsulelog.storage.directory import Directory
from log.history import index_files
from log.stores import InDirectory, at
from support import ROOT, snapshot, statuses
from support.forger import write_format_2
from support.logs import capsule, chain

VKEY = "log.example/agents+dd0cf06b+AQOhB7/zzhC+HXDdGOdLwJln5NYwm6UNXx3chmQSVTG4"
CHILD = "73d5898fd7f2a0a12d67eec1ada1592d96d81cfb4babd988d71617e9017a30db"
SEEDS = {1: bytes(range(32)), 2: b"3" * 32}


def format_of(site):
    return json.loads((site / "log.json").read_text())["format"]


def kept_links(site):
    return json.loads((site / "withheld/links.json").read_text())


def has_root(site):
    return load_state(Directory(site)).index_root is not None


@pytest.mark.parametrize("takedown", ["never", "before", "after"])
@pytest.mark.parametrize("number", SEEDS)
def test_a_frozen_site_upgrades_with_its_permalinks_evidence_and_mirror(tmp_path, number, takedown):
    frozen, trust = ROOT / "tests" / f"format-{number}", {"log_key": VKEY}
    site, key = tmp_path / "site", NoteKey("log.example/agents", seed=SEEDS[number])
    shutil.copytree(frozen / "site", site)
    parent = json.loads((site / "records/000.json").read_text())[0]["capsule"]["capsule_id"]
    assert not capsulelog.verify(parent, log=site, **trust).details["trail"]["complete"]
    assert capsulelog.mirror(site, tmp_path / "old", **trust)

    if takedown == "before":
        capsulelog.withhold(site, CHILD)
        assert format_of(site) == number
    assert capsulelog.publish(site, [new := capsule()], key=key)
    index = index_files(snapshot(site))
    if takedown == "after":
        capsulelog.withhold(site, CHILD)
    links = [["supersedes", parent]]
    assert kept_links(site) == {"2": None} | (
        {} if takedown == "never" else {"1": links, "3": links}
    )
    assert format_of(site) == 3
    assert (site / "verify/app.js").exists()
    assert snapshot(frozen / "site/tile").items() < snapshot(site / "tile").items()
    capsulelog.rebuild(site)
    assert index_files(snapshot(site)) == index

    assert capsulelog.verify(frozen / "evidence.json", log=site, **trust)
    for top in ("old", "new"):
        assert capsulelog.mirror(site, tmp_path / top, **trust)
    for place in (
        site,
        *(tmp_path / "old").glob("[0-9a-f]*/"),
        *(tmp_path / "new").glob("[0-9a-f]*/"),
    ):
        assert index_files(snapshot(place)) == index
        assert statuses(capsulelog.audit(place, **trust))["index"] == "passed"
        result = capsulelog.verify(parent, log=place, since=frozen / "site/checkpoint", **trust)
        has_text = takedown == "never" or place.parent.name == "old"
        assert result.verdict == ("verified" if has_text else "incomplete")
        assert (result.details["trail"]["state"] == "unknown") != has_text
        # Entry 2 lost its links, which may have led to any capsule before it.
        assert not result.details["trail"]["complete"]
        assert capsulelog.verify(new["capsule_id"], log=place, **trust).details["trail"]["complete"]


@pytest.fixture
def old(log):
    write_format_2(log, *(capsules := chain(2, relation="confirms")))
    return capsules


def test_only_an_append_upgrades(log, old):
    log.add(*old)
    assert not log.publish(capsule(), capsule(parent=capsule()))
    assert format_of(log.site) == 2
    assert "now has format 3" in str(log.add(capsule()).warnings)
    assert log.verify(old[0]).details["trail"]["complete"]


def test_an_edited_text_gives_the_index_no_link(log, old, monkeypatch):
    monkeypatch.setattr(stage, "check_right_edge", lambda state: None)  # As in an earlier bundle.
    forged = capsule()
    with log.records() as records:
        records[0]["capsule"]["chain"] = {"parent_capsule_id": forged["capsule_id"]}
    with pytest.raises(Refused, match="not the capsule that was logged"):
        log.add(capsule())
    assert (format_of(log.site), has_root(log.site)) == (2, False)


def test_links_that_were_lost_stay_lost_when_the_text_comes_back(log, old):
    whole = (log.site / "records/000.json").read_text()
    with log.records() as records:
        records[1]["capsule"] = None
    log.add(capsule())
    with log.records() as records:
        records[1] = json.loads(whole)[1]
    capsulelog.rebuild(log.site)
    assert log.audit()
    capsulelog.withhold(log.site, old[1]["capsule_id"])
    assert kept_links(log.site) == {"1": None}


def test_a_lost_list_of_links_stops_a_rebuild_before_it_starts_and_no_append(log, old):
    log.add(capsule())
    capsulelog.withhold(log.site, old[1]["capsule_id"])
    (log.site / "withheld/links.json").unlink()
    before = snapshot(log.site)
    with pytest.raises(Refused, match=r"links\.json lacks the links of entry 1"):
        capsulelog.rebuild(log.site)
    assert snapshot(log.site) == before
    log.add(one := capsule())
    assert log.verify(one)


def test_the_operators_own_file_under_a_new_name_stops_the_upgrade(log, old):
    (log.site / "producers").mkdir()
    (log.site / "producers/none.json").write_text("mine")
    with pytest.raises(CapsulelogError, match="would be lost"):
        log.add(capsule())


def commit_as_released(log, monkeypatch, one):
    """Leave an append of format 2 in the journal."""
    make = stage.make_statement
    with (
        mock.patch.object(stage, "FORMAT", 2),
        mock.patch.object(stage.NextIndex, "root_for", return_value=None),
        mock.patch.object(stage, "make_statement", lambda *new: make(*new[:2], None, new[3])),
        InDirectory(log, monkeypatch).intercepted(at("journal/head.json", after=True)),
        suppress(OSError),
    ):
        log.add(one)
    assert (log.site / "journal/head.json").exists()


def test_a_job_of_an_older_release_is_first_finished_as_it_stands(log, old, monkeypatch):
    commit_as_released(log, monkeypatch, late := capsule(parent=old[1], relation="confirms"))
    log.add()
    assert (format_of(log.site), has_root(log.site), bool(log.verify(late))) == (2, False, True)
    log.add(capsule())
    assert log.verify(late).details["trail"]["complete"]
    assert log.audit()


def test_a_recovery_takes_such_a_job_over_in_its_format(log, old, monkeypatch):
    with (
        mock.patch.object(stage, "FORMAT", 2),
        mock.patch.object(stage.NextIndex, "root_for", return_value=None),
    ):
        capsulelog.recovery_key(log.site, log.home / "recovery.key", key=log.key)
    commit_as_released(log, monkeypatch, late := capsule())
    log.rotate("new.key", recovery_key=log.home / "recovery.key")
    assert (format_of(log.site), has_root(log.site)) == (2, False)
    log.add(capsule())
    assert log.verify(late).details["trail"]["complete"]
    assert log.audit()
