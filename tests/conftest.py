import gc
import os
import shutil
import tempfile
import threading
from functools import lru_cache
from pathlib import Path

import certifi
import pytest
from hypothesis import HealthCheck, settings

from capsulelog.keys import signatures
from capsulelog.site import assets
from capsulelog.storage import directory
from support import ROOT, need, network
from support.browser import WAIT_SECONDS, open_chromium
from support.logs import Log

pytest_plugins = ["log.places"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

PEM_END = "-----END CERTIFICATE-----\n"
RAM = "/dev/shm"
SLOW_FOLDERS = ("browser", "interop", "log")


def pytest_configure(config):
    config.addinivalue_line("markers", "other_engine: repeats a test in Firefox or WebKit")
    gc.set_threshold(50_000)  # Tests make many small objects, and few cycles.
    # Files are a fifth of the tests' time, so they stay in memory on a machine that has room.
    if os.path.isdir(RAM) and "TMPDIR" not in os.environ:
        room = os.statvfs(RAM)
        if room.f_bavail * room.f_frsize > 4e9 and not room.f_flag & os.ST_NOEXEC:
            os.environ["TMPDIR"] = tempfile.tempdir = RAM


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers():
    """One more than the cores, because tests also wait: for servers, browsers and retries."""
    return (yield) + 1


def pytest_collection_modifyitems(items):
    """Slow files start first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: item.path.parent.name not in SLOW_FOLDERS)


def pytest_collection_finish():
    gc.freeze()  # The modules and the tests stay to the end, so no collection need look at them.


@pytest.fixture(scope="session", autouse=True)
def _session_home(tmp_path_factory):
    """Keys, marks and git settings of the machine that runs the tests are never touched."""
    home = tmp_path_factory.mktemp("home")
    # No test speaks TLS. Each client would load every authority, and obstore insists on one.
    (home / "authority.pem").write_text("".join(certifi.contents().partition(PEM_END)[:2]))
    for name in list(os.environ):
        if name.startswith(("CAPSULELOG_", "AWS_", "GIT_", "SSL_CERT_")):
            del os.environ[name]
    os.environ.update(
        XDG_CONFIG_HOME=str(home / "config"),
        XDG_STATE_HOME=str(home / "state"),
        GIT_CONFIG_GLOBAL=str(ROOT / "tests" / "support" / "gitconfig"),
        GIT_CONFIG_NOSYSTEM="1",
        CAPSULE_WITNESS="off",
        SSL_CERT_FILE=str(home / "authority.pem"),
        PATH=os.pathsep.join([os.environ["PATH"], str(ROOT / ".tools" / "bin")]),
    )
    with network.confined(home / "attempts"):
        yield


@pytest.fixture(autouse=True)
def _on_loopback(_session_home):
    """A test fails if it, or a command that it started, tried to reach another host."""
    yield
    attempts = network.attempts()
    assert not attempts, f"the test tried to leave loopback: {attempts}"


@pytest.fixture(scope="session", autouse=True)
def _quick_disk():
    """No power is cut here. The tests of durability watch these calls, and not the disk."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", os.fstat)  # It too fails on a file that is closed.
        patch.setattr(directory, "sync_everything", lambda: None)
        yield


@pytest.fixture(scope="session", autouse=True)
def _known_signatures():
    """A sweep checks the same good signatures thousands of times. libsodium sees each once."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(signatures, "crypto_sign_open", lru_cache(4096)(signatures.crypto_sign_open))
        yield


@pytest.fixture(scope="module", autouse=True)
def _small_verifier(request):
    """The real one has 12 MB, so only a module that opens a browser gets it."""
    tests = (item for item in request.session.items if item.path == request.path)
    with pytest.MonkeyPatch.context() as patch:
        opened = request.path.parent.name == "browser"
        if not opened and not any("chromium" in test.fixturenames for test in tests):
            patch.setattr(assets, "_runtime", lambda: {"stub-0000000000000000.bin": b"runtime"})
            patch.setattr(assets, "_built", lambda name: f"/* {name} */")
        yield


@pytest.fixture(autouse=True)
def _own_home(_session_home, tmp_path_factory, monkeypatch):
    home = Path(tempfile.mkdtemp(dir=tmp_path_factory.getbasetemp()))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "config"))
    monkeypatch.setenv("XDG_STATE_HOME", str(home / "state"))
    yield
    shutil.rmtree(home, ignore_errors=True)


@pytest.fixture
def tmp_path(tmp_path):
    """A site can hold 12 MB of verifier, so a test's files go as soon as it ends."""
    yield tmp_path
    shutil.rmtree(tmp_path, ignore_errors=True)


@pytest.fixture(scope="session")
def corpus() -> Path:
    folder = ROOT.parent / "shared" / "corpus"
    need(folder.is_dir(), "the public test data in ../shared/corpus")
    return folder


@pytest.fixture
def log(tmp_path):
    return Log(tmp_path)


@pytest.fixture
def serve():
    """Run a server for the length of the test."""
    servers = []

    def start(server):
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture(scope="module")
def chromium():
    with open_chromium() as browser:
        yield browser


@pytest.fixture
def page(chromium):
    """A tab in a fresh profile. An uncaught script error fails the test."""
    context, errors = chromium.new_context(), []
    context.set_default_timeout(WAIT_SECONDS * 1000)
    context.on("weberror", lambda error: errors.append(error.error))
    yield context.new_page()
    context.close()
    assert not errors
