import pytest

import capsulelog
from capsulelog.errors import CapsulelogError
from capsulelog.keys import load_log_key
from support import snapshot
from support.logs import capsule, ledger

URL = "https://log.example/agents"


def test_the_default_key_is_private_and_found_again(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    capsulelog.init(tmp_path / "site", URL)
    [key] = (tmp_path / "config/capsulelog/keys").glob("*.key")
    assert key.stat().st_mode & 0o777 == 0o600
    assert key.read_text().startswith("PRIVATE+KEY+log.example/agents+")
    assert capsulelog.publish(tmp_path / "site", ledger(tmp_path / "in.jsonl", [capsule()]))
    assert not [data for data in snapshot(tmp_path / "site").values() if b"PRIVATE+KEY" in data]


@pytest.mark.parametrize("setting", [str, lambda path: path.read_text()])
def test_the_variable_holds_the_key_or_its_path(log, monkeypatch, setting):
    monkeypatch.setenv("CAPSULELOG_KEY", setting(log.key))
    log.key = None
    log.add(capsule())


def test_the_option_outranks_the_variable(log, monkeypatch):
    monkeypatch.setenv("CAPSULELOG_KEY", "nonsense")
    log.add(capsule())


@pytest.mark.parametrize(
    "mangle",
    [
        lambda line: line[:-4],
        lambda line: line[:-1] + "!",
        lambda line: line.replace("log.example", "other.example"),
        lambda line: line[-44:].replace("/", "_"),
        lambda line: line[-44:].replace("/", "_") * 9,
    ],
)
def test_a_mangled_key_is_never_quoted(log, monkeypatch, mangle):
    monkeypatch.setenv("CAPSULELOG_KEY", setting := mangle(log.key.read_text().strip()))
    with pytest.raises(CapsulelogError, match="CAPSULELOG_KEY") as caught:
        load_log_key(None, "")
    assert setting[-20:-8] not in str(caught.value)


def test_what_is_not_a_log_key(log, tmp_path):
    capsulelog.witness_key("w.example", witness := tmp_path / "witness.key")
    for given, reason in [
        (log.key.read_text(), "--key takes a file"),
        (tmp_path / "absent", "there is no key at"),
        (witness, "not a log key"),
    ]:
        with pytest.raises(CapsulelogError, match=reason):
            load_log_key(given, "")
    with pytest.raises(CapsulelogError, match="already holds the key"):
        capsulelog.witness_key("other.example", witness)


def test_a_key_inside_the_site(log, tmp_path):
    with pytest.raises(CapsulelogError, match="which is public"):
        capsulelog.init(tmp_path / "new", URL, key=tmp_path / "new/log.key")
    assert not (tmp_path / "new").exists()
    log.key.rename(log.site / "log.key")
    log.key.symlink_to(log.site / "log.key")
    with pytest.raises(CapsulelogError, match="which is public"):
        log.add(capsule())
