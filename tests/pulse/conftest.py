import asyncio
from contextlib import ExitStack
from dataclasses import replace
from threading import Thread

import pytest

from tollbook.conform.gateway.scripts import Script
from tollbook.conform.gateway.stage import Stage
from tollbook.tls import ensure_local_tls


@pytest.fixture
def staged(tmp_path):
    """Starts a scripted server on a real socket, in another thread. Gives the stage and its settings."""
    loop = asyncio.new_event_loop()
    thread = Thread(target=loop.run_forever)
    thread.start()

    def wait(work):
        return asyncio.run_coroutine_threadsafe(work, loop).result()

    def start(**script):
        stage = Stage(replace(Script("test", answer_s=0), **script))
        opening = stage.open(ensure_local_tls(tmp_path / "tls"))
        settings = wait(opening.__aenter__())
        stack.callback(lambda: wait(opening.__aexit__(None, None, None)))
        return stage, settings

    with ExitStack() as stack:
        yield start
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()
