"""Changing a site, one committed job at a time."""
