"""Nodes on one ledger. Each decides a batch, by itself or through a `Runner`, and may be cut off at its commit."""

import asyncio
from contextlib import contextmanager, suppress
from enum import Enum
from unittest.mock import patch

from tollbook.errors import LedgerUnavailable, TollbookError
from tollbook.store.runner import Runner


class Fate(Enum):
    COMMIT = "commit"
    CUT_BEFORE = "cut before commit"
    CUT_AFTER = "cut after commit"
    BAD_NEIGHBOUR = "a command fails"


class Watched:
    """Keeps a command's last answer, which the caller may never hear. A `Runner` sees no `Wait` through it."""

    def __init__(self, command, fails=False):
        self.command, self.fails, self.answer = command, fails, None

    def __getattr__(self, name):
        return getattr(self.command, name)  # the hints for prefetching

    def decide(self, books, now):
        self.answer = self.command.decide(books, now)
        if self.fails:
            raise TollbookError("This command fails after it has changed the books.")


class Node:
    def __init__(self, ledger, with_runner):
        self.ledger = ledger.another()
        self.runner = Runner(self.ledger) if with_runner else None
        if not self.ledger.database.shared:
            self.ledger.database.rows("PRAGMA synchronous = OFF")  # no crash here takes the machine down

    @property
    def retries(self):
        """On PostgreSQL a `Runner` finds out what became of a commit, and makes it again if need be."""
        return bool(self.runner) and self.ledger.database.shared

    async def decide(self, batch, fate):
        """Returns whether the callers heard their answers."""
        with self._cut(fate), suppress(LedgerUnavailable):
            if self.runner:
                await self._submit(batch)
            else:
                with self.ledger.transaction() as (books, now):
                    for command in batch:
                        command.decide(books, now)
            return True
        return False

    async def close(self):
        if self.runner:
            await self.runner.close()
        self.ledger.database.close()

    async def _submit(self, batch):
        results = await asyncio.gather(*map(self.runner.submit, batch), return_exceptions=True)
        for command, result in zip(batch, results, strict=True):
            if result and not command.fails:
                raise result

    @contextmanager
    def _cut(self, fate):
        database = self.ledger.database
        if fate in (Fate.CUT_BEFORE, Fate.CUT_AFTER):
            name, cut = ("run", _cut_postgres) if database.shared else ("commit", _cut_sqlite)
            if self.retries:
                name, cut = "run_soon", _cut_postgres_soon
            with patch.object(database, name, cut(database, fate is Fate.CUT_AFTER)):
                yield
        else:
            yield


def _cut_sqlite(database, commits):
    commit = database.commit

    def cut():
        if commits:
            commit()
        raise LedgerUnavailable("The disk went away.")

    return cut


def _cut_postgres(database, commits):
    run = database.run

    def cut(*statements):
        if statements[-1] != b"COMMIT":
            return run(*statements)
        if commits:
            run(*statements)
        database.close()
        raise LedgerUnavailable("The connection was cut.")

    return cut


def _cut_postgres_soon(database, commits):
    """Only the first commit, so that the `Runner` can ask about it on a new connection."""
    run, armed = database.run_soon, True

    async def cut(*statements):
        nonlocal armed
        if not armed or statements[-1] != b"COMMIT":
            return await run(*statements)
        armed = False
        await run(*statements[:-1], b"COMMIT" if commits else b"SELECT 1")
        database.close()
        raise LedgerUnavailable("The connection was cut.")

    return cut
