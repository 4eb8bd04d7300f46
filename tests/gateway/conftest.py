import pytest

from tests.support.customer import Customer, shared_server


@pytest.fixture(scope="module")
def server(request, tmp_path_factory):
    """With the module's own `SETTINGS`."""
    with shared_server(tmp_path_factory.mktemp("server"), request.module.SETTINGS) as service:
        yield service


@pytest.fixture
def customer(server):
    with Customer(server) as customer:
        yield customer
