"""What is built on a log or a reader, and that neither of them needs."""
