"""A connection to a PostgreSQL ledger. It reconnects by itself, but never inside a transaction."""

import os
import socket
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, Self

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Escaping

from tollbook import clock
from tollbook.errors import LedgerUnavailable, TollbookError
from tollbook.store.database import APPEND_ONLY, Database, Row, Statements, migrations
from tollbook.store.postgres import dialect

NOW = "(extract(epoch FROM clock_timestamp()) * 1000)::bigint"
# Every writer takes this advisory lock first: a batch shares it, and a command-line transaction has it alone.
LEDGER_LOCK = 0x546F6C6C
# A commit waits for the disk even where the server's default says not to. And a writer that freezes with its
# locks taken loses its session, so that the other nodes go on.
WRITER_SETTINGS = (
    "set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true), "
    "set_config('idle_in_transaction_session_timeout', '{idle}', true)"
)

_DEFAULTS = {
    "application_name": "tollbook",
    "client_encoding": "UTF8",
    "connect_timeout": 2,
    "keepalives_idle": 10,
    "tcp_user_timeout": 10_000,
}
_UNUSABLE = (
    psycopg.OperationalError,
    psycopg.InterfaceError,
    psycopg.errors.IdleInTransactionSessionTimeout,
    psycopg.errors.ReadOnlySqlTransaction,  # a standby: the next connection may find the primary
)
_GUARD = """
    CREATE OR REPLACE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN RAISE EXCEPTION '% is append-only', TG_TABLE_NAME; END $$
"""
# Rows here are rewritten all day, so they get room on their page and frequent vacuums, however large the table.
_BUSY_TABLES = ("accounts", "group_totals", "open_turns", "pools", "flags", "outcome_counts")
_BUSY = "fillfactor = 50, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000"


class Unreachable(LedgerUnavailable):
    """No connection could be made."""


class Postgres(Database):
    shared = True

    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except psycopg.ProgrammingError:  # its message may quote the password
            raise TollbookError(
                "`database` is not a valid URL: postgresql://user:password@host/name"
            ) from None
        self.name = (
            f"postgresql://{given.get('host', '')}:{given.get('port', 5432)}/{given.get('dbname', '')}"
        )
        self.format = len(migrations())
        self._url = url
        self._options: dict[str, Any] = _DEFAULTS | given
        if "," in str(given.get("host", "")):
            self._options.setdefault("target_session_attrs", "read-write")
        self._connection: psycopg.Connection[Row] | None = None
        self.in_transaction = False
        clock.follow(self.rows(f"SELECT {NOW}")[0][0])
        if self.stored_format() < self.format:
            self._migrate()

    def rows(self, sql: str, *parameters: Any) -> list[Row]:
        return self._execute(dialect.query(sql), parameters)[0]

    def run(self, *statements: bytes) -> list[list[Row]]:
        """Several statements in one round trip. Returns the rows of each."""
        return self._execute(b";".join(statements), None)

    def for_each(self, sql: str, rows: Any) -> bytes:
        document, kinds = dialect.as_json(rows)
        before, after = dialect.for_each(sql, kinds)
        return before + Escaping(self._connected().pgconn).escape_literal(document) + after

    def write(self, statements: Statements) -> None:
        if statements:
            self.run(*[self.for_each(sql, rows) for sql, rows in statements])

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[None]:
        try:
            if write:
                settings = WRITER_SETTINGS.format(idle="30s")
                lock = f"SELECT {settings}, pg_advisory_xact_lock({LEDGER_LOCK})"
                *_, [(now,)] = self.run(
                    f"BEGIN ISOLATION LEVEL READ COMMITTED; {lock}; SELECT {NOW}".encode()
                )
                clock.follow(now)
            else:
                self.run(b"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            self.in_transaction = True
            yield
            self.run(b"COMMIT")
        finally:
            self.rollback()

    def rollback(self) -> None:
        self.in_transaction = False
        if self._connection and self._connection.info.transaction_status != psycopg.pq.TransactionStatus.IDLE:
            with suppress(LedgerUnavailable):
                self.run(b"ROLLBACK")

    def reading_in_slices(self) -> AbstractContextManager[None]:
        return self.transaction(write=False)  # `seq` is not commit order here

    def another(self) -> Self:
        return type(self)(self._url)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def interrupt(self) -> None:
        """Not a cancel request: cancelling a COMMIT that waits for a standby would report it as done."""
        if connection := self._connection:
            with suppress(OSError, psycopg.Error), socket.socket(fileno=os.dup(connection.fileno())) as line:
                line.shutdown(socket.SHUT_RDWR)

    def stored_format(self) -> int:
        exists = self.rows(
            "SELECT 1 FROM pg_tables WHERE tablename = 'tollbook_format' AND schemaname = current_schema"
        )
        return self.check_format(self.rows("SELECT version FROM tollbook_format")[0][0] if exists else 0)

    def continue_sequences(self, tables: list[str]) -> None:
        for table in tables:
            self.rows(f"SELECT setval(pg_get_serial_sequence('{table}', 'seq'), max(seq)) FROM {table}")

    def _connected(self) -> "psycopg.Connection[Row]":
        if self._connection is None:
            if self.in_transaction:
                raise LedgerUnavailable(f"The connection to {self.name} was lost.")
            try:
                self._connection = psycopg.connect(
                    autocommit=True,
                    prepare_threshold=None,
                    cursor_factory=psycopg.ClientCursor,
                    **self._options,
                )
            except psycopg.OperationalError as error:
                raise Unreachable(self._complaint(error)) from None
        return self._connection

    def _execute(self, sql: Any, parameters: Row | None) -> list[list[Row]]:
        try:
            cursor = self._connected().execute(sql, parameters)
            return [result.fetchall() if result.rownumber is not None else [] for result in cursor.results()]
        except _UNUSABLE as error:
            self.close()
            raise LedgerUnavailable(self._complaint(error)) from None
        except psycopg.errors.InsufficientPrivilege as error:
            raise TollbookError(f"{self._complaint(error)} Tollbook's role must own its database.") from None

    def _complaint(self, error: psycopg.Error) -> str:
        return f"The ledger at {self.name} cannot be used: {str(error).strip().splitlines()[0].rstrip('.')}."

    def _migrate(self) -> None:
        with self.transaction():  # nodes that start together take turns, and all but the first find it done
            found = self.stored_format()
            if not found:
                if (
                    self.rows("SHOW server_encoding") != [("UTF8",)]
                    or self.rows("SELECT to_regclass('accounts')")[0][0]
                ):
                    raise TollbookError(
                        f"{self.name} is not an empty UTF-8 database. Create one for Tollbook."
                    )
                self.run(b"CREATE TABLE tollbook_format AS SELECT 0 AS version")
            if found == self.format:
                return
            scripts = [*map(dialect.schema, migrations()[found:]), _GUARD]
            scripts += [
                f"CREATE OR REPLACE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {table} "
                "EXECUTE FUNCTION refuse_change()"
                for table in APPEND_ONLY
            ]
            scripts += [f"ALTER TABLE {table} SET ({_BUSY})" for table in _BUSY_TABLES]
            self.run(
                *(f"{script}\n".encode() for script in scripts),
                b"UPDATE tollbook_format SET version = %d" % self.format,
            )
