"""Verdicts: trust, one capsule, one scan of a log, and evidence."""
