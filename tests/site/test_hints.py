"""The hints name what the core goes on to fetch."""

import json

import capsulelog
from capsuleverify.log import index
from support.logs import PRODUCER, Log, capsule, chain


def hint(log, name):
    return json.loads((log.site / f"ahead/{name}.json").read_text())


def test_hints_follow_the_log_and_its_notices_and_a_rebuild_makes_the_same(log, monkeypatch):
    monkeypatch.setattr(index, "SHARD_LINES", 16)
    capsulelog.add_producer(log.site, PRODUCER.public.hex(), key=log.key)
    capsules = chain(2, relation="confirms")
    capsules += chain(256, capsules[-1])
    log.add(*capsules[:200])
    log.add(*capsules[200:])
    head, first = hint(log, "head"), hint(log, "000")
    assert head == {
        "size": 259,
        "files": [
            "index/hashes.json",
            "producers/none.json",
            "tile/0/000",
            "tile/0/001.p/3",
            "tile/1/000.p/1",
            "tile/entries/001.p/3",
        ],
        "each": ["index/{0}.txt", "index/{0}/{1}.txt"],
        "hashes": ["index/{0}/hashes.json"],
        "ancestors": 32,
        "repeats": "index/repeats.json",
    }
    starts = [one["capsule_id"][:8] for one in capsules]
    assert first["parents"] == dict(zip(starts[:255], ["", *starts], strict=False))
    assert first["answering"] == starts[1:2]
    for name in ("000", "001"):
        for path, size in hint(log, name)["files"].items():
            assert (log.site / path).exists() == (size <= head["size"]), path

    before = {file: file.read_bytes() for file in log.site.glob("ahead/*")}
    for file in before:
        file.unlink()
    capsulelog.rebuild(log.site)
    assert {file: file.read_bytes() for file in log.site.glob("ahead/*")} == before

    (log.site / "ahead/000.json").write_text("left alone")
    log.add(capsule())
    assert (log.site / "ahead/000.json").read_text() == "left alone"


def test_without_pages_hints_do_not_grow_with_the_log(tmp_path):
    log = Log(tmp_path, pages=False)
    log.add(*chain(3))
    assert [file.name for file in log.site.glob("ahead/*")] == ["head.json"]
