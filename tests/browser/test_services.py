"""Other services' receipts, in the offline file and on a permalink."""

import json

import capsulelog
from support.browser import after, choose, fragment, pages, paste, shown_checks, visit
from support.logs import capsule
from support.scrapi import Scrapi
from support.services import CCF, MMR, Notary, digest, statement


def trust(page, notary):
    page.get_by_text("Other transparency services that you trust").click()
    page.get_by_label("Service keys").fill(json.dumps(notary.jwk()))
    return after(page, page.get_by_role("button", name="Save the keys").click)


def test_a_dropped_transparent_statement(page, tmp_path):
    notary, offline, given = Notary("ES512"), tmp_path / "verifier.html", tmp_path / "given"
    receipts = [notary.receipt(digest(statement()), tree) for tree in (CCF, MMR)]
    capsulelog.verifier(offline)
    page.context.set_offline(True)
    page.goto(offline.as_uri())

    def drop(data):
        given.write_bytes(data)
        return choose(page, given)

    assert drop(statement({394: receipts})) == "incomplete"
    assert trust(page, notary) == "verified"
    assert "MMR tree, signed with ES512" in page.inner_text("main")
    assert drop(statement({394: receipts}, subject="gadget")) == "failed"
    assert "gadget" not in page.inner_text("main")

    assert drop(receipts[0]) == "incomplete"
    assert paste(page, digest(statement()).hex()) == "verified"


def test_a_permalink_shows_a_receipt_only_under_the_readers_key(page, log, serve, tmp_path):
    service = serve(Scrapi())
    log.add(first := capsule())
    key, name = service.notary.key_file(tmp_path), first["capsule_id"]
    capsulelog.register(log.site, service=service.url, service_key=key, key=log.key)
    link = f"{serve(pages(log.site)).url}c/{name[:2]}/{name}.html{fragment(key=log.vkey)}"
    assert visit(page, link) == "verified"
    assert "notary.example" not in page.inner_text("body")
    assert trust(page, service.notary) == "verified"
    assert shown_checks(page)["service"] == "passed"
    assert "notary.example" in page.inner_text("body")
    assert trust(page, Notary(seed=2)) == "incomplete"
