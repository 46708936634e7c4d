"""The tests cannot leave loopback. Nothing here tries to: each event is raised with no act."""

import os
import socket
import subprocess
import sys

import pytest

from support import ROOT, network

EVENTS = [
    ("socket.getaddrinfo", "log.example", 443, 0, 0, 0),
    ("socket.gethostbyname", b"log.example"),
    ("socket.getnameinfo", ("192.0.2.1", 443)),
    ("socket.connect", None, ("192.0.2.1", 443)),
    ("socket.sendto", None, ("2001:db8::1", 53, 0, 0)),
]
SWALLOWED = f"import sys\ntry: sys.audit(*{EVENTS[0]})\nexcept OSError: print('refused')\n"


@pytest.mark.parametrize("event", EVENTS, ids=lambda event: event[0])
def test_an_attempt_is_refused_and_noted(event):
    with pytest.raises(PermissionError, match="stay on loopback"):
        sys.audit(*event)
    assert [line.split()[0] for line in network.attempts()] == [event[0]]


def test_a_real_socket_is_watched(monkeypatch):
    """With loopback itself forbidden, so that a broken guard would reach only this test."""
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket() as client:
        socket.create_connection(server.getsockname()).close()
        monkeypatch.setattr("loopback_only.is_loopback", lambda host: False)
        with pytest.raises(PermissionError):
            client.connect(server.getsockname())
    assert network.attempts() == ["socket.connect '127.0.0.1'"]


def test_a_python_that_a_test_starts():
    assert subprocess.check_output([sys.executable, "-c", SWALLOWED], text=True) == "refused\n"
    assert network.attempts() == ["socket.getaddrinfo 'log.example'"]


def test_a_program_that_is_not_python():
    """With no exception for loopback, so that a broken guard would reach only this test."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/"
        environment = os.environ | {"no_proxy": "", "NO_PROXY": ""}
        done = subprocess.run(["git", "ls-remote", url], env=environment, capture_output=True)
    assert done.returncode
    assert network.attempts()[0].startswith(f"proxy GET {url}")


def test_a_test_that_swallows_the_refusal_still_fails(tmp_path):
    (test := tmp_path / "test_it.py").write_text(f"def test_it():\n    exec({SWALLOWED!r})\n")
    options = ["-c", ROOT / "pyproject.toml", "-p", "conftest", "-p", "no:cacheprovider"]
    done = subprocess.run([sys.executable, "-m", "pytest", *options, test], capture_output=True)
    assert done.returncode == 1
    assert b"tried to leave loopback" in done.stdout
