import gzip
import json
import re

import httpx
import pytest
from markupsafe import escape

import capsulelog
from capsulelog.extras.server import server_for
from capsulelog.site.pages import Row, cells, escaped, table_rows
from capsuleverify.capsule.outline import outline_of
from capsuleverify.log.permalink import page_path
from capsuleverify.present.outcome import outcome_in
from support import snapshot
from support.logs import STRANGER, capsule, signed

SENT = {"type": "write_order", "effect_attestation": "runtime_claimed"}


def test_appends_leave_the_same_derived_files_as_a_rebuild(log, monkeypatch):
    monkeypatch.setattr("capsulelog.site.open_items.SPAN", 256)
    monkeypatch.setattr("capsuleverify.log.index.SHARD_LINES", 8)
    waiting = [capsule(verdict="deferred") for _ in range(3)]
    days = [capsule(timestamp=f"2026-{1 + n % 2:02}-{1 + n % 27:02}T00:00:00Z") for n in range(300)]
    log.add(waiting[0], *days[:100])
    log.add(capsule(parent=waiting[2], relation="supersedes"), allow_missing_parent=True)
    log.add(signed(waiting[0], STRANGER), *days[100:253])
    log.add(*waiting[1:], *days[253:])
    log.add(
        capsule(parent=waiting[0], relation="supersedes"),
        capsule(parent=days[0], relation="duplicates"),
    )

    summary = json.loads((log.site / "summary.json").read_text())
    assert (summary["open"], summary["totals"], len(summary["days"])) == (
        {"1": 1},
        {"recorded": 303, "open": 1},
        30,
    )
    assert log.audit().details["open_items"] == [
        {"capsule_id": waiting[1]["capsule_id"], "entry": 256}
    ]
    appended = snapshot(log.site)
    capsulelog.rebuild(log.site)
    assert snapshot(log.site) == appended


def test_one_append_touches_few_files_and_no_old_permalink(log):
    log.add(first := capsule(verdict="deferred"), *(capsule() for _ in range(510)))
    before = snapshot(log.site)
    log.add(capsule(parent=first, relation="supersedes"))
    written = [path for path, data in snapshot(log.site).items() if before.get(path) != data]
    assert len(written) <= 20
    assert not [path for path in written if path.startswith(("c/", "tile/")) and path in before]


@pytest.mark.parametrize(
    ("members", "group", "words"),
    [
        (
            {"effect": SENT | {"status": "confirmed"}, "response": 1},
            "confirmed",
            "confirmed result",
        ),
        ({"effect": SENT | {"status": "dispatched"}}, "unconfirmed", "not confirmed"),
        ({"effect": SENT | {"status": "done"}}, "unconfirmed", "not confirmed"),
        ({"effect": SENT | {"status": "failed"}}, "error", "failed"),
        ({"effect": SENT | {"status": "dispatched"}, "verdict": "errored"}, "error", "unknown"),
        ({"verdict": "blocked"}, "refused", "stopped"),
        (
            {"disposition": {"decision": "reject", "approver": "policy", "human_disposed": False}},
            "refused",
            "refused",
        ),
        ({}, "other", "no outside effect"),
    ],
)
def test_only_a_confirmed_effect_reads_as_done(members, group, words):
    outcome = outcome_in(outline_of(capsule(**members)))
    assert outcome.group == group
    assert words in outcome.phrase


def test_a_capsule_stays_text_on_its_page_with_or_without_a_theme(log, tmp_path):
    odd = capsule(operator="<x>&'\5\6\7", **{"<x>": ["\0\1\2\3\4"]})
    log.add(first := capsule(), odd, capsule(parent=first), capsule(verdict="blocked"))
    html = (log.site / page_path(odd["capsule_id"])).read_text()
    assert not re.search("<x|[\0-\7]", html)
    assert "acting for “&lt;x&gt;&amp;&#39;⟨U+0005⟩" in html

    plain = snapshot(log.site / "c")
    (theme := tmp_path / "theme").mkdir()
    (theme / "capsule.html").write_text('{% extends "default/capsule.html" %}')
    capsulelog.rebuild(log.site, theme=theme)
    assert snapshot(log.site / "c") == plain

    (theme / "capsule.html").write_text("{{ card.sections|definitions }}")
    capsulelog.rebuild(log.site, theme=theme)
    html = (log.site / page_path(odd["capsule_id"])).read_text()
    assert not re.search("<x|[\0-\7]", html)
    assert "<dt>Operator<dd>&lt;x&gt;&amp;&#39;⟨U+0005⟩" in html
    assert "<dt>&lt;x&gt;[0]<dd>⟨U+0000⟩" in html


def test_no_title_or_capsule_can_pass_for_a_gap_in_the_page(log, tmp_path):
    capsulelog.rebuild(log.site, title="\0id\0 {id} %s")
    log.add(kept := capsule(operator="\0id\0 {id} %s"), gone := capsule())
    capsulelog.withhold(log.site, gone["capsule_id"])
    for one in (kept, gone):
        assert (log.site / page_path(one["capsule_id"])).read_text().count(one["capsule_id"]) == 1

    plain = snapshot(log.site / "c")
    (theme := tmp_path / "theme").mkdir()
    (theme / "base.html").write_text('{% extends "default/base.html" %}')
    capsulelog.rebuild(log.site, theme=theme)
    assert snapshot(log.site / "c") == plain


def test_text_is_escaped_as_jinja_would():
    text = "".join(map(chr, range(256))) + "&amp;"
    assert escaped(text) == escape(text)


def test_the_cells_of_a_table_stay_text():
    assert cells([("<x>", "&"), ("a",)]) == "<tr><td>&lt;x&gt;<td>&amp;<tr><td>a"


def test_every_cell_of_a_listing_stays_text():
    markup = "\"'<x>&" * 20
    row = Row(7, markup, 0, *[markup] * 9)
    html = table_rows(iter([row]), markup, str)
    assert not re.search("<x|\"'|&(?!amp;|lt;|gt;|#3[49];)", html)
    assert html.count("…") == 4
    assert f'data-agent="{escape(markup)}" data-operator="{escape(markup)}"' in html


def test_serve_behaves_as_github_pages(log, serve):
    log.add(one := capsule())
    page = f"c/{one['capsule_id'][:2]}/{one['capsule_id']}"
    with httpx.Client(base_url=serve(server_for(log.site, 0)).url) as client:
        assert client.base_url.path == "/agents/"
        found = client.get(page)
        assert found.content == (log.site / f"{page}.html").read_bytes()
        assert found.headers["access-control-allow-origin"] == "*"
        assert client.get("list").headers["location"] == "/agents/list/"
        (log.site / "packed.bin").write_bytes(gzip.compress(bytes(1000), 0))
        assert found.headers["content-encoding"] == "gzip"
        assert "content-encoding" not in client.get("packed.bin").headers
        for path in ("missing", "%2e%2e/log.key", "..%2flog.key", ".gitattributes", "a%00"):
            lost = client.get(path)
            assert (lost.status_code, lost.content) == (404, (log.site / "404.html").read_bytes())
