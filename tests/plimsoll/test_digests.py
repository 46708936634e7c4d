"""The builder shares the importer's schema and digests, so here they are spelt out by hand."""

import pytest

from capsulelog.extras.plimsoll import messages
from capsulelog.extras.plimsoll.messages import decode, whole_digest
from capsuleverify.capsule.canonical import json_digest
from plimsoll.builder import Record, Request, Response, digest


def hashed(domain, fields):
    pieces = [domain, *(piece for field in fields.split() for piece in field.split("="))]
    return digest(b"".join(len(p.encode()).to_bytes(8, "big") + p.encode() for p in pieces))


def test_the_known_answer():
    request = Request(
        protocol=1,
        minimum_isolation="container",
        timeout_ms=5000,
        javascript={"code": "console.log(1+1)"},
    )
    expected = "585a1b46c55ebacc1dfdd4336e302328c32ed3e2e7e8a8b460d252d0454be8fc"
    assert messages.request_digest(request) == expected


@pytest.mark.parametrize(("protocol", "domain"), [(2, "v2"), (8, "v2"), (9, "v3")])
def test_a_cell_request(protocol, domain):
    request = Request(
        protocol=protocol,
        trace_id="not hashed",
        timeout_ms=-1,
        software_rule={"mode": "approved", "identities": ["b", "a"]},
        cell={"language": "python", "code": "é", "files": [{"path": "p", "content": "c"}]},
    )
    assert messages.request_digest(request) == hashed(
        f"plimsoll.run-request.{domain}",
        f"""protocol={protocol} minimum_isolation= timeout_ms=-1 software_mode=approved
        software_identities=2 software_identity=b software_identity=a kind=cell language=python
        code=é files=1 file_path=p file_content=c""",
    )


def test_a_project_request():
    request = Request(project={"steps": ["s"], "artifacts": ["a"], "grant_profile": "g"})
    assert messages.request_digest(request) == hashed(
        "plimsoll.run-request.v1",
        """protocol=0 minimum_isolation= timeout_ms=0 kind=project grant_profile=g files=0
        steps=1 step_command=s artifacts=1 artifact_path=a""",
    )


@pytest.mark.parametrize(("version", "domain"), [(1, "v1"), (5, "v1"), (6, "v2")])
def test_a_cell_result(version, domain):
    response = Response(cell={"stdout": b"o", "exit_code": -9, "interpreter_ended": True})
    assert messages.result_digest(response, version) == hashed(
        f"plimsoll.run-result.{domain}",
        """kind=cell exit_code=-9 timed_out=false stdout=o stderr= stdout_truncated=false
        stderr_truncated=false interpreter_started=false interpreter_ended=true""",
    )


def test_a_project_result():
    steps, artifacts = [{"command": "c", "duration_ms": 4}], [{"path": "p", "content": b"x"}]
    response = Response(project={"outcome": 3, "steps": steps, "artifacts": artifacts})
    assert messages.result_digest(response, 4) == hashed(
        "plimsoll.run-result.v1",
        """kind=project outcome=3 outcome_detail= artifacts_truncated=false steps=1 step_command=c
        step_exit_code=0 step_timed_out=false step_stdout= step_stderr= step_stdout_truncated=false
        step_stderr_truncated=false artifacts=1 artifact_path=p artifact_content=x""",
    )


SOFTWARE = "environment= policy= software_identity= software_rule_id="
LATEST = f"""unanswered= provider= isolation= isolation_qualification= {SOFTWARE} instance=
    warm=false daemon_version="""
LAYOUTS = {
    1: "provider= isolation= environment= policy=",
    2: f"provider= isolation= {SOFTWARE}",
    3: f"unanswered= provider= isolation= {SOFTWARE}",
    4: f"unanswered= provider= isolation= {SOFTWARE} instance=",
    5: LATEST,
    6: LATEST,
}


@pytest.mark.parametrize("version", LAYOUTS)
def test_each_record_version(version):
    assert messages.record_digest(Record(version=version, sequence=2**64 - 1)) == hashed(
        f"plimsoll.run-record.v{version}",
        f"""request_sha256= result_sha256= {LAYOUTS[version]} started_unix_ms=0 ended_unix_ms=0
        session= sequence={2**64 - 1} previous_sha256=""",
    )


def test_a_capsule_digests_the_proto3_json_form():
    wire = bytes.fromhex(
        "5a14"  # project, ahead of lower field numbers
        "0a10" "1201ff" "20ffffffffffffffffff01" "3007"  # a step: stdout, exit code, duration
        "1803"  # outcome
        "1805"  # duration_ms
        "2200"  # an empty record
        "4000"  # warm, spelt out as false
        "f80701"  # field 127, which is unknown
    )  # fmt: skip
    step = {"stdout": "/w==", "exitCode": -1, "durationMs": "7"}
    project = {"steps": [step], "outcome": "PROJECT_OUTCOME_TIMED_OUT"}
    expected = {"project": project, "durationMs": "5", "record": {}}
    assert whole_digest(decode("RunResponse", wire)) == json_digest(expected)
