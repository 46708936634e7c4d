"""Once imported, refuses every look-up and connection that would leave loopback.

Python raises its audit events before it acts, so no packet is sent. The code under test may swallow
the error, so each attempt is also noted in a file, for which `conftest` fails the test.
"""

import ipaddress
import os
import sys

NOTES = "LOOPBACK_ONLY_NOTES"
"""The environment variable that names that file."""

_LOOK_UPS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
_SENDS = ("socket.connect", "socket.sendto", "socket.sendmsg")


def is_loopback(host):
    host = host.decode() if isinstance(host, bytes) else host
    try:
        return host in (None, "localhost") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def note(attempt):
    with open(os.environ[NOTES], "a") as notes:
        print(attempt, file=notes)


def _watch(event, arguments):
    if event in _LOOK_UPS:
        host = arguments[0]
    elif event == "socket.getnameinfo":
        host = arguments[0][0]
    elif event in _SENDS and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if NOTES in os.environ and not is_loopback(host):
        note(f"{event} {host!r}")
        raise PermissionError(f"tests stay on loopback, and {host!r} is not there")


sys.addaudithook(_watch)
