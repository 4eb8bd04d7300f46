"""Blocking calls on one database connection, made from the event loop without blocking it."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from tollbook.errors import LedgerUnavailable
from tollbook.store.database import Database

T = TypeVar("T")


class Worker:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._thread = ThreadPoolExecutor(1, "tollbook-ledger")
        self._last: Future[Any] | None = None

    async def call(self, function: Callable[..., T], *arguments: Any, within_s: float | None = None) -> T:
        work: Future[T] = self._thread.submit(function, *arguments)
        self._last = work
        if within_s is None:
            return await asyncio.wrap_future(work)
        try:
            async with asyncio.timeout(within_s):
                return await asyncio.wrap_future(work)
        except TimeoutError:
            self._database.interrupt()
            raise LedgerUnavailable(f"The ledger at {self._database.name} did not answer in time.") from None

    def close(self) -> None:
        if self._last and not self._last.done():
            self._database.interrupt()
        self._thread.shutdown()
