from decimal import localcontext

import pytest
from hypothesis import settings

from tests.support.provider import Provider
from tests.support.service import Service
from tests.support.story import Story
from tollbook.core.money import EXACT
from tollbook.store.sqlite import Database

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def provider():
    provider = Provider()
    yield provider
    provider.close()


@pytest.fixture
def service(tmp_path, provider):
    service = Service(tmp_path, provider)
    yield service
    service.stop()
    assert not service.log.exists() or "Traceback" not in service.log.read_text()


@pytest.fixture
def database(tmp_path):
    database = Database(tmp_path / "ledger.db")
    yield database
    database.close()


@pytest.fixture
def begin(database):
    """Starts a story with the given settings."""
    return lambda *arguments, **options: Story(database, *arguments, **options)


@pytest.fixture
def exact():
    with localcontext(EXACT):
        yield
