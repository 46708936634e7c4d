"""The reference implementation, which we ask tens of thousands of times.

At each call it reads its registries from their files and escapes every string anew. Here it does
each once.
"""

from functools import cache, lru_cache
from importlib import import_module

from agent_action_capsule import canonical, verify, verify_store
from agent_action_capsule.bundle import build_evidence_bundle, verify_bundle

__all__ = ["build_evidence_bundle", "verify", "verify_bundle", "verify_store"]

_checks = import_module("agent_action_capsule.verify")
_checks.load_registries = cache(_checks.load_registries)
_checks.load_cpb_provisional_values = cache(_checks.load_cpb_provisional_values)
canonical._jcs_string = lru_cache(4096)(canonical._jcs_string)
