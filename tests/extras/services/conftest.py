import pytest

import capsulelog
from capsulelog.extras.services import scrapi
from support.scrapi import Scrapi


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr(scrapi, "FIRST_PAUSE", 0.001)


@pytest.fixture
def service(serve):
    return serve(Scrapi())


@pytest.fixture
def register(service, tmp_path):
    """Register with a service on loopback, under its own key unless another is given."""

    def run(log, *capsules, at=service, **options):
        given = {"service": at.url, "service_key": at.notary.key_file(tmp_path), "key": log.key}
        return capsulelog.register(log.site, capsules, **given | options)

    return run
