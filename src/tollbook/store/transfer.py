"""Copying a whole ledger, as of one moment, between any two databases, and proving that the copy is the same."""

import hashlib
from collections.abc import Iterator
from decimal import Decimal, localcontext
from functools import cache

import apsw
import msgspec
from msgspec import Struct

from tollbook.core.account import Account
from tollbook.core.money import EXACT, text
from tollbook.errors import BrokenInvariant, TollbookError
from tollbook.store.database import Database, Row, migrations
from tollbook.store.tables import insert

_SLICE = 2000


class Table(Struct, frozen=True):
    name: str
    columns: list[str]
    key: list[str]


class Copied(Struct):
    records: int
    accounts: int
    balance: str  # of all accounts together
    rows: int


@cache
def tables() -> list[Table]:
    """Read from the migrations themselves, so that no table can be forgotten."""
    model = apsw.Connection(":memory:")

    def names(sql: str) -> list[str]:
        return [str(name) for (name,) in model.execute(sql).fetchall()]

    names(";".join(migrations()))
    return [
        Table(
            table,
            names(f"SELECT name FROM pragma_table_info('{table}')"),
            names(f"SELECT name FROM pragma_table_info('{table}') WHERE pk ORDER BY pk"),
        )
        for table in names("SELECT name FROM sqlite_schema WHERE type = 'table'")
    ]


def has_history(database: Database) -> bool:
    return any(database.rows(f"SELECT 1 FROM {table} LIMIT 1") for table in ("turns", "accounts", "keys"))


def copy_ledger(source: Database, target: Database) -> Copied:
    """Call within a transaction on the source. The target gets all of it, checked, or nothing."""
    with target.transaction():
        if any(target.rows(f"SELECT 1 FROM {table.name} LIMIT 1") for table in tables()):
            raise TollbookError(
                f"{target.name} already holds a ledger, and none is ever overwritten. Use an empty database."
            )
        counts = {table.name: _copy_table(source, target, table) for table in tables()}
        target.continue_sequences([table.name for table in tables() if table.key == ["seq"]])
        balance = _total_balance(target)
    return Copied(counts["turns"], counts["accounts"], text(balance), sum(counts.values()))


def _copy_table(source: Database, target: Database, table: Table) -> int:
    sent, stored, count = hashlib.sha256(), hashlib.sha256(), 0
    for rows in _slices(source, table):
        target.write([(insert(table.name, *table.columns), rows)])
        sent.update(msgspec.json.encode(rows))
        count += len(rows)
    for rows in _slices(target, table):
        stored.update(msgspec.json.encode(rows))
        source.rows("SELECT 1")  # an idle transaction would be taken for a frozen one
    if sent.digest() != stored.digest():
        raise TollbookError(
            f"The copy of the table {table.name} differs from its source, so nothing was kept."
        )
    return count


def _slices(database: Database, table: Table) -> Iterator[list[Row]]:
    key, places = ", ".join(table.key), [table.columns.index(column) for column in table.key]
    select, order = f"SELECT {', '.join(table.columns)} FROM {table.name}", f"ORDER BY {key} LIMIT {_SLICE}"
    rows = database.rows(f"{select} {order}")
    while rows:
        yield rows
        after = [rows[-1][place] for place in places]
        rows = database.rows(f"{select} WHERE ({key}) > ({', '.join('?' * len(after))}) {order}", *after)


def _total_balance(database: Database) -> Decimal:
    """The accounts' balances, which must be what all the movements add up to."""
    accounts = next(table for table in tables() if table.name == "accounts")
    with localcontext(EXACT):
        balances = (
            msgspec.json.decode(row[-1], type=Account).balance
            for rows in _slices(database, accounts)
            for row in rows
        )
        total = sum(balances, Decimal(0))
    [(moved,)] = database.rows("SELECT decimal_sum(amount) FROM movements")
    if total != Decimal(moved or 0):
        raise BrokenInvariant(f"balances add up to {total}, and movements to {moved}")
    return total
