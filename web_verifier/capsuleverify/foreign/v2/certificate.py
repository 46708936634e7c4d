"""The completeness certificate: each record's place in the log, and what lies between them.

A range certificate accounts for every entry from `first_seq` to the end of the log. A
producer-selected one proves only the records that it carries.
"""

from collections.abc import Collection, Mapping

from ...capsule.canonical import json_digest
from ...problems import Contradiction, Unproven
from ...text import quoted
from .. import mmr
from ..checkpoint import Tree, check_included
from ..members import Members

Stretch = Mapping[int, str]
"""The id of each entry in a range, by its seq, which counts from 1."""


def check_range(certificate: Members, tree: Tree) -> Stretch:
    """Interval coverage: these are the last entries of the log, with none left out."""
    first, entries = certificate.number("first_seq"), certificate.hashes("body_digests")
    certificate.agree("the checkpoint", last_seq=tree.leaves)
    if not entries or first + len(entries) != tree.leaves + 1:
        raise Contradiction("the certificate does not have one digest for each entry of its range")
    proof = certificate.object("range_proof")
    proof.agree("the checkpoint", size=tree.size, to_seq=tree.leaves, to_index=tree.leaves - 1)
    proof.agree("the certificate", from_seq=first, from_index=first - 1)
    mmr.check_tail(entries, proof.hashes("witness"), *tree)
    return {seq: entry.hex() for seq, entry in enumerate(entries, first)}


def check_membership(membership: Members, capsule_id: str, log_id: str, tree: Tree) -> int:
    """Returns the seq at which the capsule is proved to be."""
    place = membership.object("log_coordinates")
    seq = place.number("seq")
    place.agree("the checkpoint", log_id=log_id)
    place.agree("its seq", leaf_index=seq - 1)
    check_included(capsule_id, seq, membership.object("inclusion_proof"), tree)
    return seq


def check_accounted(certificate: Members, stretch: Stretch, seqs: Collection[int]) -> None:
    """Each entry of the range is one of the records at `seqs`, or is shown to be no record."""
    if outside := [seq for seq in seqs if seq not in stretch]:
        raise Contradiction(f"the record at seq {outside[0]:,} is outside the certified range")
    open_seqs, unknown = stretch.keys() - seqs, []
    stated = "non_record_leaves" in certificate
    for leaf in certificate.objects("non_record_leaves") if stated else ():
        seq, content = leaf.number("seq"), leaf.object("content")
        if seq not in open_seqs:
            raise Contradiction(f"{leaf.path('seq')} is outside the range, or is accounted for")
        open_seqs.remove(seq)
        if (kind := content.text("record_type")) == "padding":
            _check_padding(content, stretch[seq])
        else:
            unknown.append(f"the entry at seq {seq:,} is of a kind unknown to us, {quoted(kind)}")
    if open_seqs:
        raise Contradiction(
            f"the bundle leaves out the entry at seq {min(open_seqs):,} of its range"
        )
    if unknown:
        raise Unproven(unknown[0])


def _check_padding(content: Members, entry: str) -> None:
    """Padding comes in full, because a bare hash could be the id of a hidden capsule."""
    fixed = {"record_type": "padding", "epistemic_type": "producer_claim"}
    content.agree("the form of padding", **fixed)
    content.agree("the log's entry", capsule_id=entry)
    if json_digest(fixed | {"store_nonce": content.hash("store_nonce").hex()}) != entry:
        raise Contradiction("what is given as padding does not hash to the log's entry")
