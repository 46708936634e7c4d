import pytest

import capsulelog
from capsulelog.errors import CapsulelogError
from capsulelog.site import assets
from log.history import records
from log.stores import lay_out
from support import cli, snapshot
from support.logs import STRANGER, Log, capsule, ledger, signed


def the_log(files):
    kept = ("checkpoint", "tile/", "records/", "log.json")
    return {path: data for path, data in files.items() if path.startswith(kept)}


def test_partial_tiles_go_once_the_full_one_exists(log):
    def tiles():
        return {path.removeprefix("tile/") for path in snapshot(log.site) if "tile/" in path}

    log.add(capsule())
    earlier = log.keep_checkpoint()
    log.add(capsule())
    assert tiles() == {f"{level}/000.p/{width}" for level in ("0", "entries") for width in (1, 2)}
    log.add(*(capsule() for _ in range(255)))
    assert tiles() == {"0/000", "entries/000", "0/001.p/1", "entries/001.p/1", "1/000.p/1"}
    assert log.audit(since=earlier)


def test_rebuild_gives_the_bytes_that_appends_gave(log):
    waiting, still = capsule(verdict="deferred"), capsule(verdict="deferred")
    log.add(waiting, still)
    log.add(signed(waiting, STRANGER), *(capsule() for _ in range(253)))
    log.add(capsule(parent=waiting, relation="supersedes"), signed(still, STRANGER))
    log.add(capsule(parent=still))
    appended = snapshot(log.site)
    lay_out(the_log(appended), log.site)
    log.key.unlink()
    assert capsulelog.rebuild(log.site) == 259
    assert snapshot(log.site) == appended


def test_publish_repairs_derived_files_and_logs_nothing_twice(log):
    log.add(one := capsule())
    whole = snapshot(log.site)
    lay_out(the_log(whole), log.site)
    result = log.add(one)
    assert "rebuilt" in result.warnings[0]
    assert snapshot(log.site) == whole


def test_rebuild_upgrades_the_verifier(log, monkeypatch):
    log.add(capsule())
    before = snapshot(log.site)
    monkeypatch.setattr(assets, "_runtime", lambda: {"next-0000000000000000.bin": b"next"})
    monkeypatch.setattr(assets, "_built", lambda name: "next")
    capsulelog.rebuild(log.site)
    after = snapshot(log.site)
    assert [path for path in after if "runtime/" in path] == [
        "verify/runtime/next-0000000000000000.bin"
    ]
    assert after["verify/app.js"] == b"next"
    assert the_log(after) == the_log(before)


def test_a_title_and_a_theme_last(log, tmp_path):
    (theme := tmp_path / "theme").mkdir()
    (theme / "custom.css").write_text("b { color: teal }")
    (theme / "capsule.html").write_text("{{ title }} shows {{ id }}")
    cli("rebuild", log.site, "--title", "Ours", "--theme", theme)
    log.add(one := capsule())
    [page] = log.site.glob("c/*/*")
    assert page.read_text() == f"Ours shows {one['capsule_id']}"
    assert "teal" in (log.site / "site.css").read_text()
    (theme / "capsule.html").unlink()
    capsulelog.rebuild(log.site, theme=theme)
    assert [file.name for file in (log.site / "theme").iterdir()] == ["custom.css"]
    assert "<html" in page.read_text()


def test_what_could_not_finish_is_never_committed(log, tmp_path):
    (theme := tmp_path / "theme").mkdir()
    (theme / "home.html").write_text("{% if")
    before = snapshot(log.site)
    for options in ({"theme": theme}, {"theme": tmp_path / "absent"}, {"title": "\udcff"}):
        with pytest.raises(CapsulelogError):
            capsulelog.rebuild(log.site, **options)
    assert snapshot(log.site) == before
    with pytest.raises(CapsulelogError, match="title"):
        Log(tmp_path / "other", title="\udcff")


def test_pages_can_be_dropped_and_brought_back(tmp_path):
    log = Log(tmp_path, pages=False)
    log.add(one := capsule())
    without = snapshot(log.site)
    assert not (log.site / "c").exists()
    assert log.verify(one)
    capsulelog.rebuild(log.site, pages=True)
    assert len(list(log.site.glob("c/*/*"))) == 1
    capsulelog.rebuild(log.site, pages=False)
    assert snapshot(log.site) == without


def test_withheld_text_goes_and_stays_gone(log):
    secret = capsule(
        "top-secret", verdict="deferred", developer="top-secret", operator="top-secret"
    )
    log.add(secret, kept := capsule())
    log.add(signed(secret, STRANGER))
    checkpoint = (log.site / "checkpoint").read_bytes()
    done = cli("withhold", log.site, secret["capsule_id"].upper())
    assert "entry 0, 2" in done.stdout
    assert "other mirrors, backups" in done.stderr
    assert (log.site / "checkpoint").read_bytes() == checkpoint
    for step in (
        lambda: None,
        lambda: log.add(secret),
        lambda: log.add(signed(secret, log.signer)),
        lambda: capsulelog.rebuild(log.site),
    ):
        step()
        files = snapshot(log.site)
        assert not [path for path, data in files.items() if b"top-secret" in data]
    assert [record["capsule"] is None for record in records(files)] == [True, False, True, True]
    assert log.verify(kept)
    result = log.verify(secret)
    assert result.verdict == "incomplete"
    assert "withheld" in result.reason


@pytest.mark.parametrize(("given", "reason"), [("abc", "64 hex"), ("0" * 64, "not in the log")])
def test_withhold_needs_a_logged_id(log, given, reason):
    with pytest.raises(CapsulelogError, match=reason):
        capsulelog.withhold(log.site, given)


def test_a_dry_run_lists_fields_and_needs_no_key(log):
    log.add(old := capsule(already_public=1))
    log.key.unlink()
    before, batch = snapshot(log.site), [old, capsule(customer={"email": "a@b.example"}), capsule()]
    result = log.publish(*batch, dry_run=True, allow_fields="customer.email")
    fields = {row.pop("field"): row for row in result.details["public_fields"]}
    assert [name for name, row in fields.items() if not row["defined"]] == ["customer.email"]
    assert (fields["operator"]["capsules"], fields["customer.email"]["capsules"]) == (2, 1)
    flags = "--dry-run", "--allow-field", "customer.email"
    printed = cli("publish", log.site, ledger(log.home / "in.jsonl", batch), *flags).stdout
    assert "customer.email" in printed
    assert snapshot(log.site) == before
