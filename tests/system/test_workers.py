"""The pool of worker processes."""

import os

import pytest

from capsulelog.system import workers


@pytest.mark.parametrize("cores", [1, 2, 64])
def test_the_pool_is_sized_to_the_machine(monkeypatch, cores):
    monkeypatch.setattr(workers, "_cores", lambda: cores)
    with workers.Workers() as pool:
        assert pool.count == cores


def test_the_terminals_interrupt_does_not_reach_a_worker():
    with workers.Workers() as pool:
        assert pool.submit(os.getpgrp).result() != os.getpgrp()
