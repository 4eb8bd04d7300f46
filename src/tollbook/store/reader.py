"""What the core reads: running totals and working state, never history."""

from collections.abc import Callable
from decimal import Decimal
from typing import TypeVar

import msgspec

from tollbook.core.books import Key
from tollbook.core.snapshot import Catalogue, Snapshot
from tollbook.core.terms import Terms
from tollbook.core.turn import Turn
from tollbook.store.database import Row
from tollbook.store.tables import STATE_TABLES

V = TypeVar("V")

# Takes the account, group or pool whose lock covers the read, then a statement and its parameters.
Read = Callable[..., list[Row]]
# Takes the document of a catalogue that was stored in the ledger, or `None` for the installed one.
OpenCatalogue = Callable[[str | None], Catalogue]

MARK_BEFORE = (
    "SELECT second, total FROM tally_marks WHERE tally = ? AND second < ? ORDER BY second DESC LIMIT 1"
)


class Reader:
    def __init__(self, read: Read, open_catalogue: OpenCatalogue) -> None:
        self._read = read
        self._open_catalogue = open_catalogue
        self._catalogues: dict[int | None, Catalogue] = {None: open_catalogue(None)}
        self._snapshots: dict[int, Snapshot] = {}

    def load(self, table: str, key: Key, kind: type[V]) -> V | None:
        rows = self._read(None if table == "flags" else key[0], STATE_TABLES[table].select, *key)
        return msgspec.json.decode(rows[0][0], type=kind) if rows else None

    def open_turns(self, account: str) -> list[Turn]:
        rows = self._read(account, "SELECT state FROM open_turns WHERE account = ?", account)
        return [msgspec.json.decode(state, type=Turn) for (state,) in rows]

    def account_ids(self, tenant: str) -> list[str]:
        sql = "SELECT account FROM accounts WHERE account > ? AND account < ? ORDER BY account"
        return [
            account for (account,) in self._read(None, sql, f"{tenant}/", f"{tenant}0")
        ]  # "0" follows "/"

    def due_accounts(self, now: int, limit: int) -> list[str]:
        sql = "SELECT account FROM accounts WHERE due_at <= ? ORDER BY due_at LIMIT ?"
        return [account for (account,) in self._read(None, sql, now, limit)]

    def credit_by_ref(self, account: str, ref: str) -> Decimal | None:
        sql = "SELECT amount FROM movements WHERE kind = 'credit' AND tenant = ? AND account = ? AND ref = ?"
        rows = self._read(account, sql, *account.split("/", 1), ref)
        return Decimal(rows[0][0]) if rows else None

    def mark_before(self, tally: str, second: int) -> tuple[int, Decimal] | None:
        rows = self._read(tally.partition(":")[2], MARK_BEFORE, tally, second)
        return (rows[0][0], Decimal(rows[0][1])) if rows else None

    def mark_from(self, tally: str, second: int) -> int | None:
        sql = "SELECT second FROM tally_marks WHERE tally = ? AND second >= ? ORDER BY second LIMIT 1"
        rows = self._read(tally.partition(":")[2], sql, tally, second)
        return rows[0][0] if rows else None

    def snapshot(self, version: int) -> Snapshot:
        if version not in self._snapshots:
            sql = "SELECT terms, plan_versions, catalogue FROM snapshots WHERE seq = ?"
            [(terms, plan_versions, catalogue)] = self._read(None, sql, version)
            if catalogue not in self._catalogues:
                [(document,)] = self._read(None, "SELECT document FROM catalogues WHERE seq = ?", catalogue)
                self._catalogues[catalogue] = self._open_catalogue(document)
            self._snapshots[version] = Snapshot(
                version,
                msgspec.json.decode(terms, type=Terms),
                msgspec.json.decode(plan_versions),
                self._catalogues[catalogue],
            )
        return self._snapshots[version]
