"""Other people's Go code against ours: litewitness, torchwood's tile client and sumdb."""

import re
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import pytest

import capsulelog
from capsuleverify.text import b64
from capsuleverify.tlog.tiles import parse_bundle
from support import OUTSIDE, cli, tool
from support.logs import Log, capsule, chain
from witness.parties import Host, Witness, checkpoint_at, flip, fork_of, signers_at, write_policy

SIZE = 300


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder, module = tmp_path_factory.mktemp("go"), Path(__file__).parent / "peers"
    unoptimised = "-gcflags=all=-N -l -dwarf=false", "-ldflags=-s -w"
    command = [tool("go"), "build", *unoptimised, "-o", f"{folder}/", ".", "tool"]
    subprocess.run(command, cwd=module, env=OUTSIDE, check=True)
    return folder


@pytest.fixture(scope="module")
def peers(programs):
    def run(*arguments, status=0, **options):
        command = [programs / "peers", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
        assert done.returncode == status, done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="module")
def grown(tmp_path_factory):
    """A log of more than one tile, and its cosigned mirror, both made in two steps."""
    log = Log(home := tmp_path_factory.mktemp("grown"))
    witness = Witness(home, "ada")
    for count in (100, SIZE - 100):
        log.add(*(capsule(by=None) for _ in range(count)))
        assert witness.mirror(log)
    return log, {"log": log.site, "mirror": witness.folder(log)}


@pytest.mark.parametrize("which", ["log", "mirror"])
def test_torchwood_reads_every_entry(peers, grown, serve, which):
    log, folders = grown
    bundles = log.site / "tile" / "entries"
    entries = [
        *parse_bundle((bundles / "000").read_bytes(), 256),
        *parse_bundle((bundles / f"001.p/{SIZE - 256}").read_bytes(), SIZE - 256),
    ]
    url = serve(Host(folders[which].parent)).url + folders[which].name
    assert peers("entries", url, log.vkey).split() == [entry.hex() for entry in entries]


@pytest.mark.parametrize("which", ["log", "mirror"])
def test_sumdb_opens_the_checkpoint_and_recomputes_the_root(peers, grown, which):
    log, folders = grown
    assert peers("root", folders[which], log.vkey).strip() == b64(checkpoint_at(log.site).root)


def test_sumdb_signs_our_very_checkpoint_with_our_key_file(peers, grown):
    checkpoint = checkpoint_at(grown[0].site)
    assert peers("sign", grown[0].key, input=checkpoint.note.text) == str(checkpoint)


def test_the_peers_notice_a_changed_entry(peers, log, serve):
    log.add(capsule())
    flip(log.site / "tile/entries/000.p/1")
    peers("root", log.site, log.vkey, status=1)
    peers("entries", serve(Host(log.site)).url, log.vkey, status=1)


@contextmanager
def running(*command):
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, **output) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def litewitness(programs):
    with ExitStack() as stack:
        home = Path(stack.enter_context(TemporaryDirectory()))  # A socket's path must be short.
        agent = stack.enter_context(running(programs / "peers", "agent", home / "agent"))
        key, database = agent.stdout.readline().strip(), f"-db={home / 'db'}"
        with socket.create_server(("127.0.0.1", 0)) as spare:
            host, port = spare.getsockname()
        flags = f"-ssh-agent={home / 'agent'}", f"-key={key}", f"-listen={host}:{port}", database
        server = stack.enter_context(
            running(programs / "litewitness", "-name=lite.example", *flags)
        )
        vkey = next(m[1] for line in server.stdout if (m := re.search(r'vkey="?([^"\s]+)', line)))
        while server.poll() is None:
            with suppress(ConnectionRefusedError), socket.create_connection((host, port)):
                break
        assert server.poll() is None, server.stdout.read()

        def admit(vkey):
            origin = f"-origin={vkey.partition('+')[0]}"
            for name, *more in (["add-log"], ["add-key", f"-key={vkey}"]):
                subprocess.run([programs / "witnessctl", name, database, origin, *more], check=True)

        yield SimpleNamespace(name="lite", vkey=vkey, url=f"http://{host}:{port}", admit=admit)


def test_litewitness_cosigns_one_history(litewitness, log):
    policy = write_policy(log.home, log, [litewitness])
    log.add(*chain(3))
    assert "does not accept" in capsulelog.cosign(log.site, policy).warnings[0]
    litewitness.admit(log.vkey)
    cli("cosign", log.site, "--policy", policy)
    assert signers_at(log.site)[1:] == ["lite.example"]

    fork = fork_of(log, *chain(5))
    log.add(*(more := chain(4)))
    assert log.verify(more[-1], policy=policy).verdict == "incomplete"
    assert capsulelog.cosign(log.site, policy)
    result = log.verify(more[-1], policy=policy)
    assert (result.verdict, result.warnings) == ("verified", [])

    log.add(latest := capsule())  # It serves no checkpoint, so only the site can remember.
    result = log.verify(more[-1], policy=policy)
    assert (result.verdict, result.warnings) == ("verified", [])
    assert log.verify(latest, policy=policy).verdict == "incomplete"

    assert "rejected the consistency proof" in capsulelog.cosign(fork.site, policy).warnings[0]
    assert signers_at(fork.site)[1:] == []
