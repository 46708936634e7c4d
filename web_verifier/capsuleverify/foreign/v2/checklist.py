"""Verifying an Evidence Bundle, claim by claim."""

from contextlib import suppress

from ...capsule.canonical import json_digest, without
from ...problems import Contradiction, Malformed, Unproven
from ...text import counted, quoted
from ..checkpoint import Tree, open_cose
from ..dossier import Dossier
from ..link import unb64url
from ..members import Members
from ..mmr import leaves_in
from .certificate import check_accounted, check_membership, check_range
from .closure import check_closure

KIND = "evidence-bundle/v2"
CLAIMS = ("records", "signatures", "closure", "bundle_checkpoint", "membership", "interval")

_UNSIGNED = "the proofs hold only against a checkpoint that nobody is shown to have signed"


async def check_bundle(bundle: Members, dossier: Dossier) -> None:
    """Run every check that the bundle's members allow."""
    report = dossier.report
    if "bundle_version" not in bundle:
        raise Unproven("the bundle does not say its version, so only its capsules can be read")
    bundle.supported(bundle_kind=KIND, bundle_version="2")
    dossier.begin(KIND, *CLAIMS, *["disclosures"] * ("disclosures" in bundle))
    with suppress(Malformed):
        dossier.contents.digest = json_digest(without(bundle.raw, "countersignatures"))
    if not await dossier.admit(bundle.items("records")):
        return  # Every other claim is about the records, and would only repeat this.
    completeness, signed = bundle.object("completeness"), None

    with report.checking("closure"):
        _closure(bundle, completeness, dossier)
    with report.checking("bundle_checkpoint"):
        signed = await _checkpoint(bundle, dossier)
    with report.checking("membership"):
        _certificate(bundle, completeness, dossier)
    if "disclosures" in bundle:
        with report.checking("disclosures"):
            overlay = bundle.object("disclosures")
            report.ran("disclosures", "none")
            for capsule_id in overlay:
                dossier.disclose(capsule_id, overlay.object(capsule_id))
    _declarations(bundle, completeness, dossier)
    dossier.name_unread(bundle, *filter(None, [signed]))


def _closure(bundle: Members, completeness: Members, dossier: Dossier) -> None:
    if not dossier.records and "root" not in bundle:
        raise Unproven("the bundle says that its log has no history, which nothing can prove")
    root = bundle.hash("root").hex()
    if root not in dossier.records:
        raise Contradiction(f"the bundle does not carry its own root, {root[:12]}")
    dossier.contents.root = root
    capsules = {name: record.capsule for name, record in dossier.records.items()}
    depth = check_closure(completeness, root, capsules)
    dossier.report.ran("closure", f"to the depth that the bundle declares, {depth:,}")


async def _checkpoint(bundle: Members, dossier: Dossier) -> Members:
    """Returns the signed claims, as they were read."""
    if "checkpoint" not in bundle or "cose" not in bundle.object("checkpoint"):
        raise Unproven("the bundle has no signed checkpoint, so nothing ties its records to a log")
    stated = bundle.object("checkpoint")
    signed = unb64url(stated.text("cose"), stated.path("cose"))
    head, claims = await open_cose(signed, dossier.verify)
    copies = {name: value for name, value in head._asdict().items() if name in stated}
    stated.agree("the signed checkpoint", **copies)
    dossier.vouch(head)
    await dossier.hear(stated, head, signed)
    return claims


def _certificate(bundle: Members, completeness: Members, dossier: Dossier) -> None:
    report, head = dossier.report, dossier.contents.checkpoint
    if "completeness_certificate" not in bundle or "checkpoint" not in bundle:
        raise Unproven("the bundle carries no proof that its records are in a log")
    if selected := "selection" in completeness:
        completeness.supported(selection="producer-selected")
    stated, certificate = bundle.object("checkpoint"), bundle.object("completeness_certificate")
    # These copies are the signed values if there is a head. If not, they can still contradict.
    tree = Tree(leaves_in(stated.number("mmr_size")), stated.hash("root"))
    log_id = (stated if head or "log_id" in stated else certificate).text("log_id")
    certificate.agree("the checkpoint", log_id=log_id, range_root=tree.root.hex())

    stretch = None
    with report.checking("interval"):
        if selected:
            raise Unproven(
                "its producer chose these records, so what it left out cannot be checked"
            )
        stretch = check_range(certificate, tree)
    memberships, seqs = certificate.object("memberships"), {}
    for capsule_id in memberships:
        if capsule_id not in dossier.records:
            raise Contradiction(f"the bundle lacks {quoted(capsule_id[:12])}, which it certifies")
    for capsule_id in dossier.records:
        with report.checking("membership", f"record {capsule_id[:12]}"):
            membership = memberships.object(capsule_id)
            seqs[check_membership(membership, capsule_id, log_id, tree)] = capsule_id
    if selected and "non_record_leaves" in certificate:
        raise Contradiction("a certificate with no range accounts for entries of a range")
    if stretch and len(seqs) == len(dossier.records):
        with report.checking("interval"):
            check_accounted(certificate, stretch, seqs)
            if head is None:
                raise Unproven(_UNSIGNED)
            dossier.contents.unbroken_from = first = min(stretch)
            report.ran("interval", f"every entry from seq {first:,} to {tree.leaves:,}, the last")
    if head is None:
        raise Unproven(_UNSIGNED)
    for seq, capsule_id in seqs.items():
        dossier.records[capsule_id].seq = seq
    report.ran("membership", counted(len(seqs), "proof"))


def _declarations(bundle: Members, completeness: Members, dossier: Dossier) -> None:
    """Take what the producer says of the bundle, wherever the bundle bears it out."""
    records = dossier.records.values()
    disclosed = {name for record in records for name in record.disclosures}
    if completeness.raw.get("payloads_mode") in (
        "all",
        "selected",
        *([] if disclosed else ["none"]),
    ):
        completeness.take("payloads_mode")
    match completeness.raw.get("suppressed_fields"):
        case [*names] if all(isinstance(name, str) and name not in disclosed for name in names):
            completeness.take("suppressed_fields")
    match bundle.raw.get("disclosure_record"):
        case str(capsule_id) if capsule_id in dossier.records:
            bundle.take("disclosure_record")
    if bundle.raw.get("countersignatures") == []:
        bundle.take("countersignatures")
    if isinstance(bundle.raw.get("extensions"), dict):
        extensions, head = bundle.object("extensions"), dossier.contents.checkpoint
        keys = {head and head.key_id, *(record.signer for record in records)}
        match extensions.raw.get("producer-key/v1"):
            case {"public_key": str(key)} if key in keys:
                extensions.object("producer-key/v1").take("public_key")
