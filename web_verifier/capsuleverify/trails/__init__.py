"""Trails: what the capsules of one action say, taken together."""
