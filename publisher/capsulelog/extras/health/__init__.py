"""Whether all is well with a running log."""
