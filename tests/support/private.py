"""A private log, and a refund to show from it."""

import capsule_emit
from capsule_emit.approval import seal_approval
from capsule_emit.ledger import read_ledger

from support.logs import Log

REFUND = {"order": "A-1042", "amount": "49.90", "currency": "EUR"}


def emitted(folder, *, salted=False, paid=REFUND):
    """A refund that is held, approved and paid, as capsule-emit writes it."""
    path = str(folder / "ledger")

    def act(value, status, **more):
        effect = {"type": "send_payment", "status": status}
        who = {"operator": "Example Shop GmbH", "developer": "refund-agent@2.3"}
        return capsule_emit.seal(
            value, action="refund", effect=effect, ledger=path, salt_digests=salted, **who, **more
        )

    held = act(REFUND, "planned", verdict="blocked")
    digest = held.capsule["model_attestation"]["compute_attestation"]["agent_input_digest"]
    approval = seal_approval(held.capsule_id, "clerk-7", "approve", digest, ledger=path)
    act(paid, "confirmed", confirms=approval.capsule_id, agent_output={"refund": "re_81"})
    return read_ledger(path)


def private_log(home, *capsules, **options):
    log = Log(home, private=True, **options)
    log.add(*capsules)
    return log
