"""A private log: no text reaches anything public, and nothing unsigned can change that."""

import json
import shutil
from contextlib import suppress
from itertools import count

import pytest

import capsulelog
from capsulelog.errors import CapsulelogError, Refused
from capsulelog.log.sensitive import WHAT_A_PRIVATE_LOG_SHOWS, WHAT_IS_PUBLIC
from capsuleverify.log.entry import parse_statement
from capsuleverify.log.notice import parse_notice
from capsuleverify.tlog.tiles import parse_bundle
from log import stores
from log.repositories import HUNG_UP, at_push, commit_all, git
from log.stores import Outage, at, forget_marks, lay_out
from support import cli, snapshot
from support.canaries import WORD, git_objects, leaks, secret
from support.logs import PRODUCER, STRANGER, Log, capsule, ledger, signed


@pytest.fixture
def log(tmp_path):
    return Log(tmp_path, private=True)


@pytest.fixture(params=["directory", "bucket"])
def place(request, tmp_path, monkeypatch):
    monkeypatch.setattr("capsulelog.storage.bucket._PARALLEL", 1)
    if request.param == "directory":
        return stores.InDirectory(Log(tmp_path, private=True), monkeypatch)
    store = request.getfixturevalue("memory")
    return stores.InBucket(Log(tmp_path, site="s3://logs/site", private=True), store)


def marks(files):
    """Whether each entry of a log of one bundle says that the log is private."""
    size = int(files["checkpoint"].split(b"\n")[1])
    entries = parse_bundle(files[f"tile/entries/000.p/{size}"], size) if size else []
    return [(parse_statement(entry) or parse_notice(entry)).private for entry in entries]


def edit_settings(log, **changes):
    path = log.site / "log.json"
    settings = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({name: v for name, v in settings.items() if v is not None}))


def test_the_canaries_are_found_in_a_public_log(remote):
    log = remote.start()
    log.add(secret("a"), push=True)
    assert {"records/000.json", "feed.xml", "summary.json"} <= {*leaks(snapshot(log.site))}
    assert leaks(git_objects(remote.path))


def test_no_write_of_a_whole_life_holds_a_text(place):
    log, writes = place.log, []

    def watched(kind, path, effect):
        result = effect()
        writes.append(path)
        assert not leaks(place.files()), (kind, path)
        return result

    asked = secret("a", verdict="deferred")
    log.rotate("second.key")
    with place.intercepted(watched):
        log.add(asked, secret("b", asked, relation="supersedes"))
        assert log.add(signed(asked, STRANGER)).details["further_entries"] == 1
        capsulelog.add_producer(log.site, PRODUCER.public.hex(), key=log.key)
        log.add(secret("c", asked))
        capsulelog.rebuild(log.site)
    assert any("stage-" in path for path in writes)
    assert marks(place.files()) == [True] * 6
    assert capsulelog.status(log.site, offline=True)


def test_a_crash_at_any_write_is_finished_with_no_ledger(place):
    log, start, sizes = place.log, place.files(), set()
    batch = [first := secret("a"), secret("b", first)]
    for number in count(1):
        place.restore(start)
        forget_marks()
        steps = count(1)
        outage = Outage(
            lambda _, kind, path, n=number, steps=steps: kind != "sync" and next(steps) == n
        )
        with place.intercepted(outage), suppress(OSError, CapsulelogError):
            log.add(*batch)
        if not outage.struck:
            break
        assert not leaks(place.files()), outage.struck
        forget_marks()
        capsulelog.Log.open(log.site, key=log.key).close()
        final = place.files()
        assert not leaks(final)
        assert all(marks(final))
        sizes.add(len(marks(final)))
    assert sizes == {0, 2}


def test_a_recovery_key_takes_over_an_unfinished_append(place):
    log, recovery = place.log, place.log.home / "recovery.key"
    capsulelog.recovery_key(log.site, recovery, key=log.key)
    with place.intercepted(at("checkpoint")), pytest.raises((OSError, CapsulelogError)):
        log.add(secret("a"))
    log.rotate("new.key", recovery_key=recovery)
    assert marks(place.files()) == [True] * 3
    assert not leaks(place.files())


def test_no_git_object_holds_a_text(remote):
    log = remote.start(private=True)
    log.add(secret("0"), push=True)
    with at_push(2, lambda push: HUNG_UP), pytest.raises(CapsulelogError):
        log.add(first := secret("a"), push=True)
    assert "journal/stage-" in git(remote.path, "ls-tree", "-r", "main")
    other = remote.log("other")
    other.add(secret("b", first), push=True)
    assert marks(snapshot(other.site)) == [True] * 3
    for repository in (remote.path, log.site, other.site):
        assert not leaks(git_objects(repository))


def test_the_ledger_must_stay_out_of_the_sites_repository(remote):
    log = remote.start(private=True)
    commit_all(top := log.site.parent)
    for path, why in [
        (log.site / "l.jsonl", "inside its site"),
        (top / "l[1].jsonl", "git tracks"),
    ]:
        with pytest.raises(CapsulelogError, match=why):
            capsulelog.publish(log.site, ledger(path, [secret("a")]), key=log.key)
        path.unlink()
    (top / ".gitignore").write_text("*.jsonl\n")
    assert capsulelog.publish(log.site, ledger(path, [secret("a")]), key=log.key)


