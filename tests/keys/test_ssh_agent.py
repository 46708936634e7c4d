"""A log whose key is in OpenSSH's own agent, which each test starts."""

import hmac
import os
import pickle
import signal
import subprocess
import sys
from hashlib import sha512
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from nacl.bindings import crypto_scalarmult_ed25519_base_noclamp

import capsulelog
from capsulelog import keys
from capsulelog.errors import CapsulelogError, Refused
from capsulelog.keys import ssh_agent
from capsulelog.storage.directory import Directory
from capsulelog.system import workers
from support import cli, snapshot, tool
from support.logs import capsule, ledger

URL, ORIGIN = "https://log.example/agents", "log.example/agents"
ORDER = 2**252 + 27742317777372353535851937790883648493
# This key's fingerprint has "//" in it, which a path would lose.
SEED = (38).to_bytes(32)


def ssh_add(*arguments, text=b""):
    done = subprocess.run([tool("ssh-add"), *arguments], input=text, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


def add(private):
    """Give the agent a key. Returns what names it, from `ssh-add -l`."""
    form = serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH
    ssh_add("-", text=private.private_bytes(*form, serialization.NoEncryption()))
    return f"ssh-agent:{ssh_add('-l').splitlines()[-1].split()[1]}"


def add_seed(seed):
    return add(ed25519.Ed25519PrivateKey.from_private_bytes(seed))


@pytest.fixture
def agent(monkeypatch):
    with TemporaryDirectory() as folder:  # A socket's path must be short.
        command = [tool("ssh-agent"), "-D", "-a", f"{folder}/agent"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            process.stdout.readline()  # It is listening once it has printed its address.
            monkeypatch.setenv("SSH_AUTH_SOCK", command[-1])
            yield process
            process.terminate()


@pytest.fixture
def key(agent):
    return add_seed(SEED)


def test_a_log_lives_on_an_agents_key(key, tmp_path, monkeypatch):
    site, source = tmp_path / "site", ledger(tmp_path / "in.jsonl", [capsule()])
    started = cli("init", site, "--url", URL, "--key", key, cwd=tmp_path)
    assert "//" in key
    assert started.stdout.strip() == str(keys.NoteKey(ORIGIN, seed=SEED).vkey)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.jsonl", "site"]
    cli("publish", site, source, "--key", key)

    monkeypatch.setenv("CAPSULELOG_KEY", key.replace("SHA256:", ""))
    monkeypatch.setattr(workers, "_WORTH_STARTING", 1)  # So the key travels to other processes.
    assert capsulelog.publish(site, ledger(source, [capsule(), capsule()])).details["size"] == 3
    assert capsulelog.audit(site, log_key=started.stdout.strip())


def test_the_agent_signs_as_the_same_key_in_a_file_does(log, agent):
    in_file = log.signer
    log.add(capsule())
    log.key = add_seed(in_file.seed)
    assert pickle.loads(pickle.dumps(log.signer)).sign(b"text") == in_file.sign(b"text")
    log.add(capsule())
    assert log.audit()


def test_a_publish_that_loses_its_agent_is_finished_later(log, agent, monkeypatch):
    seed, one, swap = log.signer.seed, capsule(), Directory.swap
    log.key = add_seed(seed)
    with monkeypatch.context() as patch:
        patch.setattr(Directory, "swap", lambda *given: (swap(*given), ssh_add("-D"))[0])
        with pytest.raises(CapsulelogError, match="no SSH agent with a key"):
            log.publish(one)
    journal = b"".join(snapshot(log.site / "journal").values())
    add_seed(seed)
    log.add()
    assert log.verify(one)

    # Neither the MAC's key nor the signature behind it is ever on the site.
    signature = keys.Signer(seed).sign(ssh_agent._NEVER_PUBLISHED + ORIGIN.encode())
    secret = log.signer.journal_secret()
    assert secret == hmac.digest(signature, b"capsulelog journal v1", "sha256")
    for hidden in (secret, signature):
        assert hidden not in journal
        assert hidden.hex().encode() not in journal


def test_each_log_has_its_own_journal_secret(key):
    assert len({keys.load_log_key(key, name).journal_secret() for name in "aab"}) == 2


def test_a_key_files_journal_secret_is_the_released_one():
    assert (
        keys.NoteKey(ORIGIN, seed=bytes(31) + b"\1").journal_secret().hex()
        == "15a6f20a68a5c8a7abf3bfd62c21526c8d97a0646cf9380ce8c5380624a8f1f5"
    )


def test_a_bad_signature_never_reaches_the_log(key, tmp_path, monkeypatch):
    capsulelog.init(site := tmp_path / "site", URL, key=key)
    before, sign = snapshot(site), ssh_agent._signature

    def faulty(public_key, message):
        return sign(public_key, message + b"!" if b"Signature1" in message else message)

    monkeypatch.setattr(ssh_agent, "_signature", faulty)
    with pytest.raises(CapsulelogError, match="signature that is not valid"):
        capsulelog.publish(site, ledger(tmp_path / "in.jsonl", [capsule()]), key=key)
    assert snapshot(site) == before


def test_an_agent_that_randomises_its_signatures_is_refused(key, tmp_path, monkeypatch):
    nonces = iter([b"1" * 32, b"2" * 32])

    def hedged(public_key, message):
        """Another nonce, so another valid signature by the same key."""
        public, digest = keys.Signer(SEED).public, sha512(SEED).digest()
        scalar = int.from_bytes(digest[:32], "little") & (2**254 - 8) | 2**254
        r = int.from_bytes(next(nonces), "little") % ORDER
        point = crypto_scalarmult_ed25519_base_noclamp(r.to_bytes(32, "little"))
        challenge = int.from_bytes(sha512(point + public + message).digest(), "little")
        value = point + ((r + challenge * scalar) % ORDER).to_bytes(32, "little")
        return b"\0\0\0\x0bssh-ed25519\0\0\0\x40" + value

    monkeypatch.setattr(ssh_agent, "_signature", hedged)
    with pytest.raises(CapsulelogError, match="in different ways"):
        capsulelog.init(tmp_path / "site", URL, key=key)
    assert not (tmp_path / "site/checkpoint").exists()


def test_what_the_agent_cannot_give(log, agent, key):
    with pytest.raises(CapsulelogError, match="needs a plain ssh-ed25519"):
        keys.load_log_key(add(ec.generate_private_key(ec.SECP256R1())), ORIGIN)
    with pytest.raises(CapsulelogError, match="no key with that fingerprint") as caught:
        keys.load_log_key("ssh-agent:", ORIGIN)
    assert str(caught.value).endswith(key.removeprefix("ssh-agent:"))
    log.key = key
    with pytest.raises(Refused, match="wrong key"):
        log.publish(capsule())
    agent.terminate()
    agent.wait()
    with pytest.raises(CapsulelogError, match="check SSH_AUTH_SOCK"):
        log.publish(capsule())


def test_an_unknown_scheme_is_not_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = cli("init", "site", "--url", URL, "--key", "awskms:///alias/log", status=2)
    assert "awskms: is not supported" in done.stderr
    with pytest.raises(CapsulelogError, match="ssh-agent: is not supported"):
        capsulelog.witness_key("w.example", "ssh-agent:SHA256:abc")
    monkeypatch.setenv("CAPSULELOG_KEY", "pkcs11:token=log;pin-value=1234")
    with pytest.raises(CapsulelogError, match="pkcs11: is not supported") as caught:
        capsulelog.init("site", URL)
    assert "1234" not in str(caught.value)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", [r"C:\keys\log.key", "c:/log.key", "./awskms:log", "keys/a:b"])
def test_a_drive_or_a_path_is_a_file(name):
    assert keys.locate_log_key(name, ORIGIN) == Path(name)


def test_a_key_whose_origin_has_a_port_is_no_scheme(monkeypatch):
    key = keys.NoteKey("localhost:8000/log")
    monkeypatch.setenv("CAPSULELOG_KEY", key.line())
    assert keys.load_log_key(None, "").vkey == key.vkey


def test_without_paramiko_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "paramiko", None)
    monkeypatch.delitem(sys.modules, ssh_agent.__name__)
    with pytest.raises(CapsulelogError, match=r"install capsulelog\[ssh\]"):
        keys.locate_key("ssh-agent:SHA256:abc", ORIGIN)


def test_a_stalled_agent_is_named(log, agent, monkeypatch):
    log.key = add_seed(log.signer.seed)
    agent.send_signal(signal.SIGSTOP)
    try:
        with monkeypatch.context() as patch:
            patch.setattr(ssh_agent, "PATIENCE", 0.05)
            with pytest.raises(CapsulelogError, match="the SSH agent gave no answer"):
                log.publish(capsule())
    finally:
        agent.send_signal(signal.SIGCONT)
    assert log.publish(capsule())


def test_another_keys_comment_does_not_matter(log, agent, tmp_path):
    log.key = add_seed(log.signer.seed)
    comment, other = os.fsdecode("Jos\xe9".encode("latin-1")), tmp_path / "other"
    command = [tool("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-C", comment, "-f", other]
    subprocess.run(command, check=True)
    ssh_add(other)
    assert log.publish(capsule())


def test_an_agent_that_refuses_to_sign(key):
    with pytest.raises(CapsulelogError, match="the SSH agent refused"):
        ssh_agent._signature(b"a key that it lacks", b"text")
