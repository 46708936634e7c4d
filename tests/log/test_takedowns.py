"""A takedown gives what a rebuild gives, touches little, and is never undone."""

import json
import random
import shutil
import subprocess
from collections import Counter

import pytest

import capsulelog
from capsulelog import CapsulelogError
from capsulelog.log import finish
from capsulelog.storage.directory import Directory
from support import cli, snapshot
from support.logs import STRANGER, Log, capsule, signed
from support.trails import random_ledgers, step, story

REASONS = pytest.mark.parametrize("reason", ["Erasure", None])


def withhold(log, *capsules, reason="Erasure", **options):
    ids = [one["capsule_id"] for one in capsules]
    key = log.key if reason else None
    return capsulelog.withhold(log.site, ids, reason=reason, key=key, **options)


def secret(**members):
    return capsule("top-secret", verdict="deferred", developer="top-secret", **members)


def leaks(log):
    return [path for path, data in snapshot(log.site).items() if b"top-secret" in data]


def totals(log):
    return json.loads((log.site / "summary.json").read_text())["totals"]


def assert_a_rebuild_changes_nothing(log):
    before = snapshot(log.site)
    capsulelog.rebuild(log.site)
    assert snapshot(log.site) == before


@pytest.fixture
def rebuilds(monkeypatch):
    made, deriver = [], finish.Deriver

    def spy(*arguments, **options):
        made.extend([True] * options.get("afresh", False))
        return deriver(*arguments, **options)

    monkeypatch.setattr(finish, "Deriver", spy)
    return made


@pytest.mark.parametrize(("seed", "largest"), [(0, 256), (1, 256), (2, 4), (3, 6)])
def test_takedowns_among_appends_give_what_a_rebuild_gives(
    log, monkeypatch, rebuilds, seed, largest
):
    monkeypatch.setattr("capsulelog.site.trails.LARGEST_GROUP", largest)
    chance = random.Random(seed)
    made, gone = random_ledgers(chance), set()
    for end in (22, 44, 66):
        log.add(*made[end - 22 : end], allow_missing_parent=True)
        index = snapshot(log.site / "index")
        for reason in ("Erasure", None):
            chosen = chance.sample([one for one in made[:end] if one["capsule_id"] not in gone], 3)
            gone |= {one["capsule_id"] for one in chosen}
            withhold(log, *chosen, reason=reason)
        # The list of repeats says how many entries it covers, and three notices have joined them.
        covered = json.loads(index.pop("repeats.json"))
        now = snapshot(log.site / "index")
        assert json.loads(now.pop("repeats.json")) == covered | {"size": covered["size"] + 3}
        assert now == index
        assert not rebuilds
        assert_a_rebuild_changes_nothing(log)
        rebuilds.clear()


def test_a_day_returns_to_the_chart(log, monkeypatch):
    monkeypatch.setattr("capsulelog.site.summary.CHART_DAYS", 2)
    log.add(*(made := [capsule(timestamp=f"2026-03-0{day}T12:00:00Z") for day in (1, 2, 3)]))
    withhold(log, made[2])
    assert [*json.loads((log.site / "summary.json").read_text())["days"]] == [
        "2026-03-01",
        "2026-03-02",
    ]
    assert_a_rebuild_changes_nothing(log)


@REASONS
def test_a_withheld_refusal_does_not_reopen_its_trail(log, reason):
    asked, refused = story("asked", "refused")
    log.add(asked, refused)
    withhold(log, refused, reason=reason)
    assert totals(log) == {"unknown": 1}
    assert json.loads((log.site / "open/000.json").read_text()) == []
    assert_a_rebuild_changes_nothing(log)


def test_it_touches_only_its_own_bundle_and_the_last(log, monkeypatch):
    log.add(*(made := [capsule(by=None) for _ in range(3 * 256 + 1)]))
    read, original = [], Directory.read
    monkeypatch.setattr(Directory, "read", lambda *call: read.append(call[1]) or original(*call))
    monkeypatch.setattr(Directory, "walk", lambda _, folder: read.append(folder) or [])
    withhold(log, made[600])
    others = {"records/000.json", "records/001.json", "list/000.html", "tile/entries/000"}
    assert others.isdisjoint(read)
    assert "records/002.json" in read
    assert len({path for path in read if path.startswith("c/")}) == 1


