"""The rules of `evidence-bundle/v2` (draft-mih-zhang-agent-disclosure-bundle-04).

    {"bundle_kind", "bundle_version", "root", "records": [capsule, ...],
     "completeness": {"closure_depth", "records_mode", "missing", "selection", ...},
     "checkpoint": {"cose", copies of what it signs, "witnesses"},
     "completeness_certificate": {"memberships", "range_proof", ...}, "disclosures"}

The draft tells a verifier to pass over what it does not know. We name it instead.
"""
