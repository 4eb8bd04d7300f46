"""How one batch becomes one durable transaction. This is SQLite's way; PostgreSQL's is in its own package."""

import asyncio
from collections.abc import Callable, Sequence
from decimal import localcontext
from time import perf_counter
from typing import Any, Protocol, TypeVar

from tollbook.core.books import Books, Command
from tollbook.core.money import EXACT
from tollbook.errors import LedgerUnavailable
from tollbook.store import writer
from tollbook.store.ledger import Ledger
from tollbook.store.sqlite import Sqlite
from tollbook.store.worker import Worker

T = TypeVar("T")
Decide = Callable[[Books, int], T]

LOCK_PATIENCE_S = 1.5
_QUICK_COMMIT_S = 0.001


class NotLoaded(Exception):
    """A read that has not been fetched yet. The batch will be decided again, with it."""


class Transactor(Protocol):
    @property
    def in_doubt(self) -> bool:
        """Whether its last commit went unanswered. Its next run finds out."""

    async def run(self, commands: Sequence[Command[Any]], decide: Decide[T]) -> tuple[T, bool]:
        """What `decide` returned, once its changes are durable, and whether there were any."""

    def close(self) -> None: ...


class SqliteTransactor:
    """Statements run on the event loop's thread and only the commit on another.

    So the loop serves requests during the fsync, and the two threads do not trade the interpreter for every row.
    A lone command on a quick disk is committed on the spot, which costs less than handing it over.
    """

    in_doubt = False

    def __init__(self, ledger: Ledger, database: Sqlite) -> None:
        self._ledger = ledger
        self._database = database
        self._worker = Worker(database)
        self._commit_s = 0.0  # how long the last one took

    async def run(self, commands: Sequence[Command[Any]], decide: Decide[T]) -> tuple[T, bool]:
        database = self._database
        try:
            if not database.try_lock():
                await self._wait_for_lock()
            with localcontext(EXACT):
                books, now = self._ledger.open_books()
                result = decide(books, now)
            statements = writer.statements(books)
            if statements:
                database.write(statements)
                if len(commands) == 1 and self._commit_s < _QUICK_COMMIT_S:
                    self._commit()
                else:
                    await self._worker.call(self._commit)
            return result, bool(statements)
        except BaseException:
            self._ledger.forget()
            raise
        finally:
            database.rollback()

    def close(self) -> None:
        self._worker.close()

    def _commit(self) -> None:
        started = perf_counter()
        self._database.commit()
        self._commit_s = perf_counter() - started

    async def _wait_for_lock(self) -> None:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + LOCK_PATIENCE_S
        while not self._database.try_lock():
            if loop.time() > deadline:
                raise LedgerUnavailable("The ledger is locked by another process.")
            await asyncio.sleep(0.001)
