"""What an honest user gives, or an honest host serves, is never called failed."""

import json
import os
import shutil
import subprocess

import pytest

import capsulelog
from capsulelog.keys import NoteKey
from capsuleverify.text import b64
from capsuleverify.tlog.checkpoint import Checkpoint
from capsuleverify.tlog.merkle import EMPTY_ROOT
from capsuleverify.tlog.note import Note, SignatureLine
from support import COMMAND, cli, statuses
from support.browser import fragment, pages
from support.logs import PRODUCER, STRANGER, capsule, chain, ledger, signed


def test_a_name_that_is_both_a_file_and_a_capsule_is_refused(log):
    log.add(one := capsule())
    trust = {"cwd": log.home, "status": None}
    options = ["--log", log.site, "--log-key", log.vkey]
    for name, kind in (("0", "entry"), (one["capsule_id"], "id")):
        ledger(log.home / name, [one | {"operator": "altered"}])
        refused = cli("verify", name, *options, **trust)
        assert refused.returncode == 2
        assert f"./{name}" in refused.stderr
        assert f"{kind}:{name}" in refused.stderr
        assert cli("verify", f"./{name}", *options, **trust).returncode == 1
        assert cli("verify", f"{kind}:{name}", *options, **trust).returncode == 0


def test_the_start_of_an_id(log):
    digits = next(c for c in iter(capsule, None) if c["capsule_id"][:6].isdecimal())
    log.add(one := capsule(), digits)
    for sought in (one, digits):
        assert log.verify(sought["capsule_id"][:6].upper()).capsule_id == sought["capsule_id"]
    assert log.verify(f"id:{one['capsule_id'][1:20]}").verdict == "incomplete"
    with (log.site / "index" / f"{one['capsule_id'][0]}.txt").open("a") as shard:
        shard.write(f"{one['capsule_id'][:8].ljust(64, '0')} 1\n")
    assert "several ids start with" in log.verify(f"id:{one['capsule_id'][:8]}").reason


def test_a_store_says_how_much_of_the_log_it_is(log, tmp_path):
    held, last = chain(3), capsule()
    log.add(*held, capsule(by=STRANGER), last)
    store = ledger(tmp_path / "store.jsonl", held)
    shown = cli("verify", store, "--log", log.site, "--log-key", log.vkey).stdout
    assert "3 of the log's 5" in shown
    assert f"not in the store: entry 4, {last['capsule_id']}" in shown
    assert "entry 3" not in shown
    assert statuses(log.verify(store, complete=True))["complete"] == "failed"
    assert log.verify([*held, last], complete=True)


def test_nobody_signed(log):
    log.add(one := capsule(by=None))
    shown = cli("verify", 0, "--log", log.site, "--log-key", log.vkey).stdout
    assert "Nobody signed" in shown
    for result in (log.verify(0), log.audit(), log.verify([one, one])):
        [check] = (c for c in result.details["checks"] if c["name"] == "envelopes")
        assert check["title"].startswith("Nobody signed")
    log.add(capsule())
    [check] = (c for c in log.audit().details["checks"] if c["name"] == "envelopes")
    assert "1 entry has no signature" in check["detail"]


def test_yesterdays_index_with_todays_checkpoint(log, tmp_path):
    log.add(*(first := chain(20)))
    shutil.copytree(log.site / "index", tmp_path / "index")
    log.add(*chain(20, parent=first[3]))
    shutil.copytree(tmp_path / "index", log.site / "index", dirs_exist_ok=True)
    result = log.audit()
    assert (result.verdict, "try again" in result.reason) == ("incomplete", True)


def test_a_key_in_a_file_a_permalink_for_a_log_and_a_log_in_the_policy(log, serve, tmp_path):
    log.add(one := capsule())
    url = serve(pages(log.site)).url
    (tmp_path / "vkey.txt").write_bytes(f"\ufeff{log.vkey}\r\n".encode())
    (tmp_path / "policy").write_text(f"log {log.vkey} {url}\nquorum none\n")
    link = f"{url}c/{one['capsule_id'][:2]}/{one['capsule_id']}.html"
    cli("audit", link, "--log-key", tmp_path / "vkey.txt")
    cli("audit", "--policy", tmp_path / "policy")
    assert capsulelog.audit(link + fragment(key=log.vkey))
    assert capsulelog.audit(link).verdict == "incomplete"
    assert "say where the log is" in cli("audit", "--log-key", log.vkey, status=2).stderr


