"""`--full-chain` scans a long chain, and says just what a walk of it says."""

import pytest

from capsuleverify.kernel.capsule import NEAREST
from capsuleverify.scan import chain as long_chain
from capsuleverify.scan.scanner import Scanner
from support.logs import STRANGER, Log, capsule, chain, signed

UNRELATED, LAST = 300, 600


@pytest.fixture(scope="module")
def chained(tmp_path_factory):
    """A chain with a stranger in its midst, and an ancestor that has a later entry too."""
    log, capsules = Log(tmp_path_factory.mktemp("chained"), pages=False), chain(LAST)
    log.add(*capsules[:UNRELATED], capsule(), *capsules[UNRELATED:])
    log.add(signed(capsules[100], STRANGER))
    return log


@pytest.fixture
def log(chained, tmp_path):
    return chained.copy(tmp_path / "site")


def verified(log, monkeypatch, run, target=LAST):
    """The result, and how many entries past the nearest were checked one by one."""
    alone, examine = [], Scanner.entry
    with monkeypatch.context() as patch:
        patch.setattr(long_chain, "_RUN", run)
        patch.setattr(Scanner, "entry", lambda *given: alone.append(1) or examine(*given))
        return log.verify(target, full_chain=True), len(alone)


def change(position, **members):
    def damage(log):
        with log.records(f"records/00{position // 256}.json") as records:
            records[position % 256] |= members

    return damage


def hide_from_index(log):
    for shard in (log.site / "index").glob("*.txt"):
        lines = shard.read_text().splitlines(keepends=True)
        shard.write_text("".join(line for line in lines if not line.endswith(" 200\n")))


def spoil_tile(log):
    path = log.site / "tile/0/000"
    path.write_bytes(path.read_bytes()[::-1])


@pytest.mark.parametrize(
    ("damage", "verdict"),
    [
        (lambda log: None, "verified"),
        (change(UNRELATED, receipt=""), "verified"),
        (change(0, receipt=""), "failed"),
        (change(256, envelopes=[]), "failed"),
        (change(LAST + 1, envelopes=[]), "failed"),
        (change(255, capsule=None), "incomplete"),
        (lambda log: (log.site / "records/000.json").unlink(), "incomplete"),
        (hide_from_index, "incomplete"),
        (spoil_tile, "failed"),
    ],
)
def test_the_scan_and_the_walk_agree(log, monkeypatch, damage, verdict):
    damage(log)
    walked, all_of_them = verified(log, monkeypatch, run=LAST)
    scanned, few = verified(log, monkeypatch, run=16)
    assert few < 64 < all_of_them
    assert (walked.verdict, walked.reason) == (verdict, scanned.reason)
    assert (walked.details, walked.warnings) == (scanned.details, scanned.warnings)


def test_large_records_are_left_to_the_walk(log, monkeypatch):
    monkeypatch.setattr(long_chain, "USUAL_RECORDS_BYTES", 1000)
    result, alone = verified(log, monkeypatch, run=16)
    assert (result.verdict, alone) == ("verified", LAST - NEAREST)


def test_a_sparse_chain_is_not_scanned(tmp_path, monkeypatch):
    log = Log(tmp_path / "sparse", pages=False)
    log.add(*(one for link in chain(60) for one in (link, *chain(3))))
    result, alone = verified(log, monkeypatch, run=16, target=59 * 4)
    assert (result.verdict, alone) == ("verified", 59 - NEAREST)
