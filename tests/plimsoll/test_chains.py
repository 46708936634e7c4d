import pytest

from plimsoll.builder import OTHER, SESSION, Bundle, refusal, run_import

ZEROS = "0" * 64


def begun():
    return Bundle().call(session=SESSION)


def closed():
    return begun().close()


def rearranged(*order):
    bundle = begun().call(session=SESSION).close().checkpoint()
    bundle.lines = [bundle.lines[number - 1] for number in order]
    return bundle


def spliced():
    bundle = Bundle().call().call().checkpoint()
    bundle.lines[0] = Bundle().call(policy="another").lines[0]
    return bundle


def edited():
    bundle = Bundle().call().checkpoint()
    bundle.lines[0] = bundle.lines[0].replace(b'"request":"', b'"request":"AAAA')
    return bundle


def with_an_entry_digest():
    subject = [{"name": "bundle-line", "digest": {"sha256": ZEROS}}]
    return closed().checkpoint(claims={"entry_sha256": ZEROS}, statement={"subject": subject})


BROKEN = {
    "first line deleted": (rearranged(2, 3, 4), 1, "its index is 2"),
    "line deleted": (rearranged(1, 3, 4), 2, "its index is 3"),
    "line repeated": (rearranged(1, 1, 2, 3, 4), 2, "its index is 1"),
    "lines swapped": (rearranged(1, 3, 2, 4), 2, "its index is 3"),
    "tail cut": (rearranged(1, 2, 3), 3, "no checkpoint"),
    "line of another bundle": (spliced(), 2, "follows another line"),
    "line edited": (edited(), 1, "signs other content"),
    "first has a parent": (
        Bundle().call(link={"claims": {"previous_sha256": ZEROS}}),
        1,
        "follows",
    ),
    "call counts lines": (Bundle().call(link={"claims": {"lines": 1}}), 1, "counts lines"),
    "checkpoint miscounts": (closed().checkpoint(claims={"lines": 1}), 3, "counts 1 line"),
    "checkpoint with content": (closed().checkpoint({"request": "AA=="}), 3, "a link alone"),
    "checkpoint with a digest": (with_an_entry_digest(), 3, "a link alone"),
    "call after the checkpoint": (closed().checkpoint().call(), 4, "no checkpoint"),
    "no envelope": (Bundle().entry({"request": "AA=="}), 1, "no envelope"),
    "single run numbered": (Bundle().call(sequence=1), 1, "a single run has"),
    "single run chained": (Bundle().call(previous_sha256=ZEROS), 1, "a single run has"),
    "starts at 0": (Bundle().call(session=SESSION, sequence=0), 1, "where call 1 should"),
    "starts chained": (Bundle().call(session=SESSION, previous_sha256=ZEROS), 1, "not follow"),
    "gap": (begun().call(session=SESSION, sequence=3), 2, "where call 2 should"),
    "other parent": (begun().call(session=SESSION, previous_sha256=ZEROS), 2, "not follow"),
    "never closed": (closed().call(session=OTHER).checkpoint(), 3, "never closed"),
    "closed twice": (closed().close(), 3, "closed twice"),
    "call after the close": (closed().call(session=SESSION), 3, "after its session's close"),
    "close miscounts": (begun().close(claims={"calls": 2}), 2, "2 calls, but the bundle has 1"),
    "close of lost calls": (Bundle().close(claims={"calls": 1}), 1, "the bundle has 0"),
    "close misnames": (begun().close(claims={"last_record_sha256": ZEROS}), 2, "another last"),
    "close with a request": (begun().close(stored={"request": "AA=="}), 2, "a close stores"),
    "close with a response": (begun().close(stored={"response": "AA=="}), 2, "a close stores"),
    "not collected": (begun().close(kind="session-close-not-collected"), 2, "not proven complete"),
}


@pytest.mark.parametrize(("bundle", "line", "cause"), BROKEN.values(), ids=BROKEN)
def test_a_broken_chain_is_refused(tmp_path, bundle, line, cause):
    message = refusal(tmp_path, bundle)
    assert message.startswith(f"line {line} of the bundle: ")
    assert cause in message


def test_each_session_becomes_its_own_chain(tmp_path):
    bundle = begun().call(session=OTHER).call(policy="one").checkpoint().call(policy="two")
    bundle.call(session=OTHER, unanswered="canceled").call(session=SESSION).call(session=OTHER)
    capsules = run_import(tmp_path, bundle.close(OTHER).close("c" * 64).close().checkpoint())
    ids = [capsule["capsule_id"] for capsule in capsules]
    parents = [capsule.get("chain", {}).get("parent_capsule_id") for capsule in capsules]
    assert parents == [None, None, None, None, ids[1], ids[0], ids[4]]
    modes = [capsule["assurance"]["ledger_mode"] for capsule in capsules]
    assert modes == ["standalone"] * 4 + ["chained"] * 3


def test_a_bundle_cut_back_to_an_earlier_checkpoint_verifies(tmp_path):
    bundle = closed().checkpoint().call().checkpoint()
    assert len(run_import(tmp_path, bundle)) == 2
    del bundle.lines[3:]
    assert len(run_import(tmp_path, bundle)) == 1
