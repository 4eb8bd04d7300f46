"""What the core reads: running totals and working state, never history."""

from collections.abc import Callable
from decimal import Decimal
from typing import TypeVar

import msgspec

from tollbook.core.books import Key
from tollbook.core.snapshot import Catalogue, Snapshot
from tollbook.core.terms import Terms
from tollbook.store.sqlite import Database
from tollbook.store.tables import STATE_TABLES

V = TypeVar("V")

# Takes the document of a catalogue that was stored in the ledger, or `None` for the installed one.
OpenCatalogue = Callable[[str | None], Catalogue]


class Reader:
    def __init__(self, database: Database, open_catalogue: OpenCatalogue) -> None:
        self._rows = database.rows
        self._open_catalogue = open_catalogue
        self._catalogues: dict[int | None, Catalogue] = {None: open_catalogue(None)}
        self._snapshots: dict[int, Snapshot] = {}

    def load(self, table: str, key: Key, kind: type[V]) -> V | None:
        rows = self._rows(STATE_TABLES[table].select, *key)
        return msgspec.json.decode(rows[0][0], type=kind) if rows else None

    def open_turn_ids(self, account: str) -> list[str]:
        return [
            turn_id for (turn_id,) in self._rows("SELECT turn_id FROM open_turns WHERE account = ?", account)
        ]

    def account_ids(self, tenant: str) -> list[str]:
        rows = self._rows(
            "SELECT account FROM accounts WHERE account > ? AND account < ? ORDER BY account",
            f"{tenant}/",
            f"{tenant}0",
        )
        return [account for (account,) in rows]  # "0" follows "/", so that range is the tenant's ids

    def due_accounts(self, now: int, limit: int) -> list[str]:
        rows = self._rows(
            "SELECT account FROM accounts WHERE due_at <= ? ORDER BY due_at LIMIT ?", now, limit
        )
        return [account for (account,) in rows]

    def credit_by_ref(self, account: str, ref: str) -> Decimal | None:
        rows = self._rows(
            "SELECT amount FROM movements WHERE kind = 'credit' AND tenant = ? AND account = ? AND ref = ?",
            *account.split("/", 1),
            ref,
        )
        return Decimal(rows[0][0]) if rows else None

    def mark_before(self, tally: str, second: int) -> tuple[int, Decimal] | None:
        rows = self._rows(
            "SELECT second, total FROM tally_marks WHERE tally = ? AND second < ? ORDER BY second DESC LIMIT 1",
            tally,
            second,
        )
        return (rows[0][0], Decimal(rows[0][1])) if rows else None

    def mark_from(self, tally: str, second: int) -> int | None:
        first: int | None = self._rows(
            "SELECT min(second) FROM tally_marks WHERE tally = ? AND second >= ?", tally, second
        )[0][0]
        return first

    def latest_version(self) -> int:
        return self._rows("SELECT max(seq) FROM snapshots")[0][0] or 0

    def snapshot(self, version: int | None = None) -> Snapshot:
        version = version or self.latest_version()
        if version not in self._snapshots:
            [(terms, plan_versions, catalogue)] = self._rows(
                "SELECT terms, plan_versions, catalogue FROM snapshots WHERE seq = ?", version
            )
            if catalogue not in self._catalogues:
                [(document,)] = self._rows("SELECT document FROM catalogues WHERE seq = ?", catalogue)
                self._catalogues[catalogue] = self._open_catalogue(document)
            self._snapshots[version] = Snapshot(
                version,
                msgspec.json.decode(terms, type=Terms),
                msgspec.json.decode(plan_versions),
                self._catalogues[catalogue],
            )
        return self._snapshots[version]
