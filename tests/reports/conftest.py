import pytest

from tests.support.service import Service
from tests.support.story import MODELS, Story
from tollbook.store.opening import open_database


@pytest.fixture
def books(tmp_path, database_url):
    """Starts a story in the past, and gives the command line that reads its ledger."""
    databases = []

    def begin(settings, start="2026-11-30T12:00:00Z"):
        cli = Service(tmp_path, database=database_url).configure(settings + MODELS)
        databases.append(open_database(database_url or cli.home / "ledger.db"))
        return Story(databases[-1], settings, start), cli

    yield begin
    for database in databases:
        database.close()
