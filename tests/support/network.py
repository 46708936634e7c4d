"""Keeping the tests on loopback, and noticing when one tries to leave.

Python is watched from within, by `offline/loopback_only.py`. Git, curl, Go and the S3 client are
given a proxy that forwards nothing. Chromium has its own rule, in `browser.py`.
"""

import os
import threading
from contextlib import contextmanager
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer
from unittest import mock

import loopback_only


class _DeadEnd(StreamRequestHandler):
    def handle(self):
        loopback_only.note(f"proxy {self.rfile.readline().decode(errors='replace').strip()}")
        while self.rfile.readline().strip():
            pass
        self.wfile.write(b"HTTP/1.1 403 Tests stay on loopback\r\nContent-Length: 0\r\n\r\n")


@contextmanager
def confined(notes):
    """Within this, each attempt to leave loopback is refused, and noted in the file `notes`."""
    notes.touch()
    with ThreadingTCPServer(("127.0.0.1", 0), _DeadEnd) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=[0.1], daemon=True).start()
        address = f"http://127.0.0.1:{proxy.server_address[1]}"
        proxies = {"http_proxy": address, "https_proxy": address, "no_proxy": "127.0.0.1,localhost"}
        search = [str(Path(loopback_only.__file__).parent), os.environ.get("PYTHONPATH")]
        with mock.patch.dict(
            os.environ,
            proxies | {name.upper(): value for name, value in proxies.items()},
            GIT_ALLOW_PROTOCOL="file:http:https",  # SSH and git's own protocol heed no proxy.
            PYTHONPATH=os.pathsep.join(filter(None, search)),
            **{loopback_only.NOTES: str(notes)},
        ):
            yield
        proxy.shutdown()


def attempts():
    """Those that were noted since this was last asked."""
    notes = Path(os.environ[loopback_only.NOTES])
    if noted := notes.read_text():
        notes.write_text("")
    return noted.splitlines()
