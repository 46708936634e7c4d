"""Fail each storage operation in turn, publish something else, and audit."""

import os
from contextlib import suppress
from itertools import count

import pytest

import capsulelog
from capsulelog.errors import CapsulelogError
from support.logs import capsule
from writing.history import Observer, ids, logged, records
from writing.stores import Outage, forget_marks, lay_out


@pytest.fixture(autouse=True)
def _quick_disk(monkeypatch):
    """No power is cut here. `test_durability` checks what is synced."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.setattr("capsulelog.storage.bucket._PARALLEL", 1)


def each_fault(place, operation, *, wanted=lambda kind, path: True):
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
            log.add(other := capsule())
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
