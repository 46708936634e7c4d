import json
from functools import reduce
from itertools import pairwise
from operator import or_

import pytest
import rfc8785
from hypothesis import example, given
from hypothesis import strategies as st

from capsuleverify import strictjson
from capsuleverify.capsule.canonical import MAX_SAFE_INTEGER, capsule_id, id_from, jcs, logged_text
from capsuleverify.capsule.class1 import check_capsule
from capsuleverify.problems import Malformed
from support.logs import bare, capsule, resealed


def values(names):
    scalars = (
        st.none() | st.booleans() | st.integers(-MAX_SAFE_INTEGER, MAX_SAFE_INTEGER) | st.text()
    )
    return st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(names, inner))


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


@given(values(st.text(st.characters(max_codepoint=127))) | values(st.text()))
@example({"\ufffd": 1, "\U0001f600": 2})
@example({"a": "".join(map(chr, range(160))) + "\u2028\ufeff"})
def test_the_quick_route_to_jcs_equals_rfc8785(value):
    assert jcs(value) == rfc8785.dumps(value)


@pytest.mark.parametrize(
    "value", [1.0, [2**60], {"a": "\ud800"}, {"\ud800": 1}, nested(129), {1: 2}]
)
def test_what_cannot_be_digested_is_refused(value):
    with pytest.raises(Malformed):
        jcs(value)


@pytest.mark.parametrize(
    ("data", "code"),
    [
        (b'{"operator": "a", "operator": "b"}', "duplicate_member"),
        (b'[{"a": {"b": 1, "\\u0062": 1}}]', "duplicate_member"),
        (b"[NaN]", "not_json"),
        (b"[1] x", "not_json"),
        (b'"\xff"', "not_json"),
        (b"9" * 5000, "not_json"),
        (b"[" * 129 + b"]" * 129, "nesting_too_deep"),
        (b'["\\\\",' + b"[" * 100_000, "nesting_too_deep"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_ambiguous_or_broken_json_is_refused(data, code):
    with pytest.raises(strictjson.JsonError) as caught:
        strictjson.loads(data)
    assert caught.value.code == code


def test_brackets_in_strings_are_not_nesting():
    value = ['\\"' + "[" * 200, nested(127)]
    assert strictjson.loads(json.dumps(value).encode()) == value


def test_a_capsule_may_nest_to_exactly_128():
    assert check_capsule(resealed(capsule() | {"extra": nested(127)})).ok
    too_deep = check_capsule(bare(capsule()) | {"extra": nested(128)})
    assert [finding.code for finding in too_deep.findings] == ["nesting_too_deep"]


@given(st.dictionaries(st.text(), values(st.text()), max_size=4), st.sampled_from([0, 1, 2]))
@example({}, 0)
@example({"a": {"b": 1}}, 1)
def test_the_id_cut_from_the_logged_text_is_the_id(members, decoys):
    """Even when other members are spelt just like `capsule_id`, before it or after."""
    carried = {"capsule_id": "ab" * 32}
    alike = [{"a": {"a": 1, **carried}}, {'z"capsule_id': carried["capsule_id"]}][:decoys]
    for changed in (reduce(or_, [members, *alike, carried]), bare(capsule()) | members | carried):
        assert id_from(logged_text(changed), changed) == capsule_id(changed)


@given(st.lists(st.integers(0, 2 * strictjson.HANDFUL_BYTES) | st.integers(0, 50_000)))
def test_a_handful_is_as_many_as_fit_or_one_alone(sizes):
    runs = list(strictjson.handfuls(sizes, int))
    assert [size for run in runs for size in run] == sizes
    assert all(run and (len(run) == 1 or sum(run) <= strictjson.HANDFUL_BYTES) for run in runs)
    assert all(sum(run) + later[0] > strictjson.HANDFUL_BYTES for run, later in pairwise(runs))
