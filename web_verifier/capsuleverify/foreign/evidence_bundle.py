"""The Evidence Bundle, `evidence-bundle/v2` (draft-mih-zhang-agent-disclosure-bundle-04).

    {"bundle_kind", "bundle_version", "root", "records": [capsule, ...],
     "completeness": {"closure_depth", "records_mode", "missing", "selection", ...},
     "checkpoint": {"cose", copies of what it signs, "witnesses"},
     "completeness_certificate": {"memberships", "range_proof", ...}, "disclosures"}

A link may carry that JSON after its `#`, in unpadded base64url. Nothing is fetched from the link.
The draft tells a verifier to pass over what it does not know. We name it instead.
"""

import base64
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress

from .. import strictjson
from ..capsule.canonical import json_digest, without
from ..capsule.chain import link_of
from ..problems import Contradiction, Malformed, Unproven
from ..strictjson import JsonObject
from ..text import counted, quoted
from . import mmr
from .checker import BundleChecker
from .checkpoint import MountainRange, check_included, open_cose
from .members import Members

KIND = "evidence-bundle/v2"
CLAIMS = ("records", "signatures", "closure", "bundle_checkpoint", "membership", "interval")
MAX_LINK_BYTES = 2 * 1024 * 1024
DEFAULT_DEPTH = 2

_UNSIGNED = "the proofs hold only against a checkpoint that nobody is shown to have signed"


def carried_by(link: bytes) -> JsonObject:
    """The bundle in a link. A link that was damaged on its way accuses nobody."""
    if len(link) > MAX_LINK_BYTES:
        raise Unproven(
            "the link is over the limit of 2 MiB; verify the bundle's file instead", "too_large"
        )
    try:
        data = unb64url(link.partition(b"#")[2].strip().decode(errors="replace"), "it")
        value = strictjson.loads(data, strictjson.WRAPPED_DEPTH)
    except Malformed as error:
        raise Unproven(
            f"the link cannot be read after its #; was it cut short? ({error})", "unreadable"
        ) from None
    match value:
        case {"bundle_kind": _}:
            return dict(value)
        case {"bundle_ref": {"digest": digest, "locations": [place, *_]}}:
            raise Unproven(
                "the link only points to a bundle, and we fetch nothing. Get it from "
                f"{quoted(place, 300)}, verify that file, and see that its digest is "
                f"{quoted(digest)}",
                "unsupported",
            )
    raise Unproven("the link carries something other than an Evidence Bundle", "unsupported")


def unb64url(text: str, what: str) -> bytes:
    """Decode unpadded base64url. Each value has one spelling, so stray bits are refused too."""
    if re.fullmatch("[A-Za-z0-9_-]*", text) and len(text) % 4 != 1:
        data = base64.urlsafe_b64decode(text + "==")
        if base64.urlsafe_b64encode(data).decode().rstrip("=") == text:
            return data
    raise Malformed(f"{what} is not unpadded base64url")


async def check_bundle(bundle: Members, checker: BundleChecker) -> None:
    """Run every check that the bundle's members allow."""
    checks = checker.checks
    if "bundle_version" not in bundle:
        raise Unproven(
            "the bundle does not say its version, so only its capsules can be read", "unsupported"
        )
    bundle.supported(bundle_kind=KIND, bundle_version="2")
    checker.begin(KIND, *CLAIMS, *["disclosures"] * ("disclosures" in bundle))
    with suppress(Malformed):
        checker.contents.digest = json_digest(without(bundle.raw, "countersignatures"))
    if not await checker.check_records(bundle.items("records")):
        return  # Every other claim is about the records, and would only repeat this.
    completeness, signed = bundle.object("completeness"), None

    with checks.checking("closure"):
        _closure(bundle, completeness, checker)
    with checks.checking("bundle_checkpoint"):
        signed = await _checkpoint(bundle, checker)
    with checks.checking("membership"):
        _certificate(bundle, completeness, checker)
    if "disclosures" in bundle:
        with checks.checking("disclosures"):
            overlay = bundle.object("disclosures")
            checks.ran("disclosures", "none")
            for capsule_id in overlay:
                checker.disclose(capsule_id, overlay.object(capsule_id))
    _declarations(bundle, completeness, checker)
    checker.report_unread(bundle, *filter(None, [signed]))


