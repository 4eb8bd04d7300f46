"""Blocking calls on one database connection, made from the event loop without blocking it."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from tollbook.errors import LedgerUnavailable
from tollbook.store.database import Database

T = TypeVar("T")


class Worker:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._thread = ThreadPoolExecutor(1, "tollbook-ledger")

    async def call(self, function: Callable[..., T], *arguments: Any, within_s: float | None = None) -> T:
        try:
            async with asyncio.timeout(within_s):
                return await asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)
        except TimeoutError:
            self._database.interrupt()
            raise LedgerUnavailable(f"The ledger at {self._database.name} did not answer in time.") from None

    def abandon(self, clean_up: Callable[[], None]) -> None:
        """Run this after whatever is under way, and before the next call, without waiting for it."""
        self._thread.submit(clean_up)

    def close(self) -> None:
        self._database.interrupt()
        self._thread.shutdown()