@pytest.mark.parametrize("pages", [True, False])
def test_it_costs_the_same_in_a_log_three_times_as_large(tmp_path, monkeypatch, pages):
    def cost(bundles):
        (home := tmp_path / str(bundles)).mkdir()
        log = Log(home, f"https://log.example/{bundles}", pages=pages)
        made = [capsule(by=None, verdict="deferred") for _ in range(bundles * 256 + 2)]
        log.add(*made[:-1])
        log.add(made[-1])
        touched = Counter()

        def counting(name, count):
            def counted(*call, original=getattr(Directory, name), **options):  # noqa: B008
                result = original(*call, **options)
                touched[name] += count(call[1], result)
                return result

            return counted

        with monkeypatch.context() as patch:
            for name, count in {
                "read": lambda path, data: 1,
                "walk": lambda folder, paths: 1 + len(paths),
                "replace": lambda files, _: len(files),
                "replace_from": lambda path, _: 1,
            }.items():
                patch.setattr(Directory, name, counting(name, count))
            withhold(log, made[1], reason=None)
            withhold(log, made[2])
            withhold(log, made[3], trail=True)
        return touched

    small, large = cost(2), cost(6)
    assert len(small) == 4
    assert large == small


def test_many_notices_are_one_append_across_bundles(log):
    log.add(*(made := [capsule(by=None) for _ in range(254)]))
    assert withhold(log, *made[:4], made[0]) == [0, 1, 2, 3]
    assert withhold(log, *made[3:5], reason="Another") == [3, 4]
    audit = log.audit(accept_withheld=True)
    assert audit
    assert audit.details["log"]["size"] == 259
    assert log.verify(made[3]).details["takedown"]["reason"] == "Erasure"
    assert_a_rebuild_changes_nothing(log)


def test_one_unknown_id_stops_them_all(log):
    log.add(one := secret())
    before = snapshot(log.site)
    with pytest.raises(CapsulelogError, match="not in the log, so nothing"):
        withhold(log, one, capsule())
    with pytest.raises(CapsulelogError, match="at least one"):
        withhold(log)
    assert snapshot(log.site) == before


def test_the_limits_on_one_run(log, monkeypatch):
    log.add(*(made := [capsule(), capsule()]))
    monkeypatch.setattr("capsulelog.log.withhold.MAX_NOTICES_AT_ONCE", 1)
    monkeypatch.setattr("capsulelog.log.withhold.MAX_SETTINGS_BYTES", 100)
    with pytest.raises(CapsulelogError, match="several runs"):
        withhold(log, *made)
    with pytest.raises(CapsulelogError, match="no room"):
        withhold(log, *made, reason=None)


def test_a_whole_trail_and_no_other(log):
    asked, approved, done = story("asked", "approved", "confirmed")
    other = step("confirmed", done, "confirms", of="send_email")
    log.add(asked, capsule(), approved, done, other)
    assert withhold(log, approved, trail=True) == [0, 2, 3]


@REASONS
@pytest.mark.parametrize("then", ["rebuild", "withhold", "append", "further entry"])
def test_a_restored_records_file(log, reason, then):
    log.add(one := secret(), capsule())
    records = log.site / "records/000.json"
    with_text = records.read_bytes().splitlines()[1]
    withhold(log, one, reason=reason)
    lines = records.read_bytes().splitlines()
    records.write_bytes(b"\n".join([lines[0], with_text, *lines[2:], b""]))
    {
        "rebuild": lambda: capsulelog.rebuild(log.site),
        "withhold": lambda: withhold(log, one, reason=reason),
        "append": lambda: log.add(capsule(parent=one)),
        "further entry": lambda: log.add(signed(one, STRANGER)),
    }[then]()
    assert not leaks(log)
    assert_a_rebuild_changes_nothing(log)


