"""`capsulelog.toml`."""

import re

import pytest
import typer

from capsulelog.cli import app, config
from support import ROOT, cli, snapshot
from support.logs import STRANGER, Log, capsule, chain, ledger

USUAL = 'site = "site"\ninputs = "ledger.jsonl"\nkey = "log.key"\n'


def settle(log, text=USUAL):
    (file := log.home / "capsulelog.toml").write_text(text)
    return file


def test_a_log_is_started_and_run_with_no_arguments(tmp_path):
    (tmp_path / "capsulelog.toml").write_text(USUAL + 'url = "https://log.example/"\ninterval = 5')
    ledger(tmp_path / "ledger.jsonl", capsules := chain(2))
    cli("init", cwd=tmp_path)
    assert (tmp_path / "log.key").exists()
    assert '"added": 2' in cli("publish", "--json", cwd=tmp_path).stdout
    cli("status", "--offline", cwd=tmp_path)
    ids = [one["capsule_id"] for one in capsules]
    assert len(cli("link", *ids, cwd=tmp_path).stdout.splitlines()) == 2
    cli("withhold", ids[0], cwd=tmp_path)
    cli("recovery-key", "recovery.key", cwd=tmp_path)
    cli("rotate", "--new-key", "new.key", "--recovery-key", "recovery.key", cwd=tmp_path)


def test_paths_are_relative_to_the_file_however_it_was_saved(log):
    ledger(log.home / "ledger.jsonl", chain(2))
    (file := settle(log)).write_bytes(USUAL.replace("\n", "\r\n").encode("utf-8-sig"))
    assert '"added": 2' in cli("publish", "--config", file, "--json").stdout


def test_flags_and_the_environment_win(log, monkeypatch):
    settle(log, USUAL.replace("log.key", "absent.key") + "push = true")
    other = ledger(log.home / "other.jsonl", chain(3))
    assert "absent.key" in cli("publish", other, "--no-push", cwd=log.home, status=2).stderr
    cli("publish", other, "--key", log.key, "--no-push", cwd=log.home)
    monkeypatch.setenv("CAPSULELOG_KEY", str(log.key))
    assert '"size": 3' in cli("publish", "site", other, "--no-push", "--json", cwd=log.home).stdout


def test_a_safeguard_in_the_file_holds(log):
    ledger(log.home / "ledger.jsonl", [capsule()])
    settle(log, USUAL + f'producer_keys = ["{STRANGER.public.hex()}"]')
    cli("publish", cwd=log.home, status=1)


def test_one_logs_inputs_never_reach_another(log):
    other, file = Log(log.home / "other"), settle(log)
    ledger(log.home / "ledger.jsonl", chain(1))
    before, arguments = snapshot(other.site), ["publish", other.site, "--key", other.key]
    assert "Missing argument" in cli(*arguments, cwd=log.home, status=2).stderr
    assert "holds the settings of" in cli(*arguments, "--config", file, status=2).stderr
    assert snapshot(other.site) == before


def test_a_reader_trusts_a_file_only_when_it_is_named(log):
    log.add(one := capsule())
    file = settle(log, USUAL + f'log = "site"\nlog_key = "{log.vkey}"')
    cli("audit", "site", cwd=log.home, status=3)
    cli("audit", "--config", file)
    cli("verify", one["capsule_id"], "--config", file)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("producer-key = 'k'", "did you mean producer_keys?"),
        ("first_deployment = true", "is not a setting"),
        ("[publish]\npush = true", "is not a setting"),
        ("push = 'false'", "push must be true or false"),
        ("interval = nan", "interval must be a number"),
        ("against = [1]", "against must be text"),
        ('links = "C:\\temp"', "Windows path"),
        ("links = 'PRIVATE+KEY+secret'", "links holds a private key"),
        ("push = yes", "line 4"),
    ],
)
def test_a_mistake_is_named(log, line, said):
    settle(log, USUAL + line)
    error = cli("publish", cwd=log.home, status=2).stderr
    assert error.startswith("error: capsulelog.toml: ")
    assert said in error
    assert "+secret" not in error


def test_every_setting_is_some_commands_parameter_and_is_in_the_manual():
    commands = typer.main.get_command(app).commands.values()
    assert set(config.SETTINGS) <= {one.name for command in commands for one in command.params}
    section = (ROOT / "docs" / "commands.md").read_text().partition("## Settings")[2]
    assert set(config.SETTINGS) <= set(re.findall(r"`(\w+)`", section))
