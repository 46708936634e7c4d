"""A public log refuses addresses, keys and tokens, and never repeats one."""

import json

import pytest

import capsulelog
from capsulelog.log.sensitive import WHAT_IS_PUBLIC, kind_of, sensitive_values
from capsuleverify.capsule.canonical import jcs
from support import cli, cli_json, snapshot
from support.logs import STRANGER, capsule, signed
from watching.watchers import watching

ADDRESS = "dana@corp.example"
FILLER = "A1b2C3d4" * 6
HELD = {
    "an email address": [
        ADDRESS,
        "Dana <dana+tag@mail.corp.example>.",
        "mailto:o'neil@163.example",
        "zoë@bücher.example",
        "dana@v2corp.example",
        "https://corp.example/?to=dana%40corp.example",
    ],
    "a password in a URL": ["postgres://app:hunter2@localhost/db"],
    "a private key": [
        "-----BEGIN OPENSSH PRIVATE KEY-----\nAAAA",
        "PRIVATE+KEY+name+00000000+AAAA",
        '{"kty": "OKP", "d": "AAAA"}',
    ],
    "an access token": [
        *(start + FILLER for start in ("ghp_", "github_pat_", "glpat-", "xoxb-1", "AIza", "ya29.")),
        *(start + FILLER for start in ("sk_live_", "whsec_", "sk-", "sk-ant-", "npm_", "pypi-AgE")),
        *(start + FILLER for start in ("Bearer ", "eyJhbGciOiJ9.eyJzdWIiOiIxIn0.")),
        "AKIA" + "A" * 16,
        "hf_" + "a" * 34,
        f"SG.{FILLER[:22]}.{FILLER}",
        "https://hooks.slack.com/services/T0/B0/x",
    ],
}
HARMLESS = [
    *(f"agent@{version}" for version in ("v1", "1.2.3", "v1.beta", "1.0.0-rc.final", "2.dev")),
    *("model@2026-01-01", "@scope/pkg@latest", "logo@2x.png", "git@host.example:a/b.git"),
    *("image@sha256:" + "ab" * 32, "risk-" + FILLER, "task_live_" + FILLER, "@corp.example"),
    *(
        "-----BEGIN PUBLIC KEY-----",
        '{"kty": "OKP", "x": "AAAA"}',
        "bearer of-a-very-long-bond-name",
    ),
    "https://corp.example:8443/a@b",
]


@pytest.mark.parametrize("kind", HELD)
def test_each_form_is_found_wherever_it_stands(kind):
    for value in HELD[kind]:
        for text in (value, f"line\n{value}", f'\x01"{value}"\\'):
            assert sensitive_values(jcs({"a": [{"b": text}]})) == [("a[].b", kind)], text
        assert sensitive_values(jcs({"a": {value: {"b": 1}}})) == [("a.*", kind)]


def test_what_only_looks_so_passes():
    assert [value for value in HARMLESS if kind_of(value)] == []
    assert sensitive_values(jcs({"key": {"kty": "OKP", "x": "A"}, "d": 1})) == []
    assert sensitive_values(jcs({"key": {"kty": "OKP", "d": "A"}})) == [("key.d", "a private key")]


def test_an_ordinary_capsule_is_not_parsed(monkeypatch):
    text = jcs(capsule(developer="agent@v1", note="one\ntwo"))
    monkeypatch.setattr(json, "loads", None)
    assert sensitive_values(text) == []


def ledger_of(tmp_path, *capsules):
    (ledger := tmp_path / "ledger.jsonl").write_bytes(b"\n".join(map(jcs, capsules)) + b"\n")
    return ledger


@pytest.mark.parametrize("flags", [[], ["--dry-run"], ["--json"], ["--dry-run", "--json"]])
def test_a_refusal_names_each_field_and_no_value(log, tmp_path, flags):
    bad = capsule(action_id=ADDRESS, cc=["nobody", ADDRESS], votes={ADDRESS: True})
    ledger, before = ledger_of(tmp_path, capsule(), bad), snapshot(log.site)
    done = cli("publish", log.site, ledger, "--key", log.key, *flags, status=1)
    said = done.stdout + done.stderr
    assert "dana" not in said
    for field in ("action_id", "cc[]", "votes.*"):
        assert f"its field {field} holds an email address" in said
    assert snapshot(log.site) == before


def test_only_the_allowed_field_and_those_within_it_pass(log):
    one = capsule(contact={"to": [ADDRESS]})
    for allowed in ("to", "con", "contact.to.x", "*"):
        assert not capsulelog.publish(log.site, one, key=log.key, allow_fields=allowed)
    for allowed in ("contact", "contact.to", "contact.to[]"):
        assert capsulelog.publish(log.site, one, dry_run=True, allow_fields=[allowed])
    with pytest.raises(capsulelog.CapsulelogError, match="an allowed field"):
        capsulelog.publish(log.site, one, key=log.key, allow_fields=[" "])
    with capsulelog.Log.open(log.site, key=log.key, allow_fields=["contact"]) as opened:
        assert opened.append(one).added == 1
    # What is public already is not refused when the ledger is read again.
    assert log.add(signed(one, STRANGER)).details["further_entries"] == 1


def test_the_setting_serves_publish_and_status(log, tmp_path):
    ledger = ledger_of(tmp_path, capsule(contact=ADDRESS))
    (settings := tmp_path / "capsulelog.toml").write_text('allow_fields = ["contact"]')
    status = ["status", log.site, "--ledger", ledger, "--offline"]
    assert "refused" in cli(*status, status=None).stderr
    assert "refused" not in cli(*status, "--config", settings, status=None).stderr
    assert "added 1" in cli("publish", log.site, ledger, "--key", log.key, cwd=tmp_path).stdout


def test_a_watcher_reads_a_refused_capsule_again_once_it_is_allowed(log, tmp_path):
    ledger = ledger_of(tmp_path, capsule(contact=ADDRESS), capsule())
    with watching(log, ledger) as watcher:
        watcher.until(lambda: watcher.refused)
        watcher.reaches(1)
    with watching(log, ledger, allow_fields=["contact"]) as watcher:
        watcher.reaches(2)


def test_a_dry_run_counts_what_an_example_would_hide(log, tmp_path):
    made = [capsule(cc=["nobody"]), capsule(cc=[ADDRESS, "nobody"], votes={ADDRESS: {"yes": 1}})]
    command = ["publish", log.site, ledger_of(tmp_path, *made), "--dry-run"]
    command += ["--allow-field", "cc", "--allow-field", "votes.*"]
    said = cli(*command).stdout
    assert "cc[]  (2 capsules; an email address in 1; for example nobody)" in said
    assert "votes.*.yes  (1 capsule; an email address in 1)" in said
    assert WHAT_IS_PUBLIC in said
    assert "dana" not in said + json.dumps(cli_json(*command))


def test_init_says_what_is_public(tmp_path):
    done = cli("init", tmp_path / "site", "--url", "https://a.example", "--key", tmp_path / "key")
    assert WHAT_IS_PUBLIC in done.stderr


def test_a_takedowns_reason_is_screened(log):
    log.add(one := capsule())
    with pytest.raises(capsulelog.CapsulelogError, match="reason holds an email address"):
        capsulelog.withhold(log.site, one["capsule_id"], reason=f"For {ADDRESS}", key=log.key)
