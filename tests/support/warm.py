"""Running Python in a fork of a process that has already imported the command line.

Imports take ten times as long as most commands do. Each run is still a process of its own, with
its own arguments, environment, folder, streams and exit status. `fork_server.py` makes the forks.
"""

import atexit
import os
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from support import relay

MAIN = "from capsulelog.cli import main; main()"


@cache
def _address():
    """The server starts when it is first needed, and ends when its input closes."""
    atexit.register((stack := ExitStack()).close)
    address = f"{stack.enter_context(TemporaryDirectory())}/forks"
    search = os.pathsep.join([os.environ["PYTHONPATH"], str(Path(__file__).parents[1])])
    with socket.create_server(address, family=socket.AF_UNIX) as listener:
        start = "import sys; from support.fork_server import serve; serve(int(sys.argv[1]))"
        server = subprocess.Popen(
            [sys.executable, "-c", start, str(listener.fileno())],
            env=os.environ | {"PYTHONPATH": search},
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
        )
    stack.enter_context(server)
    return address


def command(script=MAIN):
    """In place of `python -c script`. To kill it from outside, start a real interpreter."""
    return [sys.executable, "-IS", relay.__file__, _address(), script]


def install(folder, script=MAIN):
    """Put a `capsulelog` in a folder, for a shell that has the folder on its path."""
    (folder / "capsulelog").write_text(f'#!/bin/sh\nexec {shlex.join(command(script))} "$@"\n')
    (folder / "capsulelog").chmod(0o755)


def run(arguments, timeout, cwd=None):
    """What `subprocess.run` gives for `capsulelog` with these arguments, and no input."""
    with open(os.devnull) as nothing, TemporaryFile("w+") as out, TemporaryFile("w+") as err:
        streams = [file.fileno() for file in (nothing, out, err)]
        folder = os.path.abspath(cwd or ".")
        fork = relay.Fork(_address(), MAIN, arguments, dict(os.environ), folder, streams)
        try:
            status = fork.wait(timeout)
        except BaseException:
            os.kill(fork.pid, signal.SIGKILL)
            raise
        out.seek(0), err.seek(0)
        return subprocess.CompletedProcess(arguments, status, out.read(), err.read())
