"""The capsule draft: ids, Class 1, envelopes, disclosures and chains."""
