"""Running the command line in a fork of a process that has already imported it.

Imports take ten times as long as most commands do. Each run is still a process of its own, with
its own arguments, environment, folder, streams and exit status.
"""

import multiprocessing
import os
import subprocess
import sys
from contextlib import ExitStack
from functools import cache
from multiprocessing import forkserver
from pathlib import Path
from tempfile import NamedTemporaryFile
from unittest import mock

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["support.preloaded"])


@cache
def _start_server():
    """Some versions of Python do not pass `sys.path` on to it."""
    search = os.pathsep.join([os.environ["PYTHONPATH"], str(Path(__file__).parents[1])])
    with mock.patch.dict(os.environ, PYTHONPATH=search):
        forkserver.ensure_running()


def run(arguments, timeout, cwd=None):
    """What `subprocess.run` gives for `capsulelog` with these arguments, and no input."""
    _start_server()
    with ExitStack() as stack:
        outputs = [stack.enter_context(NamedTemporaryFile("r")) for _ in range(2)]
        given = arguments, dict(os.environ), cwd or os.getcwd(), [file.name for file in outputs]
        process = _FORKS.Process(target=_become_the_command, args=given)
        process.start()
        stack.callback(process.kill)
        process.join(timeout)
        if process.exitcode is None:
            raise subprocess.TimeoutExpired(arguments, timeout)
        texts = (file.read() for file in outputs)
        return subprocess.CompletedProcess(arguments, process.exitcode, *texts)


def _become_the_command(arguments, environment, cwd, outputs):
    from capsulelog.cli import main

    os.environ.clear()
    os.environ.update(environment)
    os.chdir(cwd)
    for descriptor, path in enumerate(outputs, 1):
        with open(path, "wb") as file:
            os.dup2(file.fileno(), descriptor)
    sys.argv[1:] = arguments
    main()
