"""What a mirror does with a log of capsules: records, pages and monitoring."""

import shutil

import pytest

import capsulelog
from capsuleverify.log.permalink import permalink
from capsuleverify.scan import monitor
from capsuleverify.text import b64, unb64
from capsuleverify.tlog.tiles import parse_bundle
from support import cli, snapshot, statuses
from support.browser import visit
from support.logs import PRODUCER, STRANGER, capsule, chain, signed
from witness.parties import Host, PlainLog, checkpoint_at, folder_of, shown, signers_at


def listed(result, name):
    return [item["entry"] for item in result.details[name]]


def test_several_runs_make_the_files_of_one(log, serve, tmp_path):
    asked, host = capsule(verdict="hitl_dispatched"), serve(Host(log.site))
    steps = [
        [],
        [asked, capsule(verdict="hitl_dispatched"), *chain(3)],
        [capsule(by=None) for _ in range(251)],
        [signed(asked, STRANGER), capsule(parent=asked, relation="supersedes")],
        [capsule()],
    ]
    for capsules in steps:
        if capsules:
            log.add(*capsules)
        host.asked = []
        assert capsulelog.mirror(host.url, tmp_path / "often", log_key=log.vkey)
    assert [path for path in host.asked if "000" in path] == ["tile/1/000.p/1"]
    assert capsulelog.mirror(log.site, tmp_path / "once", log_key=log.vkey)

    often, once = snapshot(tmp_path / "often"), snapshot(tmp_path / "once")
    assert [path for path in once if often.get(path) != once[path]] == []
    assert [path for path in often.keys() - once.keys() if ".p/" not in path] == []
    copy = folder_of(tmp_path / "often", log.vkey)
    assert snapshot(copy / "records") == snapshot(log.site / "records")
    assert capsulelog.audit(copy, log_key=log.vkey)


def test_nothing_of_the_hosts_pages_is_fetched_or_copied(log, serve, witness):
    log.add(capsule())
    capsulelog.rebuild(log.site, title="<script>alert(1)</script>")
    for file in log.site.rglob("*"):
        if file.is_file() and not file.is_relative_to(log.site / "tile"):
            derived = file.name not in ("checkpoint", "log.json", "000.json")
            if derived or file.parent.name == "list":
                file.write_text("PLANTED")
    with log.records() as records:
        records[0]["extra"] = "PLANTED"
        records.append({"capsule": "PLANTED"})
    host = serve(Host(log.site))
    assert witness.mirror(log, host.url)
    others = {path for path in host.asked if not path.startswith(("tile/", "records/"))}
    assert others == {"checkpoint", "log.json", "receipts/services.json"}
    for path, data in snapshot(witness.top).items():
        assert b"PLANTED" not in data, path
        assert b"<script>alert" not in data or path.endswith("log.json"), path


@pytest.mark.parametrize("hints", [None, "[]", '{"title": "\\ud800"}', '{"title": {"a": 1}}'])
def test_the_hosts_settings_are_only_a_hint(log, witness, hints):
    log.add(sealed := capsule())
    (log.site / "log.json").write_text(hints) if hints else (log.site / "log.json").unlink()
    assert witness.mirror(log)
    assert log.verify(sealed, log=witness.folder(log))


def test_the_mirror_outlives_the_original(log, serve, witness, page):
    log.add(*(capsules := chain(3)))
    assert witness.host(serve).mirror(log)
    shutil.rmtree(log.site)
    url, last = f"{witness.url}{witness.folder(log).name}/", capsules[-1]["capsule_id"]
    link = permalink(url, last, log.vkey)
    assert "anchored" in cli("verify", link).stdout
    assert capsulelog.audit(url, log_key=log.vkey)
    assert visit(page, link) == "verified"
    assert capsulelog.mirror(url, log.home / "third", log_key=log.vkey).details["size"] == 3


def other_receipt(records):
    receipt = unb64(records[2]["receipt"])
    records[2]["receipt"] = b64(receipt[:-1] + bytes([receipt[-1] ^ 1]))


