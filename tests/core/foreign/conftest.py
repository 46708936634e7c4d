import pytest

from support.bundles import emitted


@pytest.fixture(scope="session")
def emit(tmp_path_factory):
    """A bundle and four disclosure files from capsule-emit itself."""
    return emitted(tmp_path_factory.mktemp("emit"))
