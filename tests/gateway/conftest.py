from contextlib import nullcontext

import pytest

from tests.support.customer import Customer, shared_server


def pytest_generate_tests(metafunc):
    if "server" in metafunc.fixturenames:
        metafunc.parametrize("server", getattr(metafunc.module, "STORES", ["sqlite"]), indirect=True)


@pytest.fixture(scope="module")
def server(request, tmp_path_factory):
    """With the module's own `SETTINGS`, on each of its `STORES`."""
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
