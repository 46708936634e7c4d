"""Every append names a true root of the index, whatever has become of the index's files."""

import json
import shutil
from unittest import mock

import pytest

import capsulelog
from capsulelog.log.state import load_state
from capsulelog.site import index as site_index
from capsulelog.site.index import entries_between
from capsulelog.storage.directory import Directory
from capsuleverify.capsule.links import MAX_LINKS, links_of
from capsuleverify.log.notice import AMENDMENT, PRODUCERS
from log.history import ids, index_files
from support import snapshot
from support.logs import PRODUCER, STRANGER, Log, capsule, chain, signed


def entries(log):
    tree = load_state(Directory(log.site)).tree
    return [entry for _, entry in entries_between(tree, 0, tree.size)]


def roots(log):
    return {at: one.index_root.size for at, one in enumerate(entries(log)) if one.index_root}


def unsigned(count):
    return [capsule(by=None) for _ in range(count)]


def citing(targets):
    kind = {"type": "agent-action-capsule", "digest_alg": "SHA-256"}
    return capsule(references=[kind | {"digest": target} for target in targets])


def is_as_rebuilt(log):
    before = index_files(snapshot(log.site))
    for folder in ("index", "producers"):
        shutil.rmtree(log.site / folder, ignore_errors=True)
    capsulelog.rebuild(log.site)
    return index_files(snapshot(log.site)) == before


@pytest.fixture
def log(tmp_path, monkeypatch):
    """Its shards close early."""
    monkeypatch.setattr("capsuleverify.log.index.SHARD_LINES", 8)
    return Log(tmp_path, pages=False)


def test_each_entry_names_its_links_and_the_last_of_each_append_the_root(log):
    assert json.loads((log.site / "log.json").read_text())["format"] == 3
    first, second = chain(2, relation="confirms")
    log.add(first, second, third := citing(ids(first, second)))
    log.add(signed(second, STRANGER))
    assert [one.links for one in entries(log)] == [*map(links_of, (first, second, third, second))]
    log.add(*unsigned(251))
    index = index_files(snapshot(log.site))
    capsulelog.withhold(log.site, first["capsule_id"])
    assert index_files(snapshot(log.site)) == index
    capsulelog.withhold(log.site, ids(first, second, third), reason="Erasure", key=log.key)
    log.rotate("next.key")
    assert roots(log) == {2: 0, 3: 0, 254: 0, 257: 256, 258: 256}
    assert log.audit(accept_withheld=True)
    assert is_as_rebuilt(log)


def test_only_the_latest_versions_of_the_hashes_are_kept(log, monkeypatch):
    monkeypatch.setattr("capsuleverify.log.index.KEPT_VERSIONS", 2)
    for count in (257, 513, 255):
        log.add(*unsigned(count))
    versions = json.loads((log.site / "index/hashes.json").read_text())["children"]
    assert list(versions) == ["768", "1024"]
    assert is_as_rebuilt(log)


def test_a_capsule_has_a_limited_number_of_links(log):
    targets = [f"{n:064x}" for n in range(1, MAX_LINKS + 2)]
    assert "over the limit of 512" in log.publish(citing(targets)).reason
    log.add(most := citing(targets[1:]))
    assert log.verify(most)


def test_an_append_within_its_bundle_reads_no_hashes(log):
    log.add(*unsigned(300))
    with mock.patch.object(Directory, "read", autospec=True, side_effect=Directory.read) as read:
        log.add(one := capsule())
    shards = {call.args[1] for call in read.call_args_list if call.args[1].startswith("index/")}
    assert f"index/{one['capsule_id'][0]}.txt" in shards
    assert len(shards) <= 8
    assert not [path for path in shards if "hashes" in path]


def without_line(path, entry):
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(line for line in lines if not entry(int(line.split()[1]))))


def each_shard(index, entry):
    for path in index.rglob("*.txt"):
        without_line(path, entry)


DAMAGE = {
    "lines under the root": lambda index: each_shard(index, lambda entry: entry < 20),
    "lines after the root": lambda index: each_shard(index, lambda entry: 256 <= entry < 500),
    "the top hashes": lambda index: (index / "hashes.json").unlink(),
    "other hashes": lambda index: [
        shutil.copy(index / "hashes.json", path) for path in index.glob("*/hashes.json")
    ],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_index_is_never_signed_for(log, damage):
    log.add(*unsigned(511))
    DAMAGE[damage](log.site / "index")
    warnings = log.add(capsule(), capsule()).warnings
    assert ("were rebuilt" in str(warnings)) == (damage != "lines after the root")
    assert log.audit()
    assert is_as_rebuilt(log)


def test_a_shard_that_cannot_be_parsed_is_rebuilt(log):
    log.add(last := capsule())
    other = next(one for one in unsigned(20) if one["capsule_id"][0] != last["capsule_id"][0])
    (log.site / f"index/{other['capsule_id'][0]}.txt").write_text("<html>")
    assert "were rebuilt" in str(log.add(other).warnings)
    assert log.audit()


def test_producers_are_stated_as_changes_and_now_and_then_as_a_whole(log, monkeypatch):
    monkeypatch.setattr("capsulelog.log.notices.MAX_AMENDMENTS", 3)
    site, key = log.site, {"key": log.key}
    capsulelog.add_producer(site, PRODUCER.public.hex(), name="Orders", **key)
    capsulelog.add_producer(site, STRANGER.public.hex(), name="Billing", **key)
    log.add(early := capsule(by=STRANGER))
    capsulelog.forbid_fields(site, ["secret", "email"], **key)
    capsulelog.retire_producer(site, STRANGER.public.hex(), **key)
    capsulelog.forbid_fields(site, "secret", lift=True, **key)
    assert capsulelog.forbid_fields(site, "email", **key).details["entry"] is None

    first, second, _, third, whole, last = entries(log)
    assert [one.kind for one in (third, whole, last)] == [AMENDMENT, PRODUCERS, AMENDMENT]
    assert [one.name for one in (*first.body.changed, *second.body.changed)] == [
        "Orders",
        "Billing",
    ]
    assert (last.body.changed, last.body.lift) == ((), ("secret",))
    offered = {path.name: len(json.loads(path.read_text())) for path in site.glob("producers/*")}
    assert offered == {"none.json": 3, "4.json": 1}

    listed = capsulelog.list_producers(site, log_key=log.vkey).details
    assert [one["standing"] for one in listed["producers"]] == ["active", "retired"]
    history = json.loads((site / "summary.json").read_text())["history"]
    assert [row[4] for row in history["producers"]] == ["active", "retired"]
    assert listed["forbidden_fields"] == history["forbidden"] == ["email"]
    assert log.verify(early)
    assert log.audit()
    assert is_as_rebuilt(log)

    (site / "producers/4.json").write_text("[]")  # It is a hint, to the writer too.
    capsulelog.forbid_fields(site, "phone", **key)
    assert len(json.loads((site / "producers/4.json").read_text())) == 2
    assert log.audit()


def test_an_append_writes_the_index_that_it_staged_and_parses_no_new_entry_for_it(log, monkeypatch):
    log.add(first := capsule())
    parsed, parse = [], site_index.parse_statement
    with monkeypatch.context() as patch:
        patch.setattr(site_index, "parse_statement", lambda one: parsed.append(one) or parse(one))
        log.add(*(capsule(parent=first, by=None) for _ in range(300)))
    assert len(set(parsed)) == 2  # The last entry before, and the last after.
    staged = snapshot(log.site / "index")
    capsulelog.rebuild(log.site)
    assert snapshot(log.site / "index") == staged
