"""The files that follow from the log: index, pages, listings and verifier."""