def _closure(bundle: Members, completeness: Members, checker: BundleChecker) -> None:
    """Whatever the root cites, to the declared depth, is carried or is declared missing."""
    if not checker.records and "root" not in bundle:
        raise Unproven(
            "the bundle says that its log has no history, which nothing can prove", "no_proof"
        )
    root = bundle.hash("root").hex()
    if root not in checker.records:
        raise Contradiction(f"the bundle does not carry its own root, {root[:12]}", "left_out")
    checker.contents.root = root
    capsules = {name: record.capsule for name, record in checker.records.items()}

    stated = "closure_depth" in completeness
    depth = completeness.number("closure_depth") if stated else DEFAULT_DEPTH
    listed = completeness.hashes("missing") if "missing" in completeness else []
    missing = {digest.hex() for digest in listed}
    if len(missing) != len(listed):
        raise Contradiction("completeness.missing lists a capsule twice", "duplicate")
    mode = "declared_incomplete" if missing else "complete"
    completeness.agree("the list of missing capsules", records_mode=mode)
    for source, target in absent([root], depth, capsules):
        if target not in missing:
            raise Contradiction(
                f"{source[:12]} cites {target[:12]}, which is neither carried nor declared missing",
                "left_out",
            )
    if missing:
        lacked = counted(len(missing), "cited capsule")
        raise Unproven(
            f"the bundle says that it lacks {lacked}, such as {min(missing)[:12]}", "missing"
        )
    checker.checks.ran("closure", f"to the depth that the bundle declares, {depth:,}")


def absent(
    roots: Iterable[str], depth: int, capsules: Mapping[str, JsonObject]
) -> Iterator[tuple[str, str]]:
    """Each citation within `depth` steps of a root whose target is not among the capsules."""
    reached, frontier = set(roots), list(roots)
    while frontier and depth:
        sources, frontier, depth = frontier, [], depth - 1
        for source in sources:
            for target in _cited(capsules[source]):
                if target not in capsules:
                    yield source, target
                elif target not in reached:
                    reached.add(target)
                    frontier.append(target)


def _cited(capsule: JsonObject) -> Iterator[str]:
    if link := link_of(capsule):
        yield link.parent
    for reference in capsule.get("references") or ():
        match reference:
            case {"type": "agent-action-capsule", "digest_alg": "SHA-256", "digest": str(digest)}:
                yield digest


async def _checkpoint(bundle: Members, checker: BundleChecker) -> Members:
    """Returns the signed claims, as they were read."""
    if "checkpoint" not in bundle or "cose" not in bundle.object("checkpoint"):
        raise Unproven(
            "the bundle has no signed checkpoint, so nothing ties its records to a log", "unsigned"
        )
    stated = bundle.object("checkpoint")
    signed = unb64url(stated.text("cose"), stated.path("cose"))
    head, claims = await open_cose(signed, checker.verify)
    copies = {name: value for name, value in head._asdict().items() if name in stated}
    stated.agree("the signed checkpoint", **copies)
    checker.check_key(head)
    await checker.check_witnesses(stated, head, signed)
    return claims


def _certificate(bundle: Members, completeness: Members, checker: BundleChecker) -> None:
    """Each record's place in the log. A range certificate also accounts for every entry from
    `first_seq` to the log's end, where a producer-selected one proves only its own records."""
    checks, head = checker.checks, checker.contents.checkpoint
    if "completeness_certificate" not in bundle or "checkpoint" not in bundle:
        raise Unproven("the bundle carries no proof that its records are in a log", "no_proof")
    if selected := "selection" in completeness:
        completeness.supported(selection="producer-selected")
    stated, certificate = bundle.object("checkpoint"), bundle.object("completeness_certificate")
    # These copies are the signed values if there is a head. If not, they can still contradict.
    tree = MountainRange(mmr.leaves_in(stated.number("mmr_size")), stated.hash("root"))
    log_id = (stated if head or "log_id" in stated else certificate).text("log_id")
    certificate.agree("the checkpoint", log_id=log_id, range_root=tree.root.hex())

    entries = None
    with checks.checking("interval"):
        if selected:
            raise Unproven(
                "its producer chose these records, so what it left out cannot be checked",
                "no_proof",
            )
        entries = _check_range(certificate, tree)
    memberships, seqs = certificate.object("memberships"), {}
    for capsule_id in memberships:
        if capsule_id not in checker.records:
            raise Contradiction(
                f"the bundle lacks {quoted(capsule_id[:12])}, which it certifies", "left_out"
            )
    for capsule_id in checker.records:
        with checks.checking("membership", f"record {capsule_id[:12]}"):
            membership = memberships.object(capsule_id)
            seqs[_check_membership(membership, capsule_id, log_id, tree)] = capsule_id
    if selected and "non_record_leaves" in certificate:
        raise Contradiction(
            "a certificate with no range accounts for entries of a range", "mismatch"
        )
    if entries and len(seqs) == len(checker.records):
        with checks.checking("interval"):
            _check_accounted(certificate, entries, seqs)
            if head is None:
                raise Unproven(_UNSIGNED, "unsigned")
            checker.contents.unbroken_from = first = min(entries)
            checks.ran("interval", f"every entry from seq {first:,} to {tree.leaves:,}, the last")
    if head is None:
        raise Unproven(_UNSIGNED, "unsigned")
    for seq, capsule_id in seqs.items():
        checker.records[capsule_id].seq = seq
    checks.ran("membership", counted(len(seqs), "proof"))


