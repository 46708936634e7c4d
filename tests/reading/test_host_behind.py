"""A host that is merely behind is told as that, and accused of nothing."""

import pytest

from support.logs import capsule, chain


@pytest.mark.parametrize("command", ["verify", "audit"])
def test_a_live_site_that_a_deployment_has_not_reached(log, command):
    log.add(first := capsule())
    live = log.copy("live")
    log.add(*chain(2))
    target = [first] if command == "verify" else []
    result = getattr(live, command)(*target, since=log.site / "checkpoint")
    assert result.verdict == "incomplete"
    assert result.reason.startswith("the host is behind: it shows 1 of the 3 entries")
    assert not any(word in str(result.to_json()) for word in ("removed", "was cut"))
