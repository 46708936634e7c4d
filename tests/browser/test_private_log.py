"""The guide's private log, from the agent to the customer's browser and the auditor."""

import capsulelog
from support import snapshot
from support.browser import faults_of, pages, verdict, visit
from support.canaries import git_objects, secret
from support.logs import STRANGER, Log, signed
from support.manual import GUIDE, follow


def test_the_guides_private_log_shows_the_customer_their_refund_alone(page, serve, tmp_path):
    follow(GUIDE, folder := tmp_path / "guide")
    site, vkey = folder / "audited" / "site", (folder / "private.vkey").read_text().strip()
    [history] = git_objects(folder / "host.git").values()
    for public in (history, *snapshot(site).values()):
        assert not any(word in public for word in (b"refund-A-109", b"refunds-desk", b"49.90"))

    host, asked = serve(pages(site)), []
    page.context.on("request", lambda request: asked.append(request.url))
    link = (folder / "customer.link").read_text().strip()
    assert len(link) < 2000
    link = link.replace("https://example.org/refunds/", host.url)
    assert visit(page, link) == "verified"
    story = page.locator("#story").inner_text()
    assert "A human approved" in story
    assert "49.90" in story
    assert "A-1094" not in page.content()
    assert not [url for url in asked if "show=" in url.partition("#")[0]]
    page.goto(host.url)
    page.get_by_role("searchbox").fill(link)
    page.get_by_role("button", name="Search").click()
    assert verdict(page) == "verified", "the home page's box passes on what a link carries"

    answer = capsulelog.query(host.url, log_key=vkey, texts=folder / "capsule-ledger")
    assert answer.verdict == "verified", answer.reason
    rows = sorted((row.state, row.human, len(row.capsules)) for row in answer.trails)
    assert rows == [("confirmed", "approved", 3), ("refused", "refused", 2)]
    assert capsulelog.query(host.url, log_key=vkey).verdict == "incomplete"


def test_the_pages_show_sizes_times_and_history_and_claim_no_more(page, serve, tmp_path):
    log = Log(tmp_path, private=True)
    log.add(one := secret("a"), secret("b", one))
    log.add(signed(one, STRANGER))
    log.rotate("next.key")
    url = serve(pages(log.site)).url
    for path in ("list/index.html", "list/000.html", "open/index.html", "index.html"):
        page.goto(url + path)
        shown = page.locator("body").inner_text()
        assert "private" in shown
        assert not any(word in shown.lower() for word in ("withheld", "trail", "unknown")), path
        assert not faults_of(page), path
    assert page.locator(".figures li").all_inner_texts() == ["4\nentries", "0\nwitnesses"]
    assert page.locator(".records tbody tr").count() == 3
    assert "a further signature" in shown
    assert "handed over to a new key" in shown