@pytest.mark.parametrize(
    ("spoil", "check", "verdict"),
    [
        (lambda records: records[2]["capsule"].update(operator="Other"), "id", "failed"),
        (lambda records: records[0]["capsule"].update(operator="Other"), "id", "failed"),
        (lambda records: records[2].update(envelopes=[]), "envelopes", "failed"),
        (other_receipt, "receipt", "failed"),
        (lambda records: records.pop(), "record", "incomplete"),
    ],
    ids=["text", "old text", "envelope", "receipt", "short"],
)
def test_nothing_is_shown_if_a_record_is_bad(log, witness, spoil, check, verdict):
    log.add(capsule())
    assert witness.mirror(log)
    before = shown(witness.top)
    log.add(capsule(), capsule())
    with log.records() as records:
        spoil(records)
    result = witness.mirror(log)
    assert (result.verdict, result.details["new_capsules"]) == (verdict, [])
    assert statuses(result)[check] != "passed"
    assert shown(witness.top) == before


def test_other_entries_are_kept_but_a_malformed_statement_is_not(log, witness):
    log.add(sealed := capsule())
    [entry] = parse_bundle((log.site / "tile/entries/000.p/1").read_bytes(), 1)
    same = PlainLog(log.site, log.signer.vkey.name, log.signer.seed)
    for entries in ([entry, b"note"], [entry, *[b"note"] * 300]):
        assert witness.mirror(same.show_entries(entries))
    assert log.verify(sealed, log=witness.folder(log)).details["code"] == "no_index_root"

    malformed = entry.replace(sealed["capsule_id"].encode(), b"z" * 64)
    result = witness.mirror(same.show_entries([*entries, malformed]))
    assert (statuses(result)["statement"], result.details["size"]) == ("failed", 301)


def test_a_witness_can_withhold_from_its_own_copy(log, witness):
    log.add(sealed := capsule("private"))
    assert witness.mirror(log)
    capsulelog.withhold(witness.folder(log), sealed["capsule_id"])
    log.add(capsule())
    assert witness.mirror(log)
    assert not [path for path, data in shown(witness.top).items() if b"action-private" in data]


def test_damaged_records_in_the_copy_are_a_clear_error(log, witness):
    log.add(capsule())
    assert witness.mirror(log)
    (witness.folder(log) / "records/000.json").write_text("[\n{")
    log.add(capsule())
    with pytest.raises(capsulelog.Refused, match="is damaged"):
        witness.mirror(log)


def test_a_withheld_capsule_is_reported_and_stops_nothing(log, witness):
    log.add(kept := capsule())
    assert witness.mirror(log)
    log.add(hidden := capsule(), capsule())
    for sealed in (kept, hidden):
        capsulelog.withhold(log.site, sealed["capsule_id"])
    result, copy = witness.mirror(log), witness.folder(log)
    assert result
    assert (listed(result, "new_capsules"), listed(result, "withheld")) == ([1, 2], [1])
    assert result.warnings == ["1 new entry is withheld by the log."]
    assert (checkpoint_at(copy).size, signers_at(copy)[1:]) == (3, ["ada.example"])
    assert log.verify(kept, log=copy)
    assert "withheld" in log.verify(hidden, log=copy).reason


def test_other_signers_are_flagged_and_still_witnessed(log, witness):
    accepted, both = [PRODUCER.public.hex()], capsule()
    log.add(capsule(), both, signed(both, STRANGER))
    result = witness.mirror(log, producer_keys=accepted)
    assert (result.verdict, listed(result, "flagged")) == ("verified", [1])
    assert result.warnings == ["1 new entry is not signed by your producer keys alone."]

    log.add(foreign := capsule(by=STRANGER), capsule(), capsule(by=None))
    options = "--log-key", log.vkey, "--witness-key", witness.key, "--producer-key", *accepted
    said = cli("mirror", log.site, witness.top, *options, status=1).stdout
    assert f"keys alone: entry 2, {foreign['capsule_id']}" in said
    assert f"signed only by {STRANGER.public.hex()}" in said
    assert "alone: entry 3" not in said
    assert "unsigned" in said
    assert "5 entries, 3 new, cosigned" in said
    assert witness.mirror(log, producer_keys=accepted)


def test_the_lists_are_capped_but_the_counts_are_not(log, witness, monkeypatch):
    monkeypatch.setattr(monitor, "MAX_LISTED", 2)
    log.add(*chain(3))
    result = witness.mirror(log, producer_keys=[STRANGER.public.hex()])
    assert listed(result, "flagged") == [0, 1]
    assert result.warnings[0].startswith("3 new entries")