def test_an_older_restored_file_reaches_no_other(log):
    log.add(one := secret(), *(capsule(by=None) for _ in range(256)))
    kept = (log.site / "records/000.json").read_bytes()
    withhold(log, one)
    (log.site / "records/000.json").write_bytes(kept)
    shutil.rmtree(log.site / "withheld")
    log.add(capsule(parent=one), signed(one, STRANGER), links=log.site.parent / "links")
    assert leaks(log) == ["records/000.json"]
    assert "top-secret" not in (log.site.parent / "links").read_text()


def test_a_mirror_that_honours_takedowns(log, tmp_path, rebuilds):
    def mirrored():
        assert capsulelog.mirror(log.site, top, log_key=log.vkey, honour_takedowns=True)
        return [path for path, data in snapshot(top).items() if b"top-secret" in data]

    top = tmp_path / "mirrors"
    log.add(one := secret(), capsule())
    assert mirrored()
    [records] = top.glob("*/records/000.json")
    with_text = records.read_bytes().splitlines()[1]
    withhold(log, one)
    assert not mirrored()
    assert not rebuilds
    lines = records.read_bytes().splitlines()
    records.write_bytes(b"\n".join([lines[0], with_text, *lines[2:], b""]))
    capsulelog.rebuild(records.parents[1])
    assert not mirrored()


@pytest.fixture
def deep(monkeypatch):
    """An index whose top shards are full from their first line."""
    monkeypatch.setattr("capsuleverify.log.index.SHARD_LINES", 1)


def lose_last_shard_of(log, one):
    holding = [
        shard for shard in log.site.glob("index/**/*.txt") if one["capsule_id"] in shard.read_text()
    ]
    max(holding, key=lambda shard: len(shard.parts)).unlink()


@REASONS
def test_a_lost_shard_and_the_ledger_again(log, deep, reason):
    log.add(*(capsule(by=None) for _ in range(100)), one := secret(), capsule())
    withhold(log, one, reason=reason)
    before = snapshot(log.site)
    lose_last_shard_of(log, one)
    assert log.add(one).details["already_logged"] == 1
    assert snapshot(log.site) == before


def test_a_lost_shard_hides_no_entry_from_a_takedown(log, deep):
    log.add(one := secret())
    log.add(signed(one, STRANGER), capsule())
    lose_last_shard_of(log, one)
    assert withhold(log, one) == [0, 1]
    assert not leaks(log)


def test_a_notice_takes_over_from_the_list(log):
    log.add(one := secret())
    withhold(log, one, reason=None)
    assert json.loads((log.site / "log.json").read_text())["held_back"] == [one["capsule_id"]]
    withhold(log, one)
    assert "held_back" not in json.loads((log.site / "log.json").read_text())
    assert_a_rebuild_changes_nothing(log)


def test_the_links_file_is_cleared_and_no_line_moves(log, tmp_path):
    links = tmp_path / "links.jsonl"
    made = [secret(), capsule(), capsule(action_id="x"), capsule(), secret(operator="other")]
    log.add(*made, links=links)
    before = links.read_bytes().splitlines()
    withhold(log, *made[::2], links=links)
    after = links.read_bytes().splitlines()
    assert [*map(len, after)] == [*map(len, before)]
    assert after[1::2] == before[1::2]
    assert [json.loads(line)["action_id"] for line in after[::2]] == [None, "", None]
    log.add(capsule(), links=links)
    assert len(links.read_bytes().splitlines()) == 6


def test_the_command_lists_where_copies_remain(log):
    log.add(*(made := [capsule(), capsule()]))
    assert "git history" not in cli("withhold", log.site, made[0]["capsule_id"]).stderr
    for command in (
        "init -q",
        "add .",
        "-c user.name=a -c user.email=a@example.org commit -qm site",
        "remote add origin ../nowhere",
    ):
        subprocess.run(["git", *command.split()], cwd=log.site, check=True)
    done = cli("withhold", log.site, *(one["capsule_id"] for one in made))
    assert "entry 0, 1" in done.stdout
    for place in ("git history, here, at origin", "the live site", "the ledger", "--links"):
        assert place in done.stderr
