"""Stands in for `shutil` and `zipfile._path`. A zip is only ever read, and from memory."""

Path = CompleteDirs = None
