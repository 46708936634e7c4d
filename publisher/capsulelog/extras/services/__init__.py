"""Registering with other transparency services."""
