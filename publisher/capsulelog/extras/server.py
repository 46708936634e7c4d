"""A loopback server that behaves as GitHub Pages does."""

import gzip
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from ..errors import CapsulelogError, about
from ..site.settings import PATH, load_settings
from ..storage.base import content_type
from ..storage.directory import Directory
from ..system import WINDOWS
from ..system.files import StrPath

# Hidden files, and what Windows would read as another drive, machine or folder.
_NOT_SERVED = re.compile(r"/\.|^//|[\0\\:]")
_GZIP = b"\x1f\x8b"


class PagesServer(ThreadingHTTPServer):
    """Serves a folder on 127.0.0.1, under a prefix."""

    request_queue_size = 128
    allow_reuse_address = not WINDOWS  # There it would let two servers have one port.

    def __init__(self, root: StrPath, port: int, prefix: str = "/") -> None:
        self.root, self.prefix = Path(root).resolve(), prefix
        with about(f"port {port}"):
            super().__init__(("127.0.0.1", port), PagesHandler)

    @property
    def url(self) -> str:
        """Where the folder's top is served."""
        return f"http://127.0.0.1:{self.server_port}{quote(self.prefix)}"

    def handle_error(self, *_: object) -> None:
        """A browser that hangs up is no news."""


def server_for(site: StrPath, port: int | None) -> PagesServer:
    """Under the sub-path of the site's URL and, if that URL is on loopback, at its port."""
    if not Path(site).is_dir():
        raise CapsulelogError(f"{site} is not a directory")
    url = urlsplit(load_settings(Directory(site)).home if (Path(site) / PATH).exists() else "/")
    own_port = url.port if url.hostname in ("127.0.0.1", "localhost") else None
    return PagesServer(site, (own_port or 8000) if port is None else port, unquote(url.path))


class PagesHandler(BaseHTTPRequestHandler):
    """Answers with the redirects, headers and 404 page that GitHub Pages would."""

    server: PagesServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        """Send a file of the folder, and never a hidden one."""
        root, prefix, path = (
            self.server.root,
            self.server.prefix,
            unquote(self.path.partition("?")[0]),
        )
        relative = path.removeprefix(prefix) if path.startswith(prefix) else None
        if relative is None and path in ("/", prefix[:-1]):
            self._send(302, b"", Location=quote(prefix))
        elif relative is not None and (file := self._find(relative)):
            self._send(200, file.read_bytes(), content_type(file.name))
        elif relative and self._find(f"{relative}/"):
            self._send(301, b"", Location=quote(f"{path}/"))
        elif (root / "404.html").is_file():
            self._send(404, (root / "404.html").read_bytes(), content_type("404.html"))
        else:
            self._send(404, b"Not found\n")

    do_HEAD = do_GET

    def _find(self, relative: str) -> Path | None:
        if _NOT_SERVED.search(f"/{relative}") or len(relative) > 250:
            return None
        names = (
            [f"{relative}index.html"]
            if f"/{relative}".endswith("/")
            else [relative, f"{relative}.html"]
        )
        files = ((self.server.root / name).resolve() for name in names)
        return next((f for f in files if f.is_relative_to(self.server.root) and f.is_file()), None)

    def _send(self, status: int, body: bytes, kind: str = "text/plain", **headers: str) -> None:
        shrinks = 256 < len(body) < 1024 * 1024 and not body.startswith(_GZIP)
        if shrinks and "gzip" in self.headers.get("Accept-Encoding", ""):
            body, headers = gzip.compress(body, 1), {**headers, "Content-Encoding": "gzip"}
        self.send_response(status)
        common = {
            "Content-Type": kind,
            "Content-Length": str(len(body)),
            "Access-Control-Allow-Origin": "*",
            "Cache-Control": "max-age=600",
            "Vary": "Accept-Encoding",
        }
        for name, value in (common | headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        """Stay quiet."""
