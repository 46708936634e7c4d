import pickle

import pytest

from capsuleverify.problems import Contradiction, Malformed, Missing, TooLarge, Unproven


@pytest.mark.parametrize(
    ("kind", "code"),
    [
        (Contradiction, "contradiction"),
        (Unproven, "unproven"),
        (Missing, "missing"),
        (TooLarge, "too_large"),
        (Malformed, "malformed"),
    ],
)
def test_a_problem_has_its_own_code_or_that_of_its_kind(kind, code):
    assert kind("why").code == code
    from_a_worker = pickle.loads(pickle.dumps(kind("why", "bad_proof")))
    assert (str(from_a_worker), from_a_worker.code) == ("why", "bad_proof")
