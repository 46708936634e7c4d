"""`capsulelog.Log`, capsules as objects, and links."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import capsulelog
from capsulelog import CapsulelogError, Log, Refused
from capsulelog.keys import NoteKey
from log.history import ids, logged
from log.stores import at
from support import cli, snapshot
from support.logs import PRODUCER, STRANGER, bare, capsule, chain, envelope, ledger, signed


def links_in(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_append_says_where_each_capsule_is(log):
    (a, b, c), old = chain(3), capsule()
    log.add(old)
    with Log.open(log.site, key=log.key) as opened:
        appended = opened.append(iter([c, old, a, b, a]))
        [again] = opened.append(signed(b, STRANGER))
    assert (bool(appended), appended.added, appended.already_logged) == (True, 3, 1)
    assert [(one.capsule_id, one.action_id, one.entry) for one in appended] == [
        (one["capsule_id"], one["action_id"], entry)
        for one, entry in ((c, 3), (old, 0), (a, 1), (b, 2))
    ]
    assert again == appended[3]
    for one in appended:
        assert capsulelog.verify(one.permalink, log=log.site).details["entry"] == one.entry
    with pytest.raises(CapsulelogError, match="closed"):
        opened.append(capsule())


def test_a_refusal_is_a_false_result(log):
    good, bad = capsule(), capsule() | {"operator": "changed"}
    with Log.open(log.site, key=log.key) as opened:
        blocked = opened.append([good, bad])
        partly = opened.append([good, bad], keep_going=True)
    assert (bool(blocked), blocked.size, list(blocked)) == (False, 0, [])
    assert blocked.reason.startswith("input:2: ")
    assert (bool(partly), [one.capsule_id for one in partly]) == (False, ids(good))
    assert partly.refused[0].findings[0].code == "capsule_id_mismatch"


def test_keys_and_envelopes_as_objects(log):
    one, key = capsule(), log.signer
    log.key.unlink()
    with Log.open(log.site, key=key, producer_keys=[PRODUCER.public]) as opened:
        assert not opened.append(bare(one))
        assert opened.append(bare(one), envelopes=envelope(one))
    with pytest.raises(Refused):
        Log.open(log.site, key=NoteKey(key.vkey.name))


def test_publish_and_check_take_objects_beside_paths(log):
    a, b, c = chain(3)
    assert capsulelog.check(c)
    assert not capsulelog.check([b, c])
    source = ledger(log.home / "b.jsonl", [b])
    assert capsulelog.publish(log.site, [a, source, c], key=log.key).details["added"] == 3
    with pytest.raises(CapsulelogError, match="input 2 is not JSON"):
        capsulelog.check([a, b | {"when": object()}])


def test_threads_share_a_log_with_another_publisher(place):
    log, shared, capsules = place.log, capsule(), [capsule() for _ in range(8)]
    with Log.open(log.site, key=log.key) as opened, ThreadPoolExecutor(4) as threads:
        rival = threads.submit(log.add, other := capsule())
        results = list(threads.map(lambda one: opened.append([one, shared]), capsules))
    assert rival.result()
    order = logged(place.files())
    assert sorted(order) == sorted(ids(shared, other, *capsules))
    assert all(order[one.entry] == one.capsule_id for result in results for one in result)


def test_link_needs_no_key_and_no_entry(log):
    one, key = capsule(), log.key.read_bytes()
    log.key.unlink()
    printed = cli("link", log.site, one["capsule_id"].upper(), "0" * 64).stdout.split()
    log.key.write_bytes(key)
    assert printed == [log.add(one).details["permalink"], capsulelog.link(log.site, "0" * 64)]
    done = cli("link", log.site, one["capsule_id"], "abc", status=2)
    assert (done.stdout, "not a capsule id" in done.stderr) == ("", True)


def test_the_links_file_has_one_line_for_each_capsule_of_the_log(log):
    path, (secret, a, b) = log.home / "links.jsonl", (capsule() for _ in range(3))
    log.add(secret)
    capsulelog.withhold(log.site, secret["capsule_id"])
    log.add(a, links=path)
    log.add(signed(a, STRANGER), links=path)
    log.add(a, b, links=path)
    assert links_in(path) == [
        {
            "capsule_id": one["capsule_id"],
            "action_id": action,
            "entry": entry,
            "permalink": capsulelog.link(log.site, one["capsule_id"]),
        }
        for one, action, entry in (
            (secret, None, 0),
            (a, a["action_id"], 1),
            (b, b["action_id"], 3),
        )
    ]


def test_links_are_written_only_once_committed_and_survive_a_crash(place):
    log, (a, b) = place.log, chain(2)
    path = log.home / "links.jsonl"
    log.add(a, links=path)
    with place.intercepted(at("checkpoint")), pytest.raises((OSError, CapsulelogError)):
        log.add(b, links=path)
    assert len(links_in(path)) == 1
    with path.open("a") as file:
        file.write('{"capsule_id":"12')
    Log.open(log.site, key=log.key, links=path).close()
    assert [line["capsule_id"] for line in links_in(path)] == ids(a, b)


@pytest.mark.parametrize("text", ["my notes", "my notes\n", "{}\n", json.dumps(capsule()) + "\n"])
def test_some_other_file_is_left_alone(log, text):
    (path := log.home / "other").write_text(text)
    before = snapshot(log.site)
    with pytest.raises(CapsulelogError, match="does not hold this log's links"):
        log.add(capsule(), links=path)
    assert (path.read_text(), snapshot(log.site)) == (text, before)


def test_another_logs_links_are_not_continued(log, tmp_path):
    other, path = type(log)(tmp_path / "other", "https://other.example"), tmp_path / "links.jsonl"
    other.add(capsule(), links=path)
    with pytest.raises(CapsulelogError, match="does not hold this log's links"):
        log.add(capsule(), links=path)
    assert log.audit().details["log"]["size"] == 0


def test_links_may_not_come_back_as_input(log):
    (folder := log.home / "drop").mkdir()
    with pytest.raises(CapsulelogError, match="keep them apart"):
        capsulelog.publish(log.site, folder, key=log.key, links=folder / "links.jsonl")
