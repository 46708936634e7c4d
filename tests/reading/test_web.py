import pytest

import capsulelog
from capsulelog.extras.server import PagesHandler, PagesServer
from support.logs import capsule


def verify_through(log, serve, respond):
    class Handler(PagesHandler):
        def do_GET(self):
            if not respond(self):
                super().do_GET()

    log.add(capsule())
    server = PagesServer(log.site, 0)
    server.RequestHandlerClass = Handler
    return capsulelog.verify(0, log=serve(server).url, log_key=log.vkey)


def answer(handler, status, **headers):
    """Headers that promise a body which never comes, so reading it would not end."""
    handler.send_response(status)
    for name, value in {"Content-Length": "99999999", **headers}.items():
        handler.send_header(name, value)
    handler.end_headers()
    return True


def test_redirects_are_followed_without_reading_their_bodies(log, serve):
    assert verify_through(
        log, serve, lambda h: "?" not in h.path and answer(h, 302, Location=f"{h.path}?moved")
    )


@pytest.mark.parametrize(
    ("respond", "cause"),
    [
        (lambda handler: answer(handler, 302, Location=handler.path), "redirects without end"),
        (
            lambda handler: answer(handler, 200, **{"Content-Encoding": "gzip, gzip"}),
            "not asked for",
        ),
    ],
)
def test_a_response_that_could_swell_or_loop_is_refused(log, serve, respond, cause):
    result = verify_through(log, serve, respond)
    assert result.verdict == "incomplete"
    assert cause in result.reason
