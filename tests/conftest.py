from decimal import localcontext

import pytest
from hypothesis import settings

from tests.support.postgres import Cluster
from tests.support.provider import Provider
from tests.support.service import Service
from tests.support.story import Story
from tollbook.core.money import EXACT
from tollbook.store.opening import open_database

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def provider():
    provider = Provider()
    yield provider
    provider.close()


@pytest.fixture(scope="session")
def cluster():
    with Cluster("fsync = off") as cluster:
        yield cluster


@pytest.fixture
def postgres_url(cluster):
    with cluster.database() as url:
        yield url


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request):
    """Whatever uses this runs on both stores, unless it is marked `sqlite_only`. For SQLite it is `None`."""
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else None


def pytest_collection_modifyitems(items):
    def applies(item):
        on_postgres = hasattr(item, "callspec") and item.callspec.params.get("database_url") == "postgres"
        return not (on_postgres and item.get_closest_marker("sqlite_only"))

    items[:] = filter(applies, items)


@pytest.fixture
def service(tmp_path, provider, database_url):
    service = Service(tmp_path, provider, database_url)
    yield service
    service.stop()
    assert not service.log.exists() or "Traceback" not in service.log.read_text()


@pytest.fixture
def database(tmp_path, database_url):
    database = open_database(database_url or tmp_path / "ledger.db")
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
