"""The ledger's rows, one JSON object each, in the order in which they were written."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import msgspec

from tollbook.core.instants import timestamp
from tollbook.core.money import micros
from tollbook.reports.selection import Selection
from tollbook.store.database import Database

_encode = msgspec.json.Encoder().encode

_SLICE = 2000
_SPAN_COLUMNS = (
    *("span_id", "turn_id", "corrects_span_id", "tenant", "account", "class", "session", "upstream", "model"),
    *("lane", "status", "response_id", "provenance", "cost"),
)
_BUCKETS = ("input", "cache_read", "cache_write", "output", "reasoning")
_MOVEMENT_COLUMNS = (
    *("seq", "transaction_id", "tenant", "account", "kind", "amount", "balance", "revenue", "turn_id", "ref"),
)


def turns(database: Database, selection: Selection, currency: str) -> Iterator[bytes]:
    for (record,) in select(database, "turns", selection, "record"):
        yield record.encode()


def spans(database: Database, selection: Selection, currency: str) -> Iterator[bytes]:
    for started_at, ended_at, *values in select(
        database, "spans", selection, "at", "ended_at", *_SPAN_COLUMNS, *_BUCKETS
    ):
        span = dict(zip(_SPAN_COLUMNS, values, strict=False))
        span["cost_micro_usd"] = micros(Decimal(span["cost"])) if span["cost"] and currency == "USD" else None
        span["currency"] = currency
        span["started_at"], span["ended_at"] = timestamp(started_at), timestamp(ended_at)
        span["tokens"] = dict(zip(_BUCKETS, values[len(_SPAN_COLUMNS) :], strict=True), tool_io=None)
        yield _encode(span)


def movements(database: Database, selection: Selection, currency: str) -> Iterator[bytes]:
    for at, *values in select(database, "movements", selection, "at", *_MOVEMENT_COLUMNS):
        yield _encode(dict(zip(_MOVEMENT_COLUMNS, values, strict=True), currency=currency, at=timestamp(at)))


def select(database: Database, table: str, selection: Selection, *columns: str) -> Iterator[Any]:
    """In slices, so that memory stays flat however long the ledger is."""
    where, parameters = selection.where()
    sql = f"SELECT {', '.join(columns)} FROM {table} WHERE seq >= ? AND seq < ? AND {where} ORDER BY seq"
    with database.reading_in_slices():
        [(first, last)] = database.rows(
            f"SELECT (SELECT min(seq) FROM {table}), (SELECT max(seq) FROM {table})"
        )
        for start in range(first or 1, (last or 0) + 1, _SLICE):
            yield from database.rows(sql, start, min(start + _SLICE, last + 1), *parameters)
