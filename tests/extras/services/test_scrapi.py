"""Talking to a service: polling, retries and errors."""

import asyncio
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import cbor2
import pytest

from capsulelog import CapsulelogError
from capsulelog.extras.services import scrapi
from capsulelog.system.loop import wait
from capsuleverify.log.entry import Author, make_statement
from capsuleverify.problems import Unproven
from support.logs import PRODUCER
from support.scrapi import Scrapi, problem

STATEMENT = make_statement(
    "00" * 32, [], (), Author("https://log.example", 1, {}, PRODUCER.public, PRODUCER.sign)
)


def submit(url, timeout=60, token=""):
    client = scrapi.Service(url, timeout, token)
    try:
        return wait(client.register(STATEMENT))
    finally:
        wait(client.close())


@pytest.mark.parametrize("flow", ["201", "303", "202", "operation", "anchor"])
def test_each_way_of_answering_ends_in_the_receipt(serve, flow):
    service = serve(Scrapi(flow=flow))
    assert submit(service.url) == service.receipt()
    assert service.statements == [STATEMENT]


def test_the_request_is_the_drafts_with_the_addresss_query_and_the_token(service):
    submit(f"{service.url}/entries/?api-version=1", token="secret")
    [(method, path, headers)] = service.requests
    assert (method, path) == ("POST", "/entries?api-version=1")
    assert (headers["Content-Type"], headers["Authorization"]) == (
        "application/cose",
        "Bearer secret",
    )


def test_trouble_that_passes_is_waited_out_for_as_long_as_the_service_asks(service, monkeypatch):
    pauses, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda pause: (pauses.append(pause), sleep(0))[1])
    later = format_datetime(datetime.now(UTC) + timedelta(hours=2), usegmt=True)
    service.script = [
        None,
        problem(599, "Unheard of"),
        problem(429, "Too Many Requests", Retry_After="45"),
        problem(503, "Busy", Retry_After=later),
        (307, b"", {"Location": "/entries?node=2"}),
    ]
    assert submit(service.url) == service.receipt()
    assert 45 in pauses
    assert max(pauses) > 3600


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ([problem(400, "Rejected\x1b[2J")], r"400: “Rejected⟨U\+001B⟩\[2J: as the draft says”"),
        ([problem(401, "Who?")], "CAPSULELOG_SERVICE_TOKEN"),
        ([problem(503, "Busy")] * 6, "503: “Busy"),
        ([None] * 6, "could not be fetched"),
        ([problem(404, "Not Found")] * 2, "404"),
        (
            [(303, b"", {"Location": "/entries/1"}), problem(404, "Operation Not Found")],
            "Operation",
        ),
        ([(202, cbor2.dumps({"Status": "failed", "Error": {-1: "Policy"}}), {})], "Policy"),
        ([(200, b"<html>", {})], "no receipt"),
        ([(202, b"", {})], "no receipt"),
        ([(201, b"\xd2\x84\x40" + bytes(200_000), {})], "larger"),
    ],
    ids=range(10),
)
def test_an_error_is_explained(service, script, said):
    service.script = list(script)
    with pytest.raises(Unproven, match=said):
        submit(service.url)
    assert not service.script


def test_nothing_is_sent_to_another_origin(service, serve):
    other = serve(Scrapi())
    service.script = [(307, b"", {"Location": f"{other.url}/entries"})]
    with pytest.raises(Unproven, match="give it as --service"):
        submit(service.url)
    assert not other.requests


def test_a_registration_that_never_ends_is_given_up(service):
    service.script = [(303, b"", {"Location": "/entries/1", "Retry_After": "999"})]
    with pytest.raises(Unproven, match="no receipt within"):
        submit(service.url, timeout=0.2)


@pytest.mark.parametrize("url", ["", "notary.example", "file:///etc", "http://", "http://a:b"])
def test_an_address_is_required(url):
    with pytest.raises(CapsulelogError, match="--service"):
        scrapi.Service(url, 1)
