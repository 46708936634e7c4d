"""Stands in for `socket`, `subprocess` and `signal`. asyncio wants only some default arguments."""

AF_UNSPEC, AI_PASSIVE, PIPE = 0, 1, -1
