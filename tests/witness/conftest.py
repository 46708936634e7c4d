import pytest

from witness.parties import Live, PlainLog, Witness


@pytest.fixture
def plain(tmp_path):
    return PlainLog(tmp_path / "plain")


@pytest.fixture
def witness(tmp_path):
    return Witness(tmp_path, "ada")


@pytest.fixture
def live(tmp_path, serve):
    return Live(tmp_path, serve)
