"""A temporary database for the tests that compare rows. It spills to disk, so memory stays flat."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

import apsw
import apsw.sqlite_extra

from tollbook.core.instants import instant
from tollbook.core.money import ZERO
from tollbook.store.database import Row
from tollbook.verify.findings import FORM, Findings
from tollbook.verify.reading import Seen, amount, read_record
from tollbook.verify.rules import RULES

_TABLES = """
    PRAGMA journal_mode = OFF;
    PRAGMA cache_size = -32000;
    CREATE TABLE records (
        place, turn_id, is_turn, original, parent, payer, key, submitted_at, started_at, at,
        gated, outcome, billable, charged, cost, transaction_id, models
    );
    CREATE TABLE spans (span_id, turn_id, corrects, at, cost, model, status);
    CREATE TABLE movements (turn_id, payer, kind, amount, at, transaction_id);
    CREATE TABLE outcomes (tenant, hour, outcome, turns);
    CREATE TABLE open_turns (turn_id PRIMARY KEY);
    CREATE TABLE payers (payer PRIMARY KEY, balance, charged, reported);
    BEGIN;
"""
_INDEXES = """
    CREATE INDEX records_by_id ON records (turn_id);
    CREATE INDEX corrections ON records (original) WHERE NOT is_turn;
    CREATE INDEX children ON records (parent) WHERE parent IS NOT NULL;
    CREATE INDEX keyed ON records (payer, key) WHERE key IS NOT NULL;
    CREATE INDEX spans_by_turn ON spans (turn_id);
    CREATE INDEX spans_by_id ON spans (span_id);
    CREATE INDEX replacements ON spans (corrects) WHERE corrects IS NOT NULL;
    CREATE INDEX movements_by_turn ON movements (turn_id);
"""


class Comparison(NamedTuple):
    test: str
    among: str  # a query for the rows that it speaks of, called `it`, each with a `place`
    wrong: str  # a condition
    problem: str


class Worksheet:
    def __init__(self, findings: Findings) -> None:
        self.findings = findings
        self._connection = apsw.Connection("")
        apsw.sqlite_extra.load(self._connection, "decimal")
        self._connection.execute(_TABLES).fetchall()

    def close(self) -> None:
        self._connection.close()

    def add(self, table: str, rows: Iterable[Row]) -> None:
        if rows := list(rows):
            self._connection.executemany(
                f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows
            )

    def add_record(self, place: str, line: bytes) -> Seen | None:
        """Test what a record can fail by itself, and keep what the comparisons need."""
        findings = self.findings
        try:
            record, missing = read_record(line)
        except ValueError as error:
            findings.check(FORM, False, place, str(error))
            return None
        findings.check(FORM, not missing, place, f"it lacks {', '.join(missing)}")
        for test, applies, rule in RULES:
            if applies(record):
                findings.checked(test)
                for problem in rule(record):
                    findings.fail(test, place, problem)
        self.add("records", [_record_row(place, record)])
        return record

    def index(self) -> None:
        self._connection.execute(_INDEXES).fetchall()

    def count(self, among: str) -> int:
        return int(self._connection.execute(f"SELECT count(*) FROM ({among})").get)

    def compare(self, comparisons: Iterable[Comparison]) -> None:
        for test, among, wrong, problem in comparisons:
            self.findings.checked(test, self.count(among))
            for (place,) in self._connection.execute(f"SELECT place FROM ({among}) AS it WHERE {wrong}"):
                self.findings.fail(test, str(place), problem)


def _record_row(place: str, record: Seen) -> Row:
    is_turn, key = record.record_type == "turn", record.idempotency_key
    return (
        place,
        record.turn_id,
        is_turn,
        record.turn_id if is_turn else record.corrects_turn_id,
        record.parent_turn_id,
        f"{record.tenant}/{record.payer_id}",
        key if is_turn else None,
        *map(_instant, (record.submitted_at, record.started_at, record.ended_at)),
        record.gate_mode != "absent",
        str(record.outcome),
        record.billable is True,
        f"{amount(record.price_charged) or ZERO:f}",
        f"{amount(record.cost_total) or ZERO:f}",
        str(record.transaction_id),
        "".join([f"\n{served.model}\n" for served in record.models_used]),
    )


def _instant(moment: datetime | None) -> int | None:
    return None if moment is None else instant(moment)
