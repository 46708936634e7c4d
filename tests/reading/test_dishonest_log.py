"""A log whose operator has the key, but not our publisher's scruples."""

import pytest

import capsulelog
from capsulelog.keys import NoteKey
from capsuleverify.capsule.canonical import jcs
from capsuleverify.capsule.links import links_of
from capsuleverify.log.entry import Author, make_statement
from capsuleverify.log.index import lines_of
from capsuleverify.log.records import record_line, serialize_records
from capsuleverify.scitt.receipt import Inclusion, make_receipt
from capsuleverify.tlog import tiles
from capsuleverify.tlog.checkpoint import make_checkpoint
from capsuleverify.tlog.merkle import Frontier, leaf_hash
from support import statuses
from support.logs import STRANGER, bare, capsule, envelope, resealed

URL, KEY = "https://log.example/", NoteKey("log.example")
ONE = bare(capsule())


def statement(one, envelopes=(), url=URL, key=KEY, sign=None):
    """As in format 2."""
    author = Author(url, 1, {}, key.public, sign or key.sign)
    return make_statement(one["capsule_id"], envelopes, None, author)


def write_log(site, rows, receipt=None):
    """`rows` are (entry, capsule, envelopes). `receipt` may change what each receipt says."""
    frontier, lines, files = Frontier(0, []), [], {}
    leaves = [leaf_hash(entry) for entry, _, _ in rows]
    for position, (_, one, envelopes) in enumerate(rows):
        path = frontier.append(leaves[position])
        if one is None:
            lines.append(b"null")
            continue
        terms = {
            "capsule_id": one["capsule_id"],
            "inclusion": Inclusion(position + 1, position, path),
            "root": frontier.root(),
            "key": KEY.public,
            "sign": KEY.sign,
        }
        terms |= receipt(position, leaves) if receipt else {}
        lines.append(record_line(jcs(one), envelopes, make_receipt(issuer=URL, time=1, **terms)))
        for line in lines_of(position, one["capsule_id"], links_of(one)):
            name = f"index/{line[0]}.txt"
            files[name] = files.get(name, b"") + line.encode()
    files |= {
        "checkpoint": str(make_checkpoint(len(rows), frontier.root(), KEY.vkey, KEY.sign)).encode(),
        tiles.tile_path(0, 0, len(rows)): b"".join(leaves),
        tiles.tile_path("entries", 0, len(rows)): tiles.serialize_bundle([row[0] for row in rows]),
        "records/000.json": serialize_records(lines),
    }
    for name, data in files.items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_bytes(data)


def both(site, target=0):
    vkey = str(KEY.vkey)
    return capsulelog.verify(target, log=site, log_key=vkey), capsulelog.audit(site, log_key=vkey)


def failed(result):
    return [name for name, status in statuses(result).items() if status == "failed"]


def row(one, *envelopes, **how):
    return statement(one, envelopes, **how), one, list(envelopes)


def in_tree(size, other=None):
    """A receipt for the first two leaves' tree, or for one with another second leaf."""

    def terms(position, leaves):
        pair = [leaves[0], other or leaves[1]]
        root = tiles.layers(pair)[1][0]
        return {"inclusion": Inclusion(size, 0, pair[1:]), "root": root} if position == 0 else {}

    return terms


@pytest.mark.parametrize(
    ("first", "receipt", "check"),
    [
        (row(ONE, sign=STRANGER.sign), None, "statement"),
        (row(ONE, key=STRANGER), None, "statement"),
        (row(ONE, url="https://other.example/"), None, "statement"),
        (row(resealed(ONE | {"action_type": "other"})), None, "class1"),
        (row(ONE, envelope(ONE)[:-1] + b"\x01"), None, "envelopes"),
        (row(ONE, envelope(capsule())), None, "envelopes"),
        (row(ONE), lambda *_: {"sign": STRANGER.sign}, "receipt"),
        (row(ONE), lambda *_: {"sign": STRANGER.sign, "key": STRANGER.public}, "receipt"),
        (row(ONE), lambda *_: {"capsule_id": "00" * 32}, "receipt"),
        (row(ONE), in_tree(2, other=b"x" * 32), "receipt"),
    ],
)
def test_each_check_can_fail_alone(tmp_path, first, receipt, check):
    write_log(tmp_path, [first, row(bare(capsule()))], receipt)
    assert [failed(result) for result in both(tmp_path)] == [[check], [check]]


