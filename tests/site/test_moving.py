"""`rebuild --address`: the site moves, and the log stays the same log."""

import json
import shutil

import pytest

import capsulelog
from capsulelog.errors import CapsulelogError
from capsulelog.extras.server import PagesHandler, server_for
from capsuleverify.log.entry import parse_statement
from capsuleverify.log.permalink import permalink
from capsuleverify.tlog.tiles import parse_bundle
from log.stores import InDirectory
from support import cli, snapshot
from support.browser import pages, verdict
from support.logs import Log, capsule

OLD, NEW = "https://log.example/agents/", "https://bucket.example/logs/a/"


def test_links_follow_the_address_and_the_log_stays(log):
    log.add(first := capsule())
    before = snapshot(log.site)
    assert "moved.html" not in before
    assert "address" not in json.loads(before["log.json"])
    capsulelog.rebuild(log.site, address=NEW.rstrip("/"))
    after = snapshot(log.site)
    changed = {path for path in after if after[path] != before.get(path)}
    assert changed == {"log.json", "feed.xml", "404.html", "moved.html"}

    link = log.add(second := capsule()).details["permalink"]
    assert link == permalink(NEW, second["capsule_id"], log.vkey)
    capsulelog.rebuild(log.site, title="Still there")
    feed = (log.site / "feed.xml").read_text()
    assert f'href="{NEW}c/' in feed
    assert f'href="{OLD}' not in feed
    assert f"<id>{OLD}#entry-1</id>" in feed
    assert 'href="/logs/a/list/index.html"' in (log.site / "404.html").read_text()
    with server_for(log.site, 0) as server:
        assert server.prefix == "/logs/a/"
    entries = parse_bundle((log.site / "tile/entries/000.p/2").read_bytes(), 2)
    assert {parse_statement(entry).issuer for entry in entries} == {OLD}
    assert log.verify(first)
    assert log.audit()


def test_a_move_that_is_cut_short_is_finished_by_the_next_command(log, monkeypatch):
    def full_disk(kind, path, perform):
        if (kind, path) == ("write", "log.json"):
            raise OSError("no space")
        return perform()

    with InDirectory(log, monkeypatch).intercepted(full_disk), pytest.raises(OSError, match="no"):
        capsulelog.rebuild(log.site, address=NEW)
    assert log.add(capsule()).details["permalink"].startswith(NEW)
    assert NEW in (log.site / "moved.html").read_text()


@pytest.mark.parametrize("address", ["", "s3://logs/a", "javascript:alert(1)", f'{NEW}"><b>'])
def test_what_is_not_an_address(log, address):
    with pytest.raises(CapsulelogError, match="the URL must look like"):
        capsulelog.rebuild(log.site, address=address)


def test_a_mirror_has_no_address(log, tmp_path):
    log.add(capsule())
    capsulelog.mirror(log.site, tmp_path / "mirror", log_key=log.vkey)
    [copy] = (tmp_path / "mirror").glob("*/log.json")
    with pytest.raises(CapsulelogError, match="is a mirror"):
        capsulelog.rebuild(copy.parent, address=NEW)


def test_the_workflow_gets_the_address_and_keeps_its_edits(tmp_path):
    (repository := tmp_path / "repository").mkdir()
    cli("init", repository / "site", "--url", OLD, "--github", repository, "--source", "pinned")
    workflow = repository / ".github/workflows/capsulelog-deploy.yml"
    workflow.write_text(edited := workflow.read_text() + "# An edit.\n")
    other = Log(tmp_path, site=repository / "other")
    cli("rebuild", other.site, "--address", NEW)
    assert workflow.read_text() == edited
    assert str(workflow) in cli("rebuild", repository / "site", "--address", NEW).stderr
    assert workflow.read_text() == edited.replace(OLD, NEW) != edited


def test_commands_follow_a_redirect_from_the_old_address(log, serve, tmp_path):
    log.add(one := capsule())
    new, old = serve(pages(log.site, "/new/")), serve(pages(tmp_path, "/old/"))

    class Redirect(PagesHandler):
        def do_GET(self):
            self._send(301, b"", Location=new.url + self.path.removeprefix("/old/"))

    old.RequestHandlerClass = Redirect
    assert capsulelog.verify(permalink(old.url, one["capsule_id"], log.vkey), log_key=log.vkey)
    assert capsulelog.mirror(old.url, tmp_path / "mirror", log_key=log.vkey)


def test_a_browser_is_forwarded_by_a_host_that_cannot_redirect(log, serve, page, tmp_path):
    log.add(one := capsule())
    new = serve(pages(log.site, "/new/place/"))
    capsulelog.rebuild(log.site, address=new.url)
    (left := tmp_path / "left").mkdir()
    for name in ("404.html", "index.html"):
        shutil.copy(log.site / "moved.html", left / name)
    old = serve(pages(left, "/old/"))
    link = permalink(old.url, one["capsule_id"], log.vkey)

    page.goto(link)
    assert verdict(page) == "verified"
    assert page.url == link.replace(old.url, new.url)
    for path, there in [("", ""), ("list/index.html#a", "list/index.html#a"), ("x/y", "")]:
        page.goto(old.url + path)
        page.wait_for_url(new.url + there)
    assert capsulelog.verify(link, log=new.url, log_key=log.vkey)
