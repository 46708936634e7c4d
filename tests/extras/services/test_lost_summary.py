"""Registering derives nothing, so it must not pass off what was lost as current."""

from support.logs import STRANGER, capsule, signed


def test_a_lost_summary_leaves_a_true_list_of_repeats_and_is_still_rebuilt(log, register):
    log.add(twice := capsule())
    log.add(signed(twice, STRANGER))
    (log.site / "summary.json").unlink()
    assert register(log)
    assert log.audit().verdict == "verified"
    assert "were rebuilt" in " ".join(log.add(capsule()).warnings)
