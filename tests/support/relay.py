"""Asking the fork server for a process. As a program, it stands in for that process.

It imports only modules that are written in C, since its whole use is to start quickly.
"""

import _signal
import _socket
import marshal
import posix
import sys


class Fork:
    """A process that runs a script, on three streams of ours."""

    def __init__(self, address, script, arguments, environment, folder, streams):
        self._server = _socket.socket(_socket.AF_UNIX)
        self._server.connect(address)
        descriptors = b"".join(one.to_bytes(4, sys.byteorder) for one in streams)
        self._server.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptors)])
        self._server.sendall(marshal.dumps((script, arguments, environment, folder)))
        self.pid = self._number()

    def _number(self):
        if not (data := self._server.recv(4)):
            raise ConnectionError("the fork server has ended")
        return int.from_bytes(data, signed=True)

    def wait(self, timeout=None):
        """Its exit status, or minus the signal that ended it."""
        self._server.settimeout(timeout)
        try:
            return self._number()
        finally:
            self._server.close()


def _stand_in(address, script, *arguments):
    environment = {
        name.decode(errors="surrogateescape"): value.decode(errors="surrogateescape")
        for name, value in posix.environ.items()
    }
    fork = Fork(address, script, arguments, environment, posix.getcwd(), [0, 1, 2])
    for number in (_signal.SIGINT, _signal.SIGTERM):
        _signal.signal(number, lambda number, _: posix.kill(fork.pid, number))
    if (status := fork.wait()) < 0:
        for number in (_signal.SIGINT, _signal.SIGTERM):
            _signal.signal(number, _signal.SIG_DFL)
        posix.kill(posix.getpid(), -status)
    posix._exit(status)


if __name__ == "__main__":
    _stand_in(*sys.argv[1:])
