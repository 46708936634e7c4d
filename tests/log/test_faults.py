"""Fail each storage operation in turn, publish something else, and audit."""

import json
import os
import re
from contextlib import suppress
from itertools import count

import pytest

import capsulelog
from capsulelog import keys
from capsulelog.errors import CapsulelogError
from capsuleverify.tlog.checkpoint import parse_checkpoint
from capsuleverify.tlog.note import ED25519
from log.history import Observer, ids, logged, records
from log.stores import Outage, at, forget_marks, lay_out
from support.forger import write_format_2
from support.logs import PRODUCER, STRANGER, capsule, chain


@pytest.fixture(autouse=True)
def _quick_disk(monkeypatch):
    """No power is cut here. `test_durability` checks what is synced."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.setattr("capsulelog.storage.bucket._PARALLEL", 1)


def each_fault(place, operation, *, wanted=lambda kind, path: True, recover=None):
    """Yields the files that each fault leaves and, after the caller's recovery, the final ones.

    Faults that leave the same files are recovered from once.
    """
    log, start, tried = place.log, place.files(), set()
    for number in count(1):
        for after in (False, True):
            place.restore(start)
            forget_marks()
            steps = count(1)
            outage = Outage(
                lambda _, kind, path, steps=steps, number=number: (
                    wanted(kind, path) and next(steps) == number
                ),
                after=after,
            )
            with place.intercepted(outage), suppress(OSError, CapsulelogError):
                operation()
            if not outage.struck:
                assert len(tried) > 8
                return
            print("fault", "after" if after else "before", *outage.struck)
            left, observer = place.files(), Observer()
            observer.see(start)
            shape = frozenset(
                (path, len(data)) if "journal/" not in path else (path[:12], len(data))
                for path, data in left.items()
                if start.get(path) != data and path != ".draft"
            )
            if (shape, len(left)) in tried:
                continue
            tried.add((shape, len(left)))
            reader = lay_out(left, log.home / "reader")
            observer.see(left)
            assert log.verify(0, log=reader), "a reader is let down in mid-change"

            forget_marks()  # The site alone must keep the history whole.
            other = capsule()
            if recover:
                recover(left, other)
            else:
                log.add(other)
            final = place.files()
            observer.confirm(final, lay_out(final, reader), log.vkey)
            assert records(final)[-1]["capsule"]["capsule_id"] == other["capsule_id"]
            assert not [path for path in final if "stage-" in path or path == ".draft"]
            yield left, final


def derived(files):
    return {path: data for path, data in files.items() if not path.startswith("journal/")}


def test_an_append(place):
    old, new = capsule(verdict="deferred"), capsule()
    batch = [capsule(parent=old, relation="supersedes"), new]
    place.log.add(old)
    outcomes = set()
    for _, final in each_fault(place, lambda: place.log.add(*batch)):
        assert logged(final)[:-1] in (ids(old), ids(old, *batch))
        outcomes.add(len(logged(final)))
        capsulelog.rebuild(place.log.site)
        assert derived(place.files()) == derived(final)
    assert outcomes == {2, 4}


def test_an_append_across_a_tile_boundary(place):
    capsulelog.rebuild(place.log.site, pages=False)
    old, batch = [capsule(by=None) for _ in range(255)], [capsule(), capsule()]
    place.log.add(*old)

    def of_the_log(kind, path):
        folders = ("tile/", "records/", "journal/stage", "journal/head", "checkpoint", "summary")
        return kind in ("write", "delete") and path.startswith(folders)

    outcomes = set()
    for _, final in each_fault(place, lambda: place.log.add(*batch), wanted=of_the_log):
        assert logged(final)[:-1] in (ids(*old), ids(*old, *batch))
        assert not [path for path in final if path.endswith(".p/255")]
        outcomes.add(len(logged(final)))
    assert outcomes == {256, 258}


@pytest.mark.parametrize("place", ["directory"], indirect=True)
def test_an_append_that_moves_the_root(place, monkeypatch):
    monkeypatch.setattr("capsuleverify.log.index.SHARD_LINES", 16)
    log = place.log
    capsulelog.rebuild(log.site, pages=False)
    log.add(*(old := [capsule(by=None) for _ in range(255)]))
    batch = [capsule(parent=old[0], relation="confirms"), capsule()]

    def of_the_root(kind, path):
        shard = f"index/{old[0]['capsule_id'][0]}"  # It gains the line of the link.
        files = (shard, "index/hashes", "journal/head", "checkpoint", "summary")
        return kind == "write" and path.startswith(files)

    for _, final in each_fault(place, lambda: log.add(*batch), wanted=of_the_root):
        assert log.verify(old[0]).details["trail"]["complete"]
        capsulelog.rebuild(log.site)
        assert derived(place.files()) == derived(final)


@pytest.mark.parametrize("place", ["directory"], indirect=True)
def test_an_upgrade(place):
    log, old, sizes = place.log, chain(2, relation="confirms"), set()
    write_format_2(log, *old)

    def steps(kind, path):
        return _steps(kind, path) and not re.match(r"index/\w\.txt|ahead|\.|.*\.(html|css)", path)

    for left, final in each_fault(place, lambda: log.add(capsule()), wanted=steps):
        if size_of(left) > 2 or b'"append"' in left.get("journal/head.json", b""):
            assert json.loads(left["log.json"])["format"] == 3
        assert log.verify(old[0]).details["trail"]["complete"]
        sizes.add(size_of(final))
        capsulelog.rebuild(log.site)
        assert derived(place.files()) == derived(final)
    assert sizes == {3, 4}


def test_a_withhold(place):
    secret = capsule(developer="top-secret", verdict="deferred")
    place.log.add(capsule(), secret)
    outcomes = set()
    for left, final in each_fault(
        place, lambda: capsulelog.withhold(place.log.site, secret["capsule_id"])
    ):
        withheld = records(final)[1]["capsule"] is None
        assert withheld or records(left)[1]["capsule"]
        assert withheld != any(b"top-secret" in data for data in final.values())
        outcomes.add(withheld)
    assert outcomes == {False, True}


def test_a_rebuild(place):
    place.log.add(capsule())
    outcomes = set()
    for _, final in each_fault(place, lambda: capsulelog.rebuild(place.log.site, title="Renamed")):
        pages = [data for path, data in final.items() if path.startswith(("c/", "index.html"))]
        renamed = {b"Renamed" in data for data in [*pages, final["log.json"]]}
        assert len(renamed) == 1
        outcomes |= renamed
    assert outcomes == {False, True}


def _steps(kind, path):
    return kind in ("write", "delete") and not path.startswith(("verify/", "c/", "list/", "open/"))


def size_of(files):
    return parse_checkpoint(files["checkpoint"]).size


NOTICES = {
    "producers": lambda log: capsulelog.add_producer(log.site, PRODUCER.public.hex(), key=log.key),
    "retire": lambda log: capsulelog.retire_producer(log.site, STRANGER.public.hex(), key=log.key),
    "recovery-key": lambda log: capsulelog.recovery_key(log.site, log.home / "r.key", key=log.key),
}


def new_key(log, name):
    """Made beforehand, since a fault in making a key file says nothing about the site."""
    keys.load_or_create(log.home / name, log.signer.vkey.name, ED25519)
    return log.home / name


@pytest.mark.parametrize(
    ("place", "command"),
    [("directory", "producers"), ("bucket", "retire"), ("bucket", "recovery-key")],
    indirect=["place"],
)
def test_a_notice(place, command):
    place.log.add(capsule())
    if command == "retire":
        (both := place.log.home / "both").write_text(
            f"{PRODUCER.public.hex()} {STRANGER.public.hex()}"
        )
        capsulelog.add_producer(place.log.site, both, key=place.log.key)
    added, start = set(), place.files()
    for _, final in each_fault(place, lambda: NOTICES[command](place.log), wanted=_steps):
        added.add(size_of(final) - size_of(start) - 1)
        assert json.loads(final["log.json"])["format"] == 3
        capsulelog.rebuild(place.log.site)
        assert derived(place.files()) == derived(final)
    assert added == {0, 1}


@pytest.mark.parametrize("place", ["directory"], indirect=True)
def test_a_withhold_with_a_reason(place):
    log, secret, outcomes = place.log, capsule(developer="top-secret"), set()
    log.add(capsule(), secret)

    def withhold():
        capsulelog.withhold(log.site, secret["capsule_id"], reason="Erasure", key=log.key)

    for _, final in each_fault(place, withhold, wanted=_steps):
        noticed = size_of(final) == 4
        assert noticed != any(b"top-secret" in data for data in final.values())
        assert capsulelog.audit(log.home / "reader", log_key=log.vkey, accept_withheld=True)
        assert noticed == any(path.startswith("withheld/") for path in final)
        outcomes.add(noticed)
    assert outcomes == {False, True}


@pytest.mark.parametrize(
    ("place", "by"), [("directory", "key"), ("bucket", "recovery_key")], indirect=["place"]
)
def test_a_rotation(place, by):
    log, new, outcomes = place.log, new_key(place.log, "new.key"), set()
    log.add(capsule())
    NOTICES["recovery-key"](log)
    consent = {"key": log.key} if by == "key" else {"recovery_key": log.home / "r.key"}

    def go_on(left, one):
        """Whichever key the site has been left to, exactly one of the two can publish."""
        committed = size_of(left) == 3 or b'"notice"' in left.get("journal/head.json", b"")
        right, wrong = (new, log.key) if committed else (log.key, new)
        with pytest.raises(capsulelog.Refused):
            capsulelog.publish(log.site, [one], key=wrong)
        assert capsulelog.publish(log.site, [one], key=right)
        outcomes.add(committed)

    def rotate():
        capsulelog.rotate(log.site, new, **consent)

    for _, final in each_fault(place, rotate, wanted=_steps, recover=go_on):
        assert (json.loads(final["log.json"])["vkey"] != log.vkey) == (size_of(final) == 4)
    assert outcomes == {False, True}


def _commits(kind, path):
    """The writes that a recovery can tell apart. It derives all other files anew."""
    return _steps(kind, path) and path.startswith(
        ("journal/", "tile/", "records/", "checkpoint", "summary", "log.json")
    )


@pytest.mark.parametrize(
    ("place", "command"),
    [
        ("directory", "publish"),
        ("bucket", "publish"),
        ("bucket", "producers"),
        ("directory", "withhold"),
        ("bucket", "rotate"),
        ("bucket", "recover"),
    ],
    indirect=["place"],
)
def test_the_key_is_lost_at_each_step(place, command):
    log, recovery, secret = place.log, place.log.home / "r.key", capsule(developer="top-secret")
    lost, rescuer = new_key(log, "lost.key"), new_key(log, "rescuer.key")
    log.add(capsule(), secret)
    NOTICES["recovery-key"](log)
    batch, secret_id = [capsule(), capsule()], secret["capsule_id"]
    if command == "recover":  # The recovery itself is cut short, and its new key is lost too.
        with place.intercepted(at("checkpoint")), suppress(OSError, CapsulelogError):
            log.add(*batch)
    operation, grows_by = {
        "publish": (lambda: log.add(*batch), {0, 2}),
        "producers": (lambda: NOTICES["producers"](log), {0, 1}),
        "withhold": (
            lambda: capsulelog.withhold(log.site, secret_id, reason="Why", key=log.key),
            {0, 1},
        ),
        "rotate": (lambda: capsulelog.rotate(log.site, lost, key=log.key), {0, 1}),
        "recover": (lambda: capsulelog.rotate(log.site, lost, recovery_key=recovery), {2, 3}),
    }[command]

    def recover(left, one):
        job = json.loads(left.get("journal/head.json", "{}")).get("job")
        promised = job["size"] if job else size_of(left)
        handed = capsulelog.rotate(log.site, rescuer, recovery_key=recovery)
        assert handed.details["entry"] == promised
        assert capsulelog.publish(log.site, [one], key=rescuer)

    grown = set()
    for _, final in each_fault(place, operation, wanted=_commits, recover=recover):
        grown.add(size_of(final) - 5)
        withheld = command == "withhold" and size_of(final) == 6
        assert withheld != any(b"top-secret" in data for data in final.values())
        capsulelog.rebuild(log.site)
        assert derived(place.files()) == derived(final)
    assert grown == grows_by
