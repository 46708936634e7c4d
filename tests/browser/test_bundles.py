"""Bundles, their links and exports, in the offline file and on a site's verifier page."""

import json

import capsulelog
from capsuleverify.capsule.canonical import json_digest
from capsuleverify.scitt.keys import ed25519_pem
from support.browser import after, choose, drop, faults_of, pages, paste, shown_checks, visit
from support.bundles import LOG, LOG_KEY, ORDER, REKOR, link, spki, whole, witnessed
from support.logs import chain


def test_with_no_network(page, log, tmp_path):
    capsulelog.verifier(tmp_path / "verifier.html")
    page.context.set_offline(True)
    page.goto((tmp_path / "verifier.html").as_uri())
    text, key = json.dumps(whole()), ed25519_pem(LOG.public)
    assert drop(page, "body", **{"bundle.json": text}) == "incomplete"
    assert paste(page, key) == "verified"
    shown = page.inner_text("main")
    assert all(part in shown for part in ("5 capsules in 2 trails", "Zoë <b>", json_digest(ORDER)))
    assert not faults_of(page)

    assert drop(page, "body", **{"bundle.json": text.replace("120.00", "999.00")}) == "failed"
    assert shown_checks(page)["disclosures"] == "failed"
    assert "999.00" not in page.inner_text("main")

    # The key was given for another file, and a bundle's key has no name to go by.
    carried = link(whole()).partition("#")[2]
    assert visit(page, page.url.partition("#")[0] + "#" + carried) == "incomplete"
    assert paste(page, key) == "verified"

    log.add(*chain(2))
    capsulelog.export(1, tmp_path / "out", log=log.site, log_key=log.vkey)
    assert choose(page, tmp_path / "out" / "evidence.json") == "incomplete"
    assert paste(page, log.vkey) == "verified"
    for names in ("*", "entry.tlog-proof", "transparent-statement.cose"):
        files = sorted((tmp_path / "out").glob(names))
        assert choose(page, *files) == "verified"


def test_a_pasted_link_fetches_nothing(page, log, serve):
    page.goto(serve(pages(log.site)).url + "verify/")
    asked = []
    page.context.on("request", lambda request: asked.append(request.url))
    assert paste(page, link(witnessed(whole(), "rekor+"))) == "incomplete"
    assert paste(page, LOG_KEY) == "incomplete"
    assert shown_checks(page)["bundle_witnesses"] == "not_checked"

    page.get_by_text("services that you trust").first.click()
    services = page.locator("details[open] form")
    services.locator("textarea").fill(spki(REKOR).decode())
    assert after(page, services.get_by_role("button").click) == "verified"
    assert not [url for url in asked if "/verify/" not in url and not url.startswith("blob:")]
