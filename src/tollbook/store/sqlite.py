"""A connection to a SQLite ledger: durable settings, locking, and numbered migrations."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from typing import Any

import apsw

from tollbook.errors import LedgerUnavailable, TollbookError

Row = tuple[Any, ...]

# The disk or the lock failed, as opposed to a statement being wrong.
STORAGE_ERRORS = (
    apsw.BusyError,
    apsw.CantOpenError,
    apsw.CorruptError,
    apsw.FullError,
    apsw.IOError,
    apsw.NoMemError,
    apsw.NotADBError,
    apsw.ProtocolError,
    apsw.ReadOnlyError,
)

_APPLICATION_ID = 0x546F6C6C  # "Toll"
_LOCK_PATIENCE_S = 30
_SETTINGS = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA recursive_triggers = ON;
    PRAGMA wal_autocheckpoint = 4000;
    PRAGMA journal_size_limit = 67108864;
    PRAGMA cache_size = -16000;
"""

# Each append-only table, and how to find the row that a REPLACE would overwrite. A connection of
# somebody else's need not have recursive triggers on, so the DELETE trigger alone would miss that.
_APPEND_ONLY = {
    "snapshots": ["seq = NEW.seq"],
    "catalogues": ["seq = NEW.seq"],
    "turns": ["seq = NEW.seq", "turn_id = NEW.turn_id"],
    "spans": ["seq = NEW.seq"],
    "movements": [
        "seq = NEW.seq",
        "NEW.kind = 'credit' AND kind = 'credit' AND (tenant, account, ref) = (NEW.tenant, NEW.account, NEW.ref)",
    ],
}


def migrations() -> list[str]:
    folder = resources.files("tollbook.store") / "migrations"
    return [file.read_text("utf-8") for file in sorted(folder.iterdir(), key=lambda file: file.name)]


def unavailable(error: Exception) -> LedgerUnavailable:
    return LedgerUnavailable(f"The ledger cannot be used: {error}. Check its disk for space and for faults.")


@contextmanager
def storage_errors() -> Iterator[None]:
    try:
        yield
    except STORAGE_ERRORS as error:
        raise unavailable(error) from error


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._format = len(migrations())
        path.touch(mode=0o600)  # SQLite gives its side files the same mode
        with storage_errors():
            self._connection = apsw.Connection(str(path))
            self._connection.set_busy_handler(_keep_trying)
            outdated = self.check_format() < self._format
            self.rows(_SETTINGS)
            if outdated:
                self._migrate()

    def rows(self, sql: str, *parameters: Any) -> list[Row]:
        return self._connection.execute(sql, parameters).fetchall()

    def stream(self, sql: str, *parameters: Any) -> Iterator[Row]:
        return self._connection.execute(sql, parameters)

    def many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self._connection.executemany(sql, rows)

    def enable_decimal_sum(self) -> None:
        import apsw.sqlite_extra

        apsw.sqlite_extra.load(self._connection, "decimal")

    def never_block(self) -> None:
        """From now on `try_lock` answers at once. For a connection that lives on an event loop."""
        self._connection.set_busy_handler(None)

    def try_lock(self) -> bool:
        """Begin a transaction with the write lock, before any balance is read."""
        try:
            self._connection.execute("BEGIN IMMEDIATE")
        except apsw.BusyError:
            return False
        return True

    def commit(self) -> None:
        self._connection.execute("COMMIT")

    def rollback(self) -> None:
        if self._connection.in_transaction:
            self._connection.execute("ROLLBACK")

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[None]:
        with storage_errors():
            try:
                self._connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield
                self.commit()
            finally:
                self.rollback()

    def changes_by_others(self) -> int:
        """A number that differs from the last one once another connection has committed."""
        version: int = self.rows("PRAGMA data_version")[0][0]
        return version

    def check_format(self) -> int:
        (application,), (version,), (tables,) = self.rows(
            "PRAGMA application_id; PRAGMA user_version; SELECT count(*) FROM sqlite_schema"
        )
        if tables and application != _APPLICATION_ID:
            raise TollbookError(f"{self.path} is not a Tollbook ledger. Point `database` at another file.")
        if version > self._format:
            raise LedgerUnavailable(
                f"{self.path} was written by a newer Tollbook (ledger format {version}; this one reads up to "
                f"{self._format}). Upgrade Tollbook. The ledger was not changed."
            )
        return int(version)

    def close(self) -> None:
        self._connection.close()

    def _migrate(self) -> None:
        with self.transaction():
            for script in migrations()[self.check_format() :]:  # read again: another process may have won
                self.rows(script)
            for table, collisions in _APPEND_ONLY.items():
                replaced = " OR ".join(f"EXISTS (SELECT 1 FROM {table} WHERE {row})" for row in collisions)
                for event, when in (("UPDATE", "1"), ("DELETE", "1"), ("INSERT", replaced)):
                    self.rows(
                        f"CREATE TRIGGER IF NOT EXISTS {table}_guard_{event.lower()} BEFORE {event} ON {table} "
                        f"WHEN {when} BEGIN SELECT RAISE(ROLLBACK, '{table} is append-only'); END"
                    )
            self.rows(f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {self._format}")


def _keep_trying(tries: int) -> bool:
    """A busy server frees the lock only briefly between batches, so look often."""
    time.sleep(0.001)
    return tries < _LOCK_PATIENCE_S * 1000