def test_a_receipt_may_be_for_any_tree_in_the_history(tmp_path):
    write_log(tmp_path, [row(ONE), row(bare(capsule())), row(bare(capsule()))], in_tree(2))
    assert all(both(tmp_path))


def test_a_receipt_newer_than_the_checkpoint_is_unproven(tmp_path):
    write_log(tmp_path, [row(ONE)], in_tree(2, other=b"x" * 32))
    assert [result.verdict for result in both(tmp_path)] == ["incomplete"] * 2


def test_a_parent_logged_after_its_child_is_unproven(tmp_path):
    write_log(tmp_path, [row(bare(capsule(parent=ONE))), row(ONE)])
    assert [statuses(result)["chain"] for result in both(tmp_path)] == ["not_checked"] * 2


def test_such_a_child_is_not_shown_as_verified_under_its_parent(tmp_path):
    write_log(tmp_path, [row(bare(capsule(parent=ONE, relation="supersedes"))), row(ONE)])
    parent = both(tmp_path, 1)[0]
    [child] = parent.details["children"]
    assert (parent.verdict, child["verdict"]) == ("verified", "incomplete")
    assert parent.details["superseded_by"] is None


def test_an_entry_of_another_kind_is_counted_as_not_understood(tmp_path):
    write_log(tmp_path, [(b"something else", None, []), row(ONE)])
    entry, audit = both(tmp_path)
    assert (entry.verdict, audit.verdict) == ("incomplete", "incomplete")
    assert "not understood" in entry.reason
    assert audit.details["counts"]["not_understood"] == 1
    assert "entry 0: it is in the tree, but is not understood" in audit.reason


def test_a_parent_that_is_no_id_is_not_followed(tmp_path):
    write_log(
        tmp_path, [row(resealed(ONE | {"chain": {"parent_capsule_id": "1", "relation": "x"}}))]
    )
    assert all("class1" in failed(result) for result in both(tmp_path))


def test_a_malformed_statement_fails(tmp_path):
    broken = statement(ONE).replace(ONE["capsule_id"].encode(), b"0" * 64)
    write_log(tmp_path, [(broken, ONE, [])])
    assert [result.verdict for result in both(tmp_path)] == ["failed"] * 2


def test_a_checkpoint_that_claims_a_vast_log_ends_quickly(tmp_path):
    vast = make_checkpoint(2**64 - 1, bytes(32), KEY.vkey, KEY.sign)
    (tmp_path / "checkpoint").write_text(str(vast))
    assert [result.verdict for result in both(tmp_path)] == ["incomplete"] * 2


def test_a_logged_capsule_of_a_later_format_is_unproven(tmp_path):
    write_log(tmp_path, [row(ONE | {"format_version": "5", "operator": {"id": 1}})])
    for result in both(tmp_path):
        assert (result.verdict, "newer capsulelog" in result.reason) == ("incomplete", True)


def test_a_logged_capsule_is_held_to_the_size_limit(tmp_path):
    write_log(tmp_path, [row(resealed(ONE | {"note": "x" * 256 * 1024}))])
    assert [failed(result) for result in both(tmp_path)] == [["class1"]] * 2


def test_large_records_are_read_alone_and_in_order(log, monkeypatch):
    log.add(*(capsule(note="x" * 20_000 * (n == 300), by=None) for n in range(520)))
    usual = (log.site / "records/000.json").stat().st_size + 10_000
    assert (log.site / "records/001.json").stat().st_size > usual
    monkeypatch.setattr("capsuleverify.scan.scanner.USUAL_RECORDS_BYTES", usual)
    result = log.audit()
    assert (result.verdict, result.details["counts"]["capsules"]) == ("verified", 520)
