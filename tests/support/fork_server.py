"""A process that loads what every command would load for itself, and then forks on request."""

import atexit
import gc
import marshal
import os
import select
import signal
import socket
import sys
import threading
import traceback
from contextlib import suppress
from functools import cache
from importlib import import_module

import typer

import capsulelog
from capsulelog.cli import app
from capsulelog.site.pages import environment
from capsulelog.storage import directory


def _load():
    os.fsync, directory.sync_everything = os.fstat, lambda: None  # As in `conftest`.
    # httpx imports the first two at its first request.
    for module in ("anyio._backends._asyncio", "httpcore", "httpx", "filelock"):
        import_module(module)
    for module in capsulelog._MODULES:
        import_module(f"capsulelog.{module}")
    for template in environment().list_templates(["html", "xml"]):
        environment().get_template(template)
    typer.main.get_command = cache(typer.main.get_command)
    commands = [typer.main.get_command(app)]
    for command in commands:
        commands += getattr(command, "commands", {}).values()
        for parameter in command.params:
            parameter.get_runtime_param()  # Typer would build its converter at first use.
    gc.freeze()  # A collection in a fork would copy every page that it looks at.


def serve(descriptor):
    """Answer each `relay.Fork` with a process's id, and then with its exit status."""
    _load()
    listener, running = socket.socket(fileno=descriptor), {}
    woken, alarm = socket.socketpair()
    alarm.setblocking(False)
    signal.set_wakeup_fd(alarm.fileno())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while sys.stdin not in (ready := select.select([sys.stdin, listener, woken], [], [])[0]):
        if listener in ready:
            client, _ = listener.accept()
            if not (pid := os.fork()):
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                for other in (listener, woken, alarm, *running.values()):
                    other.close()
                os._exit(_run(_become(client)))
            running[pid] = client
        if woken in ready:
            woken.recv(4096)
            while running and (ended := os.waitpid(-1, os.WNOHANG))[0]:
                with running.pop(ended[0]) as client, suppress(OSError):
                    client.sendall(os.waitstatus_to_exitcode(ended[1]).to_bytes(4, signed=True))
    for pid in running:
        os.kill(pid, signal.SIGKILL)
    os._exit(0)


def _become(client):
    """Take on the client's streams, arguments, environment and folder. Returns its script."""
    with client, client.makefile("rb") as request:
        _, streams, *_ = socket.recv_fds(client, 1, 3)
        script, sys.argv[1:], variables, folder = marshal.load(request)
        client.sendall(os.getpid().to_bytes(4))
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        os.dup2(streams[descriptor], descriptor)
        os.close(streams[descriptor])
        stream = open(descriptor, "w" if descriptor else "r", closefd=False)  # noqa: SIM115
        vars(sys).update({name: stream, f"__{name}__": stream})
    os.environ.clear()
    os.environ.update(variables)
    os.chdir(folder)
    return script


def _run(script):
    """Run it and end as an interpreter does, but for taking every module apart."""
    status = 0
    try:
        exec(script, {"__name__": "__main__"})
    except SystemExit as leaving:
        status = leaving.code or 0
    except BaseException:
        traceback.print_exc()
        status = 1
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    return status