def _check_range(certificate: Members, tree: MountainRange) -> Mapping[int, str]:
    """The ids of the log's last entries, with none left out, by their seq, which counts from 1."""
    first, entries = certificate.number("first_seq"), certificate.hashes("body_digests")
    certificate.agree("the checkpoint", last_seq=tree.leaves)
    if not entries or first + len(entries) != tree.leaves + 1:
        raise Contradiction(
            "the certificate does not have one digest for each entry of its range", "mismatch"
        )
    proof = certificate.object("range_proof")
    proof.agree("the checkpoint", size=tree.size, to_seq=tree.leaves, to_index=tree.leaves - 1)
    proof.agree("the certificate", from_seq=first, from_index=first - 1)
    mmr.check_tail(entries, proof.hashes("witness"), *tree)
    return {seq: entry.hex() for seq, entry in enumerate(entries, first)}


def _check_membership(
    membership: Members, capsule_id: str, log_id: str, tree: MountainRange
) -> int:
    """Returns the seq at which the capsule is proved to be."""
    place = membership.object("log_coordinates")
    seq = place.number("seq")
    place.agree("the checkpoint", log_id=log_id)
    place.agree("its seq", leaf_index=seq - 1)
    check_included(capsule_id, seq, membership.object("inclusion_proof"), tree)
    return seq


def _check_accounted(
    certificate: Members, entries: Mapping[int, str], seqs: Collection[int]
) -> None:
    """Each entry of the range is one of the records at `seqs`, or is shown to be no record."""
    if outside := [seq for seq in seqs if seq not in entries]:
        raise Contradiction(
            f"the record at seq {outside[0]:,} is outside the certified range", "mismatch"
        )
    open_seqs, unknown = entries.keys() - seqs, []
    stated = "non_record_leaves" in certificate
    for leaf in certificate.objects("non_record_leaves") if stated else ():
        seq, content = leaf.number("seq"), leaf.object("content")
        if seq not in open_seqs:
            raise Contradiction(
                f"{leaf.path('seq')} is outside the range, or is accounted for", "mismatch"
            )
        open_seqs.remove(seq)
        if (kind := content.text("record_type")) == "padding":
            _check_padding(content, entries[seq])
        else:
            unknown.append(f"the entry at seq {seq:,} is of a kind unknown to us, {quoted(kind)}")
    if open_seqs:
        raise Contradiction(
            f"the bundle leaves out the entry at seq {min(open_seqs):,} of its range", "left_out"
        )
    if unknown:
        raise Unproven(unknown[0], "unsupported")


def _check_padding(content: Members, entry: str) -> None:
    """Padding comes in full, because a bare hash could be the id of a hidden capsule."""
    fixed = {"record_type": "padding", "epistemic_type": "producer_claim"}
    content.agree("the form of padding", **fixed)
    content.agree("the log's entry", capsule_id=entry)
    if json_digest(fixed | {"store_nonce": content.hash("store_nonce").hex()}) != entry:
        raise Contradiction(
            "what is given as padding does not hash to the log's entry", "bad_proof"
        )


def _declarations(bundle: Members, completeness: Members, checker: BundleChecker) -> None:
    """Mark as read each of the producer's claims about the bundle that the bundle bears out."""
    records = checker.records.values()
    disclosed = {name for record in records for name in record.disclosures}
    mode = completeness.raw.get("payloads_mode")
    if mode in ("all", "selected") or (mode == "none" and not disclosed):
        completeness.take("payloads_mode")
    match completeness.raw.get("suppressed_fields"):
        case [*names] if all(isinstance(name, str) and name not in disclosed for name in names):
            completeness.take("suppressed_fields")
    match bundle.raw.get("disclosure_record"):
        case str(capsule_id) if capsule_id in checker.records:
            bundle.take("disclosure_record")
    if bundle.raw.get("countersignatures") == []:
        bundle.take("countersignatures")
    if isinstance(bundle.raw.get("extensions"), dict):
        extensions, head = bundle.object("extensions"), checker.contents.checkpoint
        keys = {head and head.key_id, *(record.signer for record in records)}
        match extensions.raw.get("producer-key/v1"):
            case {"public_key": str(key)} if key in keys:
                extensions.object("producer-key/v1").take("public_key")
