"""A ledger as one process sees it. A write locks, loads, decides, appends, commits, and only then answers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import localcontext
from typing import TypeVar

import msgspec

from tollbook.clock import now_ms
from tollbook.core.books import Books, Command
from tollbook.core.money import EXACT
from tollbook.core.snapshot import Snapshot, next_plan_versions
from tollbook.core.terms import Terms
from tollbook.errors import TollbookError
from tollbook.ids import new_id
from tollbook.store import writer
from tollbook.store.reader import OpenCatalogue, Reader
from tollbook.store.sqlite import Database, storage_errors
from tollbook.store.tables import STATE_TABLES, insert

Answer = TypeVar("Answer")

_MOST_REMEMBERED = 20_000  # values kept between transactions
_PRUNED_AT_ONCE = 2000


class Ledger:
    def __init__(
        self, database: Database, open_catalogue: OpenCatalogue, clock: Callable[[], int] = now_ms
    ) -> None:
        self.database = database
        self.clock = clock
        self._reader = Reader(database, open_catalogue)
        self._books: Books | None = None
        self._others = -1

    def run(self, command: Command[Answer]) -> Answer:
        """One command, in a transaction of its own."""
        with self.transaction() as (books, now):
            return command.decide(books, now)

    @contextmanager
    def transaction(self) -> Iterator[tuple[Books, int]]:
        try:
            with self.database.transaction(), localcontext(EXACT):
                books, now = self.open_books()
                yield books, now
                writer.write(self.database, books)
        except BaseException:
            self.forget()
            raise

    @contextmanager
    def preview(self) -> Iterator[tuple[Books, int]]:
        """Books to decide on without the lock. Whatever is decided on them is thrown away."""
        with self.database.transaction(write=False), localcontext(EXACT):
            yield Books(self._reader), self.clock()

    def open_books(self) -> tuple[Books, int]:
        """Call with the lock held. What the last transaction read is reused unless another process wrote."""
        others = self.database.changes_by_others()
        books = self._books
        if books is None or others != self._others or books.remembered > _MOST_REMEMBERED:
            self.database.check_format()
            books = self._books = Books(self._reader)
            self._others = others
        now = self.clock()
        books.begin(new_id(now))
        return books, now

    def forget(self) -> None:
        """After a rollback, the values in memory hold changes that never happened."""
        self._books = None

    def snapshot(self) -> Snapshot:
        with storage_errors():
            return self._reader.snapshot()

    def has_overdue_turns(self) -> bool:
        with storage_errors():
            return bool(self._reader.due_accounts(self.clock(), 1))

    def publish(self, terms: Terms) -> Snapshot:
        """Make these the terms that every process enforces. Unchanged terms keep their version."""
        with storage_errors():
            if self._reader.latest_version() and self._reader.snapshot().terms == terms:
                return self._reader.snapshot()
        with self.database.transaction():
            previous = self._reader.snapshot() if self._reader.latest_version() else None
            if previous and previous.terms.currency != terms.currency:
                raise TollbookError(
                    f"This ledger's currency is {previous.terms.currency}, and cannot change to {terms.currency}. "
                    "Set it back, or start another ledger."
                )
            if previous is None or previous.terms != terms:
                self._add_snapshot(previous, terms)
        return self.snapshot()

    def publish_catalogue(self, document: str) -> Snapshot:
        """Price new turns from this catalogue, on every node. Open turns keep the one they began with."""
        with self.database.transaction():
            self.database.rows(insert("catalogues", "at", "document"), self.clock(), document)
            previous = self._reader.snapshot()
            self._add_snapshot(previous, previous.terms)
        return self.snapshot()

    def catalogue_stored_at(self) -> int | None:
        at: int | None = self.database.rows("SELECT max(at) FROM catalogues")[0][0]
        return at

    def _add_snapshot(self, previous: Snapshot | None, terms: Terms) -> None:
        self.forget()
        self.database.rows(
            "INSERT INTO snapshots (seq, at, terms, plan_versions, catalogue) "
            "VALUES (?, ?, ?, ?, (SELECT max(seq) FROM catalogues))",
            previous.version + 1 if previous else 1,
            self.clock(),
            msgspec.json.encode(terms).decode(),
            msgspec.json.encode(next_plan_versions(previous, terms)).decode(),
        )

    def prune(self, now: int) -> bool:
        """Delete a slice of the protocol state whose window has passed. Returns whether more is left."""
        forgettable = [table for table in STATE_TABLES.values() if table.indexed == "forget_at"]
        return _PRUNED_AT_ONCE in [
            len(self.database.rows(table.prune, now, _PRUNED_AT_ONCE)) for table in forgettable
        ]
