"""A private log's links carry their own action, and say what they lack."""

import json
import stat
from unittest import mock

import pytest

import capsulelog
from capsulelog.errors import CapsulelogError
from capsulelog.log import carrying
from capsulelog.log.links import LinksFile
from capsuleverify.log.enclosure import open_enclosure
from capsuleverify.log.permalink import parse_address
from log.repositories import commit_all, git
from support import cli, snapshot
from support.canaries import leaks, secret
from support.logs import STRANGER, Log, capsule, chain, envelope, ledger
from watching.watchers import add_to, lines, size_of, watching


@pytest.fixture
def log(tmp_path):
    return Log(tmp_path, private=True)


def trail(name):
    asked = secret(name, verdict="deferred")
    return [asked, secret(name, asked, relation="supersedes")]


def ids(capsules):
    return [one["capsule_id"] for one in capsules]


def carried(link):
    address = parse_address(link)
    return [text.capsule_id for text in open_enclosure(address).texts] if address.show else []


def links_in(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_each_line_of_the_file_verifies_and_shows_one_action(log):
    (a1, a2), (b1, b2), links = trail("a"), trail("b"), log.home / "links.jsonl"
    result = log.add(a1, b1, a2, b2, links=links)
    assert (result.warnings, carried(result.details["permalink"])) == ([], [])
    for line, own in zip(links_in(links), [[a1, a2], [b1, b2]] * 2, strict=True):
        assert carried(line["permalink"]) == ids(own)
        assert line["action_id"] == own[0]["action_id"]
        assert capsulelog.verify(line["permalink"], log=log.site).verdict == "verified"
    assert stat.S_IMODE(links.stat().st_mode) == 0o600
    assert not leaks(snapshot(log.site))


def test_a_log_remembers_its_earlier_batches(log):
    asked, answer = trail("a")
    with capsulelog.Log.open(log.site, key=log.key) as opened:
        [first] = opened.append(asked)
        second = opened.append(answer)
        assert (carried(second.permalink), second.warnings) == (ids([asked, answer]), [])
        assert second[0].permalink == second.permalink
        assert carried(opened.link(asked["capsule_id"])) == ids([asked, answer])
    assert carried(first.permalink) == ids([asked])
    assert capsulelog.verify(second.permalink, log=log.site)


def test_a_text_that_is_forgotten_is_told_of_or_read_from_the_ledger(log, monkeypatch):
    monkeypatch.setattr(carrying, "RECENT_BYTES", 100)
    asked, answer = trail("a")
    with capsulelog.Log.open(log.site, key=log.key) as opened:
        opened.append(asked)
        short = opened.append(answer)
        with pytest.warns(UserWarning, match="own text was not at hand"):
            assert not carried(opened.link(asked["capsule_id"]))
    [warning] = short.warnings
    assert answer["capsule_id"] in warning
    assert "another capsule of the trail was not at hand" in warning
    assert capsulelog.verify(short.permalink, log=log.site).verdict == "incomplete"

    texts = ledger(log.home / "ledger.jsonl", [asked | {"operator": "edited"}])
    with capsulelog.Log.open(log.site, key=log.key, texts=texts) as opened:
        assert carried(opened.append(answer).permalink) == ids([answer])
        ledger(texts, [asked])
        assert carried(opened.append(answer).permalink) == ids([asked, answer])


def test_a_ledger_that_cannot_be_read_does_not_fail_the_append(log):
    asked, answer = trail("a")
    log.add(asked)
    result = log.add(answer, links=log.home / "links.jsonl", texts=log.home / "absent.jsonl")
    assert any("could not be read" in warning for warning in result.warnings)


def test_publish_takes_earlier_texts(log):
    (asked, answer), links = trail("a"), log.home / "links.jsonl"
    log.add(asked)
    old, new = ledger(log.home / "old.jsonl", [asked]), ledger(log.home / "new.jsonl", [answer])
    done = cli("publish", log.site, new, "--key", log.key, "--links", links, "--texts", old)
    assert [carried(line["permalink"]) for line in links_in(links)] == [ids([asked, answer])] * 2
    assert "show=" not in done.stdout + done.stderr


def test_another_action_that_is_joined_to_it_is_left_out(log):
    def effect(kind):
        return {"type": kind, "status": "dispatched", "effect_attestation": "gate_executed"}

    order = capsule(effect=effect("order"))
    mail = capsule(parent=order, relation="confirms", effect=effect("mail"))
    with capsulelog.Log.open(log.site, key=log.key) as opened:
        appended = opened.append([order, mail])
    assert [carried(one.permalink) for one in appended] == [ids([order]), ids([mail])]
    assert "other actions are joined" in appended.warnings[0]


def test_calls_that_an_adapter_chained_stay_apart_but_a_retry_does_not(log):
    capsules = []
    for order, status in [
        ("A", "planned"),
        ("A", "dispatched"),
        ("B", "dispatched"),
        ("B", "failed"),
        ("B", "dispatched"),
        ("C", "planned"),
    ]:
        effect = {"type": "refund", "status": status}
        effect |= {} if status == "planned" else {"effect_attestation": "gate_executed"}
        parent = capsules[-1] if capsules else None
        capsules.append(capsule(None, parent, "confirms", effect=effect, input={"order": order}))
    with capsulelog.Log.open(log.site, key=log.key) as opened:
        appended = opened.append(capsules)
    a, b, c = ids(capsules[:2]), ids(capsules[2:5]), ids(capsules[5:])
    assert [carried(one.permalink) for one in appended] == [a, a, b, b, b, c]
    assert "other actions are joined" in appended.warnings[0]


@pytest.mark.parametrize("limit", ["carrying.MAX_MEMBERS", "enclosure.MAX_INFLATED_BYTES"])
def test_a_trail_that_does_not_fit_leaves_each_link_its_own_capsule(log, monkeypatch, limit):
    package, value = ("capsulelog", 3) if "MEMBERS" in limit else ("capsuleverify", 1000)
    monkeypatch.setattr(f"{package}.log.{limit}", value)
    capsules = chain(5, relation="supersedes")
    with capsulelog.Log.open(log.site, key=log.key) as opened:
        appended = opened.append(capsules)
    assert [carried(one.permalink) for one in appended] == [[one] for one in ids(capsules)]
    assert "in 5 links" in appended.warnings[0]
    assert "evidence file" in appended.warnings[0]


def test_after_a_crash_the_lines_wait_for_the_texts(log):
    capsules, links = trail("a"), log.home / "links.jsonl"
    with (
        mock.patch.object(LinksFile, "catch_up", side_effect=SystemExit),
        pytest.raises(SystemExit),
    ):
        log.add(*capsules, links=links)
    with capsulelog.Log.open(log.site, key=log.key, links=links) as opened:
        assert not links_in(links)
        opened.append(capsules)
    assert [carried(line["permalink"]) for line in links_in(links)] == [ids(capsules)] * 2


def test_the_file_is_kept_out_of_the_site_and_out_of_git(remote):
    log = remote.start(private=True)
    top = log.site.parent
    with pytest.raises(CapsulelogError, match="which is public"):
        log.publish(secret("a"), links=log.site / "deep" / "links.jsonl")
    (top / "tracked.jsonl").touch()
    commit_all(top)
    with pytest.raises(CapsulelogError, match="git tracks"):
        log.publish(secret("a"), links=top / "tracked.jsonl")
    log.add(secret("a"), links=top / "links.jsonl")
    commit_all(top)
    assert "links.jsonl" not in git(top, "ls-files").split()


def test_a_link_without_texts_warns_that_it_shows_nothing(log):
    with pytest.warns(UserWarning, match="--texts"):
        capsulelog.link(log.site, "a" * 64)


def test_a_watcher_that_was_restarted_finds_earlier_texts_in_its_ledger(log):
    (asked, answer), other = trail("a"), secret("b")
    source, links = log.home / "ledger.jsonl", log.home / "links.jsonl"
    envelopes = log.home / "envelopes.txt"
    add_to(source, lines(asked, other))
    envelopes.touch()
    with watching(log, source, envelopes, links=links) as running:
        running.until(lambda: running.batches)
    with watching(log, source, envelopes, links=links) as running:
        add_to(source, lines(answer))
        running.until(lambda: running.batches)
        add_to(envelopes, envelope(other, STRANGER).hex().encode() + b"\n")
        running.until(lambda: size_of(log.site) == 4)
    assert not running.warnings
    assert carried(links_in(links)[-1]["permalink"]) == ids([asked, answer])
    assert not leaks(snapshot(log.site))
