from contextlib import nullcontext

import pytest

from tests.support.backend import Backend, audited_server


@pytest.fixture(scope="session", params=["sqlite", "postgres"])
def server(request, tmp_path_factory):
    store = request.getfixturevalue("cluster").database() if request.param == "postgres" else nullcontext()
    with store as url, audited_server(tmp_path_factory.mktemp("server"), url) as service:
        yield service


@pytest.fixture
def backend(server):
    with Backend(server) as backend:
        yield backend
