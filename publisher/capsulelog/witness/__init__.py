"""Mirroring a log, and collecting cosignatures."""
