"""Grades a gateway from outside, by playing its user, its model and its charging server."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tollbook.conform.checks import Result
from tollbook.conform.gateway.grading import CHECKS, Evidence
from tollbook.conform.gateway.process import run_command
from tollbook.conform.gateway.scripts import PROMPT, SCRIPTS, Script
from tollbook.conform.gateway.stage import Stage, Trace
from tollbook.tls import LocalTls, ensure_local_tls

__all__ = ["Gateway", "grade", "run_command"]

Gateway = Callable[[dict[str, str], list[str], asyncio.Event], Awaitable[str]]
"""Runs once, given its settings, the prompts and the event that ends its input. Returns its last words."""

_AT_ONCE = 4
_STARTUP_S = 30


async def grade(gateway: Gateway, promptness_s: float, scripts: Sequence[Script] = SCRIPTS) -> list[Result]:
    with TemporaryDirectory() as folder:
        tls, seats = ensure_local_tls(Path(folder)), asyncio.Semaphore(_AT_ONCE)

        async def play(script: Script) -> Trace:
            async with seats:
                return await _play(gateway, script, tls, promptness_s)

        traces = await asyncio.gather(*map(play, scripts))
    return [check.run(Evidence(traces, promptness_s)) for check in CHECKS]


async def _play(gateway: Gateway, script: Script, tls: LocalTls, promptness_s: float) -> Trace:
    stage, end_of_input = Stage(script), asyncio.Event()
    async with stage.open(tls) as settings:
        run = asyncio.ensure_future(gateway(settings, [PROMPT] * script.prompts, end_of_input))
        try:
            if not script.idles:
                end_of_input.set()
            await _first_of(run, [stage.contacted], _STARTUP_S)
            if script.idles:
                await _first_of(run, [stage.all_reported], promptness_s + 1)
                end_of_input.set()
            await _first_of(run, [], script.watch_s)
        finally:
            run.cancel()
            with suppress(asyncio.CancelledError):
                stage.trace.last_words = await run
    return stage.trace


async def _first_of(run: asyncio.Future[str], events: Iterable[asyncio.Event], timeout_s: float) -> None:
    waits = [asyncio.create_task(event.wait()) for event in events]
    await asyncio.wait(
        set[asyncio.Future[Any]]({run, *waits}), timeout=timeout_s, return_when=asyncio.FIRST_COMPLETED
    )
    for wait in waits:
        wait.cancel()