def test_an_origin_that_is_not_the_keys_name(tmp_path):
    key, text = NoteKey("sum.example"), f"the sum database\n0\n{b64(EMPTY_ROOT)}\n"
    line = SignatureLine(key.vkey.name, key.vkey.id, key.sign(text.encode()))
    (site := tmp_path / "site").mkdir()
    (site / "checkpoint").write_text(str(Checkpoint("", 0, b"", Note(text, (line,)))))
    trust = ["--log-key", key.vkey]
    assert "--origin" in cli("audit", site, *trust, status=3).stdout
    cli("audit", site, *trust, "--origin", "the sum database")
    cli("mirror", site, tmp_path / "copy", *trust, "--origin", "the sum database")
    cli("mirror", site, tmp_path / "copy", *trust, "--origin", "x", "--github", tmp_path, status=2)
    other = capsulelog.audit(site, log_key=str(key.vkey), origin="another")
    assert other.verdict == "failed"


@pytest.mark.parametrize("proxy", ["socks5://127.0.0.1:1", "nonsense://127.0.0.1:1"])
def test_a_proxy_that_cannot_be_used(log, serve, proxy):
    url, environment = serve(pages(log.site)).url, os.environ | {"ALL_PROXY": proxy}
    done = cli("audit", url, "--log-key", log.vkey, env=environment, status=None)
    assert done.returncode == 0 or (done.returncode == 2 and "proxy" in done.stderr)


@pytest.mark.parametrize("ending", ["| true", ">&-"])
def test_a_closed_output_keeps_the_verdicts_status(log, ending):
    script = f'set -o pipefail; "$@" {ending}'
    for trust, status in (([], 3), (["--log-key", log.vkey], 0)):
        command = ["bash", "-c", script, "-", *COMMAND, "audit", log.site, "--json", *trust]
        done = subprocess.run(command, capture_output=True)
        assert (done.returncode, done.stderr) == (status, b"")


@pytest.mark.parametrize("error", ["KeyError('x')", "MemoryError()", "EOFError()"])
def test_a_crash_exits_2(log, error):
    script = f"""
import capsulelog.cli
def crash(*_, **__): raise {error}
capsulelog.audit = crash
capsulelog.cli.main()
"""
    done = subprocess.run([COMMAND[0], "-c", script, "audit", log.site], capture_output=True)
    assert done.returncode == 2
    assert b"no verdict" in done.stderr
    assert b"Traceback" not in done.stderr


def test_a_chain_that_starts_in_an_archived_segment(log, tmp_path):
    capsules, store = chain(3), tmp_path / "store"
    (archive := store / "segments" / ".archived").mkdir(parents=True)
    segments = [{"name": "seg-1.jsonl", "mounted": False}, {"name": "seg-2.jsonl"}]
    manifest = {"active_segment": "seg-2.jsonl", "segments": segments}
    (store / "manifest.json").write_text(json.dumps(manifest))
    ledger(archive / "seg-1.jsonl", capsules[:1])
    ledger(store / "segments" / "seg-2.jsonl", capsules[1:])

    refused = cli("publish", log.site, store, "--key", log.key, status=1).stderr
    assert "segments/.archived" in refused
    assert "--keep-going" not in refused
    assert (
        "seg-1.jsonl” is archived"
        not in cli("publish", log.site, store, archive, "--key", log.key).stderr
    )
    assert log.verify(store).verdict == "incomplete"
    cli("verify", store, archive / "seg-1.jsonl", "--log", log.site, "--log-key", log.vkey)

    (namesake := tmp_path / "other" / "segments").mkdir(parents=True)
    ledger(namesake / "seg-1.jsonl", capsules[:1])
    assert capsulelog.check([store, namesake / "seg-1.jsonl"]).verdict == "incomplete"


def test_every_command_takes_an_accepted_signature_in_a_later_entry(log, tmp_path):
    log.add(one := capsule(by=STRANGER))
    log.add(signed(one, PRODUCER))
    trust = {"log_key": log.vkey, "producer_keys": [PRODUCER.public.hex()]}
    assert log.verify(one, **trust)
    assert log.audit(**trust)
    assert capsulelog.mirror(log.site, tmp_path / "copy", **trust)
    log.add(signed(one, type(STRANGER)()))
    assert capsulelog.mirror(log.site, tmp_path / "copy", **trust).details["flagged"]
    log.add(capsule(by=STRANGER))
    assert capsulelog.mirror(log.site, tmp_path / "copy", **trust).verdict == "failed"
