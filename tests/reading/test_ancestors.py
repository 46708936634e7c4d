"""Ancestors in their child's bundle need no look-up, and the answer is that of a look-up."""

import json
import shutil

import pytest

from capsulelog.storage.directory import Directory
from capsuleverify.log import repeats
from capsuleverify.log.repeats import REPEATS_PATH, UNKNOWN, parse_repeats
from capsuleverify.present.results import to_json
from support.logs import PRODUCER, STRANGER, Log, capsule, chain, signed

FIRST = 240
"""Where the chain starts. It has 16 capsules in the first bundle, and 40 in the second."""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    log, capsules = Log(tmp_path_factory.mktemp("ancestors"), pages=False), chain(56)
    log.add(*(capsule(by=None) for _ in range(FIRST)), *capsules)
    fill_bundle(log)
    return log, capsules


@pytest.fixture
def log(built, tmp_path):
    twin = built[0].copy(tmp_path / "site")
    twin.key = shutil.copy(twin.key, tmp_path / "log.key")
    return twin


@pytest.fixture
def capsules(built):
    return built[1]


@pytest.fixture
def shards(monkeypatch):
    """Those that have been read."""
    read, fetch = set(), Directory.fetch

    def noting(self, path, limit):
        read.update([path] if path.endswith(".txt") else [])
        return fetch(self, path, limit)

    monkeypatch.setattr(Directory, "fetch", noting)
    return read


def fill_bundle(log):
    """So that all entries so far are under the root of the index, and none is in the tail."""
    size = int((log.site / "checkpoint").read_text().split()[1])
    log.add(*(capsule(by=None) for _ in range(257 - size % 256)))


def shards_of(*capsules):
    return {f"index/{one['capsule_id'][0]}.txt" for one in capsules}


def listed(log):
    return json.loads((log.site / REPEATS_PATH).read_text())


def list_none(log):
    (log.site / REPEATS_PATH).write_text(json.dumps(listed(log) | {"ids": []}))


def verified_both_ways(log, target):
    """The result, which must be the same with the list as with a look-up of each ancestor."""
    result, kept = log.verify(target), (log.site / REPEATS_PATH).read_bytes()
    (log.site / REPEATS_PATH).unlink()
    assert to_json(result.details) == to_json((slow := log.verify(target)).details)
    assert (result.verdict, result.warnings) == (slow.verdict, slow.warnings)
    (log.site / REPEATS_PATH).write_bytes(kept)
    return result


def test_only_the_capsule_and_the_first_ancestor_in_another_bundle_are_looked_up(
    log, capsules, shards
):
    assert len(log.verify(capsules[-1]).details["ancestors"]) == 32
    assert shards == shards_of(capsules[-1])
    shards.clear()
    assert len(log.verify(capsules[35]).details["ancestors"]) == 32
    assert shards == shards_of(capsules[35], capsules[15])
    assert verified_both_ways(log, capsules[35]).verdict == "verified"


def test_a_reader_who_names_producers_has_every_ancestor_looked_up(log, capsules, shards):
    assert log.verify(capsules[-1], producer_keys=[PRODUCER.public.hex()]).verdict == "verified"
    assert shards == shards_of(*capsules[-33:])


def test_an_ancestors_later_entry_is_checked(log, capsules, shards):
    log.add(signed(capsules[40], STRANGER))
    fill_bundle(log)
    assert listed(log) == {"size": 769, "ids": [capsules[40]["capsule_id"][:8]]}
    shards.clear()
    assert log.verify(capsules[-1]).verdict == "verified"
    assert shards == shards_of(capsules[-1], capsules[40])
    with log.records("records/002.json") as records:
        records[1]["receipt"] = records[0]["receipt"]
    assert verified_both_ways(log, capsules[-1]).verdict == "failed"


def test_a_list_cannot_hide_an_entry_of_the_last_bundle(log, capsules):
    log.add(signed(capsules[40], STRANGER))
    list_none(log)
    with log.records("records/002.json") as records:
        records[1]["receipt"] = records[0]["receipt"]
    assert log.verify(capsules[-1]).verdict == "failed"


def test_an_ancestor_that_was_first_logged_before_its_parent_breaks_the_chain(log):
    top, middle, low = chain(3)
    log.publish(middle, allow_missing_parent=True)
    fill_bundle(log)
    log.add(top, signed(middle, STRANGER), low)
    fill_bundle(log)
    result = verified_both_ways(log, low)
    assert result.verdict == "incomplete"
    assert "its parent is not in the log before it" in result.reason


def test_a_list_that_is_behind_the_checkpoint_rules_nothing_out(log, capsules, shards):
    stale = (log.site / REPEATS_PATH).read_bytes()
    log.add(signed(capsules[40], STRANGER))
    (log.site / REPEATS_PATH).write_bytes(stale)
    shards.clear()
    assert log.verify(capsules[-1]).verdict == "verified"
    assert shards == shards_of(*capsules[-33:])
    assert log.audit().verdict == "verified"

    log.add(capsule())  # Nor does the writer go on from it.
    assert listed(log) == {"size": 515, "ids": [capsules[40]["capsule_id"][:8]]}


def test_an_audit_fails_a_list_that_hides_an_entry(log, capsules):
    log.add(signed(capsules[40], STRANGER))
    assert log.audit().verdict == "verified"
    list_none(log)
    result = log.audit()
    assert result.verdict == "failed"
    assert f"ntry 513: {REPEATS_PATH} hides it" in result.reason


def test_too_many_are_not_listed(log, capsules, monkeypatch):
    monkeypatch.setattr(repeats, "MAX_REPEATS", 1)
    log.add(*(signed(one, STRANGER) for one in capsules[:2]))
    assert listed(log) == {"size": 515, "ids": None}
    assert json.loads((log.site / "ahead/head.json").read_text())["repeats"] is None
    assert not parse_repeats((log.site / REPEATS_PATH).read_bytes()).rules_out("0" * 64, 515)


@pytest.mark.parametrize(
    "data",
    [b"", b"[]", b'{"size":9}', b'{"size":"9","ids":[]}', b'{"size":9,"ids":[7]}',
     b'{"size":9,"ids":["abc"]}', b'{"size":9,"ids":['],
)  # fmt: skip
def test_a_file_that_is_no_list_rules_nothing_out(data):
    assert parse_repeats(data) == UNKNOWN
    assert not UNKNOWN.rules_out("0" * 64, 0)
