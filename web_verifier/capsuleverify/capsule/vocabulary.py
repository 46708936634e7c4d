"""The values that the capsule draft (-05) and its registry define."""

SPEC_VERSION = "draft-mih-scitt-agent-action-capsule-05"
FORMAT_VERSION = "4"

APPROVERS = ("human", "policy", "counterparty")
OPEN_VERDICTS = ("deferred", "needs_decision", "hitl_dispatched", "escalated", "blocked")
NEVER_DISPATCHED = (*OPEN_VERDICTS, "denied", "engine_failure", "expired", "resolved")

# Open registries: a value outside one is reported, never refused.
REGISTRIES = {
    ("disposition", "verdict_class"): (
        *NEVER_DISPATCHED, "executed", "errored", "timeout", "epoch_boundary",
    ),
    ("disposition", "decision"): ("accept", "reject", "needs_input", "deferred"),
    ("effect", "type"): ("write_order", "send_payment", "inference_completion"),
    ("effect", "irreversibility_class"): (
        "two_way", "one_way_recoverable", "one_way_consequential", "one_way_terminal",
    ),
    ("effect", "effect_attestation"): ("gate_executed", "runtime_claimed", "host_served_observed"),
    ("chain", "relation"): ("follows", "confirms", "supersedes", "epoch_opens", "duplicates"),
}  # fmt: skip
CITATION_PURPOSES = (
    "acted_on", "responds_to", "ran_under", "corroborates_source_time",
    "counterparty_half", "counterparty_inclusion",
)  # fmt: skip
OPEN_SCALARS = {
    "domain": ("action", "memory", "reasoning"),
    "provenance": ("gate", "runtime", "collector"),
}

# How much each assurance value claims. Claiming more than is derived is an overclaim.
STRENGTH = {
    "effect_mode": {"not_applicable": 0, "dispatched_unconfirmed": 0, "confirmed": 1},
    "attestation_mode": {"self_attested": 0, "anchored": 1},
    "ledger_mode": {"standalone": 0, "chained": 1, "anchored": 2},
    "cross_party_rung": {"unilateral_fallback": 0, "acknowledged_receipt": 1, "full_bilateral": 2},
}
