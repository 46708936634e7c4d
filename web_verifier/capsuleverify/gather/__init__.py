"""Filling in the kernel's evidence, from a log or from a file. Nothing here decides a verdict."""
