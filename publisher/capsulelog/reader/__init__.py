"""Verifying, auditing and exporting, with the core."""
