"""Capsules whose every telling value can be searched for, and the search."""

import base64
import subprocess

from support.logs import capsule

WORD = "zqcanaryqz"
DIGEST = "c0ffee" * 10 + "c0de"
TIME = "2019-07-23T01:02:03Z"


def _in_base64(data):
    """What `data` gives wherever it lies in a longer string."""
    return [base64.b64encode(bytes(shift) + data)[4:-4] for shift in range(3)]


_PLAIN = [WORD.encode(), DIGEST[:24].encode(), bytes.fromhex(DIGEST), TIME[:10].encode()]
_FORMS = [form for one in _PLAIN for form in (one, one.hex().encode(), *_in_base64(one))]


def secret(name, parent=None, **more):
    """A capsule with a canary in its action id, its names, its time and a digest."""
    members = {
        "operator": f"{WORD} Ltd",
        "developer": f"{WORD} agent",
        "timestamp": TIME,
        "model_attestation": {"compute_attestation": {"agent_input_digest": DIGEST}},
    }
    return capsule(f"{WORD}-{name}", parent, **members | more)


def leaks(files):
    """The paths whose name or bytes hold a canary, or a link's payload."""
    return sorted(
        path
        for path, data in files.items()
        if any(form in path.encode() + data for form in _FORMS) or b"#show=eN" in data
    )


def git_objects(repository):
    """Every object, with commits' messages and what no branch reaches, for `leaks`."""
    command = ["git", "-C", repository, "cat-file", "--batch-all-objects", "--batch"]
    return {str(repository): subprocess.run(command, check=True, capture_output=True).stdout}
