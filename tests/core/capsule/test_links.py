"""Logs keep a capsule's links for good, so these answers must never change."""

import pytest

from capsuleverify.capsule.links import KINDS, answers, links_of, to_parent

A, B, C, ZEROS = (digit * 64 for digit in "abc0")


def chained(parent, relation):
    return {"chain": {"parent_capsule_id": parent, "relation": relation}}


def citation(digest, purpose=None, **changed):
    typed = {"type": "agent-action-capsule", "digest_alg": "SHA-256", "digest": digest}
    return typed | {"citation_purpose": purpose} | changed


@pytest.mark.parametrize(
    ("kind", "relations"),
    [
        ("confirms", ["confirms", "adjudicates", "assesses"]),
        ("supersedes", ["supersedes", "resolves", "escalates"]),
        ("child", ["follows", "sequence", "duplicates", "epoch_opens", "responds_to", None, []]),
    ],
)
def test_every_relation_has_one_kind(kind, relations):
    assert {links_of(chained(A, relation)) for relation in relations} == {((A, kind),)}


def test_the_parent_comes_first_and_each_target_once():
    cited = [citation(B), citation(C, "responds_to"), citation(A, "responds_to"), citation(A)]
    for references in (cited, cited[::-1]):
        capsule = chained(C, "follows") | {"references": references}
        assert links_of(capsule) == ((C, "child"), (A, "responds_to"), (B, "cites"))


@pytest.mark.parametrize(
    "value",
    [
        None,
        chained(ZEROS, "epoch_opens"),
        chained(A.upper(), "confirms"),
        {"references": citation(A)},
        {"references": [7, citation([]), citation(A, type="pdf"), citation(A, digest_alg="MD5")]},
    ],
)
def test_what_names_no_capsule_is_no_link(value):
    assert links_of(value) == ()


def test_zeros_start_a_chain_only_when_an_epoch_opens():
    assert links_of(chained(ZEROS, "confirms")) == ((ZEROS, "confirms"),)


def test_what_each_kind_says():
    assert [*filter(answers, KINDS)] == ["confirms", "supersedes", "responds_to"]
    assert [*filter(to_parent, KINDS)] == ["confirms", "supersedes", "child"]
