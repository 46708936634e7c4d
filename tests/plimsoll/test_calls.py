import pytest

from capsuleverify.text import b64
from plimsoll.builder import SESSION, digest, one_call, refusal, run_import

LOST = {"unanswered": "unavailable", "session": SESSION}
MANY = [f"image{n}" for n in range(33)]


def rule(mode, *identities, **record):
    """The first identity is the one that ran."""
    listed = digest("\0".join(sorted(identities)).encode())
    ran = identities[0] if identities else ""
    return {
        "request": {"software_rule": {"mode": mode, "identities": identities}},
        "software_identity": ran,
        "software_rule_id": f"exact:{ran}" if len(identities) == 1 else f"approved:sha256:{listed}",
    } | record


def floor(tier, **record):
    return {"request": {"minimum_isolation": tier}} | record


BROKEN = [
    ({"version": 0}, "unknown record version “0”"),
    ({"version": 7, "envelope": {"claims": {"new": 1}}}, "unknown record version “7”"),
    ({"version": 3}, "only unanswered calls"),
    ({"version": 1, **LOST}, "only answered calls"),
    ({"version": 2, **LOST}, "only answered calls"),
    ({"version": 1, "software_identity": "x"}, "version 1 has no software_identity"),
    ({"version": 1, "software_rule_id": "x"}, "version 1 has no software_rule_id"),
    ({"version": 3, "instance": "a:b", **LOST}, "version 3 has no instance"),
    ({"version": 4, "warm": True}, "version 4 has no warm"),
    ({"version": 4, "daemon_version": "v1.0.0"}, "version 4 has no daemon_version"),
    ({"version": 4, "isolation_qualification": "x"}, "version 4 has no isolation_qualification"),
    ({"record_sha256": "0" * 64}, "record_sha256 does not recompute"),
    ({"envelope": {"claims": {"policy": "x"}}}, "record_sha256 does not recompute"),
    ({"result_sha256": ""}, "exactly one of"),
    ({"result_sha256": "0" * 64, **LOST}, "exactly one of"),
    (LOST | {"unanswered": "ok"}, "unanswered cannot be “ok”"),
    *(({"instance": text}, "instance cannot be") for text in ["pod", "Pod:1", "pod:", "a:b\n"]),
    ({"instance": "a:" + "b" * 159}, "instance is over 160 bytes"),
    ({"request_sha256": "0" * 64}, "request_sha256 does not recompute"),
    ({"request_sha256": "0" * 64, **LOST}, "request_sha256 does not recompute"),
    ({"stored": {"request": None}}, "without its request"),
    ({"stored": {"request": b64(b"\x12\x05ab")}}, "RunRequest is not valid protobuf"),
    ({"stored": {"response": b64(b"\x0a\x01\xff")}}, "RunResponse is not valid protobuf"),
    (floor("none"), "minimum_isolation cannot be “none”"),
    (floor("VM"), "minimum_isolation cannot be “VM”"),
    (floor("kernel"), "container, below the kernel"),
    (floor("process", isolation="none", **LOST), "none, below the process"),
    *(
        (bad, "rule is malformed")
        for bad in [
            rule("", "a"), rule("any", "a"), rule("exact"), rule("exact", "a", "b"),
            rule("approved"), rule("approved", *MANY), rule("approved", "a", "a"),
            rule("approved", "a", ""), rule("exact", "a" * 257), rule("exact", "a b"),
        ]
    ),
    (rule("exact", "a", software_identity="b"), "does not list the software"),
    (rule("exact", "a", software_identity="", **LOST), "does not list the software"),
    (rule("approved", "a", "b", software_rule_id="exact:a"), "software_rule_id does not"),
    ({"software_rule_id": "exact:a"}, "software_rule_id does not"),
    ({"stored": {"response": "GAE="}, **LOST}, "an unanswered call stores a response"),
    ({"unanswered": "internal"}, "belongs to no session"),
    ({"stored": {"response": None}}, "without its response"),
    ({"result_sha256": "0" * 64}, "result_sha256 does not recompute"),
    ({"response": {"javascript": None, "cell": {}}}, "another kind of request"),
    ({"copy": {"policy": "x"}}, "differs from the signed one in policy"),
    ({"copy": {"record_sha256": ""}}, "differs from the signed one in record_sha256"),
    ({"response": {"sandbox": "wasm"}}, "sandbox is not the provider"),
    ({"version": 1, "response": {"isolation": "vm"}}, "response's isolation is"),
    ({"version": 2, "response": {"environment": "x"}}, "response's environment"),
    ({"version": 2, "response": {"software_identity": "x"}}, "response's software_identity"),
    ({"version": 4, "response": {"instance": "a:b"}}, "response's instance"),
    ({"version": 5, "response": {"isolation_qualification": "x"}}, "response's isolation_q"),
    ({"version": 5, "response": {"warm": True}}, "response's warm"),
    ({"version": 5, "response": {"daemon_version": "(devel)"}}, "response's daemon_version"),
    ({"started_unix_ms": 2, "ended_unix_ms": 1}, "ends before it starts"),
    *(({"isolation": tier}, "isolation cannot be") for tier in ["", "unknown"]),
    *(({"provider": c}, "provider cannot be") for c in "\0\n\x7f\x9f\u061c\u200f\u202e\u2066"),
    *(({"isolation_qualification": c}, "qualification cannot be") for c in "\t\u2028\u2029"),
    ({"isolation_qualification": "é" * 513}, "over 1024 bytes"),
    *(({"daemon_version": v}, "daemon_version cannot be") for v in ["1.2.3", "v1.2", "v1.2.3-"]),
    ({"daemon_version": "v1.2.3-" + "a" * 122}, "over 128 bytes"),
]  # fmt: skip

SOUND = [
    *({"version": version} for version in (1, 2, 4, 5, 6)),
    *({"version": version, **LOST} for version in (3, 4, 5, 6)),
    floor("container"),
    floor("process", isolation="vm"),
    {"isolation": "none"},
    {"instance": "k8s-pod:" + "A._:-" * 30 + "00", "warm": True},
    {"isolation_qualification": "é" * 512, "provider": "zero\u200bwidth"},
    {"daemon_version": "(devel)"},
    {"daemon_version": "v0.29.1-0.2026-abc+dirty"},
    rule("exact", "oci:linux/amd64@sha256:" + "a" * 233),
    rule("approved", "a"),
    rule("approved", *reversed(MANY[:32])),
    rule("exact", "a", "b", **LOST),
    rule("exact", "a", version=1, software_identity="", software_rule_id=""),
    {"version": 1, "response": {"environment": "x", "software_identity": "x"}},
    {"version": 2, "response": {"instance": "a:b"}},
    {"version": 4, "response": {"warm": True, "daemon_version": "(devel)"}},
]


@pytest.mark.parametrize(("changes", "cause"), BROKEN, ids=[cause for _, cause in BROKEN])
def test_a_signed_call_can_still_be_wrong(tmp_path, changes, cause):
    message = refusal(tmp_path, one_call(**changes))
    assert message.startswith("line 1 of the bundle: ")
    assert cause in message


@pytest.mark.parametrize("changes", SOUND)
def test_a_call_at_the_edge_of_a_rule_is_imported(tmp_path, changes):
    assert len(run_import(tmp_path, one_call(**changes))) == 1
