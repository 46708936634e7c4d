"""A mirror recomputes each new root of the index before it installs or cosigns."""

import json
import shutil
from unittest import mock

import pytest

import capsulelog
from capsulelog.site import index
from capsuleverify.log.entry import IndexRoot
from log.history import index_files
from support import snapshot, statuses
from support.forger import Forger, write_format_2
from support.logs import Log, capsule, chain
from witness.parties import shown

FALSE = IndexRoot(0, bytes(32))
LIES = {
    "root": ("index", {"index_root": FALSE}),
    "links": ("statement", {"links": lambda _: ()}),
}


@pytest.mark.parametrize("lie", LIES)
def test_a_lie_is_never_installed_or_cosigned_and_leaves_evidence(log, witness, lie):
    log.add(parent := capsule())
    assert witness.mirror(log)
    before, (check, changes) = shown(witness.top), LIES[lie]
    forger = Forger(log)
    forger.capsule(capsule(parent=parent, relation="supersedes"), **changes)
    forger.capsule(capsule())  # The last entry is true.
    result = witness.mirror(log)
    assert (result.verdict, statuses(result)[check]) == ("failed", "failed")
    assert shown(witness.top) == before
    (evidence := log.home / "claim.json").write_text(json.dumps(result.details["false_claim"]))
    assert capsulelog.verify(evidence, log_key=log.vkey).verdict == "failed"


def test_a_log_cannot_go_back_to_entries_without_links(log, witness):
    log.add(capsule())
    assert witness.mirror(log)
    Forger(log).capsule(capsule(), links=lambda _: None, index_root=None)
    result = witness.mirror(log)
    assert (statuses(result)["index"], result.details["size"]) == ("failed", 1)


def test_a_root_that_an_older_release_copied_is_checked(log, witness):
    Forger(log).capsule(capsule(), index_root=FALSE)
    with (
        mock.patch("capsulelog.witness.roots.NewRoots.are_true"),
        mock.patch("capsulelog.site.deriver.write_index"),
    ):
        assert witness.mirror(log)
    settings = witness.folder(log) / "log.json"
    settings.write_text(settings.read_text().replace('"format": 3', '"format": 1'))
    assert statuses(witness.mirror(log))["index"] == "failed"


def test_it_goes_on_from_its_own_root_or_else_from_its_entries(tmp_path, witness, monkeypatch):
    monkeypatch.setattr("capsuleverify.log.index.SHARD_LINES", 8)
    log = Log(tmp_path, pages=False)
    for damaged in (False, False, True):
        log.add(*(capsule(by=None) for _ in range(300)))
        if damaged:
            shutil.rmtree(witness.folder(log) / "index")
        assert witness.mirror(log)
        assert index_files(snapshot(witness.folder(log))) == index_files(snapshot(log.site))
    log.add(capsule())
    with mock.patch.object(index, "parse_statement", wraps=index.parse_statement) as parsed:
        assert witness.mirror(log)
    assert 0 < parsed.call_count < 256


@pytest.fixture
def old(log, witness):
    """Capsules of format 2, which the witness has mirrored."""
    write_format_2(log, *(capsules := chain(2, relation="confirms")))
    assert witness.mirror(log)
    return capsules


def test_an_upgrade_takes_from_the_host_a_text_that_the_copy_has_lost(log, witness, old):
    folder = witness.folder(log)
    records = json.loads((folder / "records/000.json").read_text())
    records[1]["capsule"] = None  # As its keeper's takedown did in release 0.1.0.
    (folder / "records/000.json").write_text(json.dumps(records))
    log.add(capsule())
    assert witness.mirror(log)
    kept = json.loads((folder / "withheld/links.json").read_text())
    assert kept == {"1": [["confirms", old[0]["capsule_id"]]]}
    capsulelog.rebuild(folder)
    assert index_files(snapshot(folder)) == index_files(snapshot(log.site))


@pytest.mark.parametrize("keeper_withholds", [False, True])
def test_the_hosts_list_cannot_change_links_that_the_mirror_knows(
    log, witness, old, keeper_withholds
):
    for site in [log.site, witness.folder(log)][: 1 + keeper_withholds]:
        capsulelog.withhold(site, old[1]["capsule_id"])
    (log.site / "withheld/links.json").write_text('{"1": []}')
    log.add(capsule())
    assert (witness.mirror(log).verdict, witness.mirror(log).details["size"]) == ("failed", 2)


def test_a_new_mirror_needs_the_hosts_list_and_accuses_nobody_without_it(log, witness):
    write_format_2(log, *(old := chain(2, relation="confirms")))
    capsulelog.withhold(log.site, old[1]["capsule_id"])
    log.add(capsule())
    true = (path := log.site / "withheld/links.json").read_text()
    for false in ("{}", '{"1": []}', "<html>"):
        path.write_text(false)
        result = witness.mirror(log)
        assert (result.verdict, result.details["size"]) == ("incomplete", 0)
    path.write_text(true)
    Forger(copy := log.copy("copy")).capsule(capsule(), index_root=FALSE._replace(size=2))
    assert capsulelog.mirror(copy.site, log.home / "other", log_key=log.vkey).verdict == "failed"
    assert witness.mirror(log)
    assert (witness.folder(log) / "withheld/links.json").read_text() == true
