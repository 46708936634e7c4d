"""We overwrite and delete only what we wrote."""

import pytest

import capsulelog
from capsulelog import CapsulelogError
from capsulelog.site.layout import is_ours
from capsuleverify.tlog.checkpoint import origin_hash
from log import stores
from log.repositories import commit_all, git
from support import cli, snapshot
from support.logs import Log, capsule

THEIRS = {
    path: f"my {path}".encode()
    for path in (
        "CNAME", "moved.html", "ahead/plan.json", "c/main.c", "explore/map.html", "index/a.md",
        "index/cards/1.txt", "journal/stage-fright.md", "keys/public.asc", "list/shopping.html",
        "open/hours.html", "theme/logo.png", "theme/print.css", "verify/runtime/notes.bin",
    )
}  # fmt: skip


def theme_of(folder, **files):
    folder.mkdir()
    for name, text in files.items():
        (folder / name.replace("_", ".")).write_text(text)
    return folder


@pytest.fixture(params=["directory", "bucket"])
def folder(request, tmp_path):
    """Lays files out where there is no log yet. Returns that SITE, and a function that reads it."""

    def holding(files):
        if request.param == "directory":
            site = stores.lay_out(files, tmp_path / "site")
            return site, lambda: snapshot(site)
        store = request.getfixturevalue("memory")
        store.files = dict(files)
        return "s3://logs/site", lambda: dict(store.files)

    return holding


def use_every_command(log, **push):
    log.add(one := capsule(), capsule(verdict="deferred"), **push)
    capsulelog.rebuild(log.site, theme=theme_of(log.home / "a", custom_css="a {}"), **push)
    capsulelog.withhold(log.site, one["capsule_id"], reason="Asked", key=log.key, **push)
    capsulelog.rebuild(log.site, theme=theme_of(log.home / "b"), pages=False, **push)


def assert_only_ours_were_removed(files):
    assert {path: files.get(path) for path in THEIRS} == THEIRS
    left = {path for path in files if path.startswith(("c/", "ahead/", "theme/"))}
    assert left - THEIRS.keys() == {"ahead/head.json"}


def test_the_operators_files_outlast_every_command(folder, tmp_path):
    site, files = folder(THEIRS)
    use_every_command(Log(tmp_path, site=site))
    assert_only_ours_were_removed(files())


def test_the_operators_files_outlast_every_push(remote):
    checkout = remote.clone("first")
    stores.lay_out(THEIRS, checkout / "site")
    commit_all(checkout)
    use_every_command(Log(remote.home, site=checkout / "site"), push=True)
    assert_only_ours_were_removed(snapshot(checkout / "site"))
    assert_only_ours_were_removed(snapshot(remote.clone("second") / "site"))
    assert not git(checkout, "status", "--porcelain")


@pytest.mark.parametrize(
    "path",
    [
        "index.html", "404.html", "site.css", "feed.xml", "summary.json", "log.json", "open",
        "open/index.html", "list/001.html", "index/a.txt", "verify/app.js", "explore/index.html",
        "journal/head.json", ".draft",
    ],
)  # fmt: skip
def test_init_refuses_to_take_a_name_that_is_in_use(folder, tmp_path, path):
    site, files = folder({path: b"Mine"})
    with pytest.raises(CapsulelogError, match=rf"would be lost \({path}\)"):
        Log(tmp_path, site=site)
    assert files() == {path: b"Mine"}
    assert not (tmp_path / "log.key").exists()


def test_init_does_not_empty_a_file_named_as_its_lock(tmp_path):
    site = stores.lay_out({".lock": b"Mine"}, tmp_path / "site")
    with pytest.raises(CapsulelogError, match=r"\.lock"):
        Log(tmp_path)
    assert (site / ".lock").read_text() == "Mine"


def test_init_goes_on_after_a_crash_in_its_first_write(tmp_path):
    stores.lay_out({".lock": b"", ".draft": b'{\n  "format": 1,\n  "u'}, tmp_path / "site")
    assert Log(tmp_path).add(capsule())


def test_every_file_that_we_write_has_a_name_that_init_claims(log):
    """A new kind of file has to be added to the layout."""
    log.add(one := capsule(verdict="deferred"), *(capsule() for _ in range(256)))
    log.rotate("next.key")
    capsulelog.withhold(log.site, one["capsule_id"], reason="Asked", key=log.key)
    shared = {".gitattributes", ".gitignore", ".nojekyll"}  # We only add lines to these.
    assert {path for path in snapshot(log.site) if not is_ours(path)} == shared


def test_a_full_tile_replaces_only_our_partial_ones(log):
    log.add(capsule())
    (log.site / "tile/0/000.p/why.txt").write_text("Mine")
    log.add(*(capsule() for _ in range(255)))
    assert snapshot(log.site / "tile/0/000.p") == {"why.txt": b"Mine"}


def test_new_settings_overwrite_nothing_of_the_operators(folder, tmp_path):
    site, files = folder({"moved.html": b"Mine", "theme/custom.css": b"mine {}"})
    Log(tmp_path, site=site)
    before = files()
    with pytest.raises(CapsulelogError, match=r"lost \(moved.html\)"):
        capsulelog.rebuild(site, address="https://new.example/")
    with pytest.raises(CapsulelogError, match=r"lost \(theme/custom.css\)"):
        capsulelog.rebuild(site, theme=theme_of(tmp_path / "a", custom_css="a {}"))
    assert files() == before


@pytest.mark.parametrize("css", [b"mine {}\n", b"\xef\xbb\xbfmine {}\r\n"])
def test_a_theme_can_be_kept_in_the_site_itself(log, css):
    theme = stores.lay_out({"custom.css": css, "logo.png": b"PNG"}, log.site / "theme")
    capsulelog.rebuild(log.site, theme=theme)
    assert (log.site / "site.css").read_text().endswith("mine {}\n")
    assert (theme / "logo.png").read_bytes() == b"PNG"


def test_the_verifier_replaces_only_a_verifier(tmp_path):
    output = tmp_path / "index.html"
    output.write_text("Mine")
    assert "is not a verifier" in cli("verifier", "-o", output, status=2).stderr
    assert output.read_text() == "Mine"

    output.write_text("")  # As `mktemp` leaves it.
    capsulelog.verifier(output)
    written = output.read_bytes()
    output.write_bytes(written + b"of another release")
    capsulelog.verifier(output)
    assert output.read_bytes() == written


def test_the_demo_takes_only_an_empty_folder(tmp_path):
    stores.lay_out({"policy": b"Mine"}, tmp_path)
    for place, fault in ((tmp_path, "is not empty"), (tmp_path / "policy", "Not a directory")):
        assert fault in cli("demo", "--dir", place, "--no-open", status=2).stderr
    assert snapshot(tmp_path) == {"policy": b"Mine"}


def test_a_mirror_keeps_its_hosts_own_404_page_and_renews_ours(log, tmp_path, monkeypatch):
    top = tmp_path / "mirror"

    def mirror(release):
        monkeypatch.setattr("capsulelog.site.assets._built", lambda _: release)
        log.add(capsule())
        assert capsulelog.mirror(log.site, top, log_key=log.vkey)
        return (top / "404.html").read_text()

    assert "one release" in mirror("one release")
    assert "the next" in mirror("the next")
    (top / "404.html").write_text("Mine")
    assert mirror("a third") == "Mine"
    assert "a third" in (top / origin_hash("log.example/agents") / "404.html").read_text()
