"""The batch runner: whatever commands are waiting share one transaction and one fsync, then get their answers.

Statements run on the event loop's thread and only the commit on another, so the loop serves requests during
the fsync without the two threads taking turns at the interpreter for every row.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from decimal import localcontext
from typing import TypeVar

from tollbook.core.books import Books, Command, Wait
from tollbook.core.money import EXACT
from tollbook.errors import LedgerUnavailable, TollbookError
from tollbook.store import writer
from tollbook.store.ledger import Ledger
from tollbook.store.sqlite import STORAGE_ERRORS, unavailable
from tollbook.store.waiting import Job, WaitingRoom

Answer = TypeVar("Answer")

log = logging.getLogger(__name__)

_LARGEST_BATCH = 512
_LOCK_PATIENCE_S = 2


class Runner:
    def __init__(self, ledger: Ledger) -> None:
        ledger.database.never_block()
        self.ledger = ledger
        self.failing = False  # the last attempt to write found the ledger unusable
        self._loop = asyncio.get_running_loop()
        self._queue: list[Job] = []
        self._suspects: deque[Job] = deque()  # their batch failed; each now runs alone
        self._room = WaitingRoom()
        self._to_wake: set[str] = set()
        self._committer = ThreadPoolExecutor(1, "tollbook-commit")
        self._task: asyncio.Task[None] | None = None

    def submit(
        self, command: Command[Answer], ticket: str = "", on_wait: Callable[[Job], None] | None = None
    ) -> asyncio.Future[Answer]:
        """The answer, once it is durable. A `Wait` is never handed back: the command is decided again.

        Commands that may wait bring a `ticket`, which is their place in line.
        """
        future: asyncio.Future[Answer] = self._loop.create_future()
        self._enqueue(Job(command, future, ticket, on_wait))
        return future

    def hurry(self, job: Job) -> None:
        """Decide a waiting command now, out of turn: its time is up, or its caller has gone."""
        if job.owner is not None:
            self._to_wake.add(job.owner)
            self._room.leave(job)
            self._enqueue(job)

    def wake_all(self) -> None:
        """Money may have been freed out of our sight: by another process, or by a window that moved."""
        self._to_wake.update(self._room.lines)

    def waiting(self) -> list[Job]:
        return [job for line in self._room.lines.values() for job in line]

    async def close(self) -> None:
        if self._task:
            await self._task
        self._committer.shutdown()

    def _enqueue(self, job: Job) -> None:
        self._queue.append(job)
        if self._task is None:
            self._task = self._loop.create_task(self._drain())

    async def _drain(self) -> None:
        try:
            while self._queue or self._suspects:
                if self._suspects:
                    await self._transact([self._suspects.popleft()], alone=True)
                else:
                    batch, self._queue = self._queue[:_LARGEST_BATCH], self._queue[_LARGEST_BATCH:]
                    await self._transact(batch, alone=False)
                await asyncio.sleep(0)  # let the callers just answered run before more is decided
        finally:
            self._task = None

    async def _transact(self, batch: list[Job], alone: bool) -> None:
        ledger, database = self.ledger, self.ledger.database
        try:
            try:
                if not database.try_lock():
                    await self._wait_for_lock()
                with localcontext(EXACT):
                    books, now = ledger.open_books()
                    self._decide(books, now, batch, alone)
                    wrote = writer.write(database, books)
                await self._loop.run_in_executor(self._committer, database.commit)
            except BaseException:
                ledger.forget()
                database.rollback()
                raise
        except Exception as error:
            self._fail(batch, error, alone)
            return
        if wrote and self.failing:
            self.failing = False
            log.warning("The ledger is being written again.")
        for job in batch:
            self._finish(job, None)

    async def _wait_for_lock(self) -> None:
        deadline = self._loop.time() + _LOCK_PATIENCE_S
        while not self.ledger.database.try_lock():
            if self._loop.time() > deadline:
                raise LedgerUnavailable("The ledger is locked by another process.")
            await asyncio.sleep(0.001)

    def _decide(self, books: Books, now: int, batch: list[Job], alone: bool) -> None:
        """Decide the batch, then the calls that it let through. Those are added to the batch."""
        room = self._room
        books.first_in_line = room.first_in_line
        for job in batch:
            job.answer = job.command.decide(books, now)
            if isinstance(job.answer, Wait):
                self._park(job, job.answer, now)
        batch[:] = [job for job in batch if job.owner is None]
        self._to_wake |= books.freed & room.lines.keys()
        while self._to_wake and not alone:
            owner = self._to_wake.pop()
            books.freed.clear()
            while owner in room.lines:
                job = room.lines[owner][0]
                room.leave(job)
                batch.append(job)
                job.answer = job.command.decide(books, now)
                if isinstance(job.answer, Wait):
                    self._park(batch.pop(), job.answer, now)
                    if job.owner == owner:
                        break
            self._to_wake |= books.freed & room.lines.keys() - {owner}

    def _park(self, job: Job, wait: Wait, now: int) -> None:
        self._room.join(job, wait.owner)
        if job.timer:
            job.timer.cancel()
        job.timer = self._loop.call_later((wait.until - now + 1) / 1000, self.hurry, job)
        if job.on_wait:
            job.on_wait(job)
            job.on_wait = None

    def _fail(self, batch: list[Job], error: Exception, alone: bool) -> None:
        if isinstance(error, STORAGE_ERRORS):
            error = unavailable(error)
        if isinstance(error, LedgerUnavailable):
            if not self.failing:
                log.error("%s Calls are refused until it recovers.", error)
            self.failing = True
        elif not alone:
            # One command must not fail its neighbours, and only running each alone shows which it was.
            for job in batch:
                self._room.leave(job)
            self._suspects.extend(batch)
            return
        elif not isinstance(error, TollbookError):
            log.error("A command was rolled back. This is a bug: please report it.", exc_info=error)
        for job in batch:
            self._room.leave(job)
            self._finish(job, error)

    def _finish(self, job: Job, error: Exception | None) -> None:
        if job.timer:
            job.timer.cancel()
        if job.future.cancelled():
            return
        if error is None:
            job.future.set_result(job.answer)
        else:
            job.future.set_exception(error)
