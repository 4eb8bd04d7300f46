from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.service import Service


@pytest.fixture
def start_nodes(tmp_path, provider):
    """Starts nodes at the same moment, each with a home of its own, on one database."""
    nodes = []

    def start(count, url, settings, **environment):
        new = [Service(tmp_path / f"node{len(nodes) + n}", provider, url) for n in range(count)]
        nodes.extend(new)
        for node in new:
            node.environment |= environment
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda node: node.start(settings), new))
        [key] = {node.key for node in nodes} - {None}  # only one of them made the first keys
        for node in new:
            node.key = key
        return new

    yield start
    for node in nodes:
        node.stop()
    assert not any("Traceback" in node.log.read_text() for node in nodes)
