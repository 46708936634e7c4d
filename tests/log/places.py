"""Fixtures for the places that hold a site: a directory, a bucket, a git remote."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest import mock
from uuid import uuid4

import httpx
import pytest

from capsulelog.log import journal, pushing
from log import stores
from log.repositories import Remote
from support import tool
from support.logs import Log, capsule


@pytest.fixture
def memory(monkeypatch):
    """What `s3://` names is an object store in memory. A dead job is taken over at once."""
    store = stores.MemoryS3()
    monkeypatch.setattr("capsulelog.storage.bucket.S3Store", store)
    monkeypatch.setattr(journal, "PATIENCE", 0)
    return store


@pytest.fixture(params=["directory", "bucket"])
def place(request, tmp_path, monkeypatch):
    if request.param == "directory":
        return stores.InDirectory(Log(tmp_path), monkeypatch)
    store = request.getfixturevalue("memory")
    return stores.InBucket(Log(tmp_path, site="s3://logs/site"), store)


@pytest.fixture
def remote(tmp_path, monkeypatch):
    """An empty bare repository. Who loses a race there tries again at once."""
    monkeypatch.setattr(pushing.random, "uniform", lambda *_: 0)
    return Remote(tmp_path)


@pytest.fixture(scope="module")
def _pushed_once(tmp_path_factory):
    """A push takes a hundred runs of git, so a module's tests each get a copy of one."""
    remote = Remote(tmp_path_factory.mktemp("pushed"))
    with mock.patch.dict(os.environ, XDG_STATE_HOME=str(remote.home / "marks")):
        remote.start().add(capsule(), push=True)
    return remote


@pytest.fixture
def first(remote, _pushed_once):
    """A checkout that has pushed a log of one entry."""
    shutil.copytree(_pushed_once.home / "marks", os.environ["XDG_STATE_HOME"], dirs_exist_ok=True)
    return remote.start_as(_pushed_once)


def _free_ports(count):
    with ExitStack() as held:
        listeners = [
            held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [listener.getsockname()[1] for listener in listeners]


@pytest.fixture(scope="session")
def seaweed(tmp_path_factory):
    """The endpoint of a SeaweedFS on loopback, with a bucket `logs` that anyone may read."""
    weed, home = tool("weed"), tmp_path_factory.mktemp("seaweed")
    keys = [{"accessKey": "test", "secretKey": "test-secret"}]
    identities = [
        {"name": "test", "credentials": keys, "actions": ["Admin", "Read", "List", "Write"]},
        {"name": "anonymous", "actions": ["Admin", "Read"]},
    ]
    (home / "s3.json").write_text(json.dumps({"identities": identities}))
    names = [
        f"{part}.port{grpc}"
        for part in ("master", "volume", "filer", "s3")
        for grpc in ("", ".grpc")
    ]
    ports = dict(zip(names, _free_ports(len(names)), strict=True))
    options = ports | {
        "dir": home,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.peers": "none",
        "master.volumeSizeLimitMB": 64,
        "volume.max": 32,
        "volume.minFreeSpace": 0,
        "s3": "true",
        "s3.config": home / "s3.json",
        "s3.port.iceberg": 0,
    }
    command = [weed, "server", *(f"-{name}={value}" for name, value in options.items())]
    env = os.environ | {"HOME": str(home), "TMPDIR": str(home)}
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    with (
        open(home / "output", "wb") as output,
        subprocess.Popen(command, cwd=home, env=env, stdout=output, stderr=output) as server,
    ):
        try:
            for _ in range(600):
                assert server.poll() is None, (home / "output").read_text()
                with suppress(httpx.TransportError):
                    if httpx.put(f"{endpoint}/logs", timeout=30).status_code in (200, 409):
                        break
                time.sleep(0.2)
            yield endpoint
        finally:
            server.kill()
            for port in ports.values():
                for leftover in Path("/tmp").glob(f"seaweed*-{port}.sock"):
                    leftover.unlink()


@pytest.fixture(scope="session", autouse=True)
def _warm_up(_session_home, request):
    """A new server stalls writes for 15 seconds, so it starts while other tests run."""
    if shutil.which("weed") and any("s3" in item.fixturenames for item in request.session.items):
        request.getfixturevalue("seaweed")


@pytest.fixture
def s3(seaweed, monkeypatch):
    """An unused place in SeaweedFS."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", seaweed)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test-secret")
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    return f"s3://logs/{uuid4().hex}"