@pytest.mark.parametrize("entries", [0, 1])
@pytest.mark.parametrize("edit", [{"private": None}, {"private": False, "format": 1}])
def test_an_edit_of_the_settings_makes_nothing_public(log, entries, edit):
    log.add(*[capsule()][:entries])
    edit_settings(log, **edit)
    forget_marks()
    log.add(secret("a"))
    assert marks(files := snapshot(log.site)) == [True] * (entries + 1)
    assert not leaks(files)
    capsulelog.rebuild(log.site)
    assert json.loads((log.site / "log.json").read_text())["private"] is True


def test_the_mark_cannot_be_taken_off_the_first_checkpoint(log):
    edit_settings(log, private=None)
    path = log.site / "checkpoint"
    path.write_bytes(path.read_bytes().replace(b"capsulelog/private\n", b""))
    with pytest.raises(Refused, match="damaged"):
        log.publish(secret("a"))
    assert not leaks(snapshot(log.site))


def test_an_init_that_was_cut_short_stays_private(log):
    (log.site / "checkpoint").unlink()
    with pytest.raises(CapsulelogError, match="pass --private"):
        capsulelog.init(log.site, "https://log.example/agents", key=log.key)
    capsulelog.init(log.site, "https://log.example/agents", key=log.key, private=True)


@pytest.mark.parametrize("entries", [0, 1])
def test_a_public_log_that_is_taken_for_a_private_one_is_refused(tmp_path, entries):
    log = Log(tmp_path)
    log.add(*[capsule()][:entries])
    for dry_run in (False, True):
        with pytest.raises(Refused, match="is a public log"):
            log.publish(secret("a"), private=True, dry_run=dry_run)
    edit_settings(log, private=True)
    with pytest.raises(Refused, match="signed as a public one"):
        log.publish(secret("a"))
    assert not leaks(snapshot(log.site))


@pytest.mark.parametrize("private", [True, False])
def test_a_job_of_the_other_kind_of_log_is_not_finished(tmp_path, monkeypatch, private):
    earlier = stores.InDirectory(Log(tmp_path, private=not private), monkeypatch)
    with earlier.intercepted(at("tile/0/000.p/1")), pytest.raises((OSError, CapsulelogError)):
        earlier.log.add(capsule())
    job = {path: data for path, data in earlier.files().items() if path.startswith("journal/")}
    shutil.rmtree(earlier.log.site)
    forget_marks()
    log = Log(tmp_path, private=private, first_deployment=True)
    lay_out(snapshot(log.site) | job, log.site)
    with pytest.raises(Refused, match="mix of two copies"):
        log.publish(capsule())
    assert not (log.site / "tile").exists()


def test_a_text_that_was_put_in_the_records_goes_no_further(log):
    log.add(first := secret("a", by=None))
    with log.records() as records:
        records[0]["capsule"] = first
    capsulelog.rebuild(log.site)
    assert leaks(snapshot(log.site)) == ["records/000.json"]
    log.add(secret("b"))
    assert not leaks(snapshot(log.site))


def test_the_logs_rules_hold_but_personal_data_is_no_objection(log):
    assert log.add(capsule(operator="ann@customer.example")).details["added"] == 1
    capsulelog.add_producer(log.site, PRODUCER.public.hex(), agents="agent 1", key=log.key)
    capsulelog.forbid_fields(log.site, "note", key=log.key)
    refused = [capsule(by=STRANGER), capsule(developer="other"), capsule(note="x")]
    result = log.publish(*refused, capsule(), keep_going=True)
    assert (len(result.details["refused"]), result.details["added"]) == (3, 1)


@pytest.mark.parametrize("reason", [None, "asked to"])
def test_there_is_nothing_to_withhold(log, reason):
    log.add(one := capsule())
    before, key = snapshot(log.site), {"key": log.key} if reason else {}
    with pytest.raises(CapsulelogError, match="nothing to take down"):
        capsulelog.withhold(log.site, one["capsule_id"], reason=reason, **key)
    assert snapshot(log.site) == before


def test_status_knows_how_long_a_capsule_has_waited(log):
    waiting = ledger(log.home / "ledger.jsonl", [capsule()])
    result = capsulelog.status(log.site, ledger=waiting, offline=True)
    assert result.details["ledger"]["since"] == 1772600767


def test_the_command_line_says_what_each_kind_shows(tmp_path):
    ledger(tmp_path / "ledger.jsonl", [secret("a")])
    settings = 'site = "site"\nurl = "https://log.example/a"\nkey = "k"\nprivate = true\n'
    (tmp_path / "capsulelog.toml").write_text(settings)
    assert WHAT_A_PRIVATE_LOG_SHOWS in cli("init", cwd=tmp_path).stderr
    said = cli("publish", "site", "ledger.jsonl", "--dry-run", cwd=tmp_path).stdout
    assert said.startswith(f"No field would become public.\n{WHAT_A_PRIVATE_LOG_SHOWS}")
    assert WORD not in said
    assert "init --private" in WHAT_IS_PUBLIC
    cli("publish", "site", "ledger.jsonl", cwd=tmp_path)
    assert marks(snapshot(tmp_path / "site")) == [True]


def test_no_workflow_publishes_a_private_log_from_a_ledger_in_its_repository(remote):
    top = remote.clone("repository")
    init = ("init", top / "site", "--url", "https://log.example/a", "--github", top, "--private")
    workflows = top / ".github" / "workflows"
    workflows.mkdir(parents=True)
    (workflows / "capsulelog-publish.yml").write_text('FOLDER: "site"\n')
    assert "must not be" in cli(*init, status=2).stderr
    (workflows / "capsulelog-publish.yml").unlink()
    cli(*init)
    assert [path.name for path in workflows.iterdir()] == ["capsulelog-deploy.yml"]
    assert json.loads((top / "site" / "log.json").read_text())["private"] is True
