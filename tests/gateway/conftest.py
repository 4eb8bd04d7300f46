from contextlib import nullcontext

import pytest

from tests.support.customer import Customer, shared_server


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def server(request, tmp_path_factory):
    """With the module's own `SETTINGS`, on each store."""
    store = request.getfixturevalue("cluster").database() if request.param == "postgres" else nullcontext()
    with (
        store as url,
        shared_server(tmp_path_factory.mktemp("server"), request.module.SETTINGS, url) as service,
    ):
        yield service


@pytest.fixture
def customer(server):
    with Customer(server) as customer:
        yield customer
