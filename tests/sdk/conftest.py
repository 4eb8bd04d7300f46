import pytest

from tests.support.backend import Backend, audited_server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with audited_server(tmp_path_factory.mktemp("server")) as service:
        yield service


@pytest.fixture
def backend(server):
    with Backend(server) as backend:
        yield backend
