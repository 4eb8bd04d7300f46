"""The ledger's rows, one JSON object each, in the order in which they were written."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import msgspec

from tollbook.core.instants import timestamp
from tollbook.core.money import micros
from tollbook.reports.selection import Selection
from tollbook.store.sqlite import Database

_encode = msgspec.json.Encoder().encode

_SPAN_COLUMNS = (
    *("span_id", "turn_id", "corrects_span_id", "tenant", "account", "class", "session", "upstream", "model"),
    *("lane", "status", "response_id", "provenance", "cost"),
)
_BUCKETS = ("input", "cache_read", "cache_write", "output", "reasoning")
_MOVEMENT_COLUMNS = (
    *("seq", "transaction_id", "tenant", "account", "kind", "amount", "balance", "revenue", "turn_id", "ref"),
)


def turns(database: Database, selection: Selection, currency: str) -> Iterator[bytes]:
    for (record,) in _select(database, "turns", selection, "record"):
        yield record.encode()


def spans(database: Database, selection: Selection, currency: str) -> Iterator[bytes]:
    for started_at, ended_at, *values in _select(
        database, "spans", selection, "at", "ended_at", *_SPAN_COLUMNS, *_BUCKETS
    ):
        span = dict(zip(_SPAN_COLUMNS, values, strict=False))
        span["cost_micro_usd"] = micros(Decimal(span["cost"])) if span["cost"] and currency == "USD" else None
        span["currency"] = currency
        span["started_at"], span["ended_at"] = timestamp(started_at), timestamp(ended_at)
        span["tokens"] = dict(zip(_BUCKETS, values[len(_SPAN_COLUMNS) :], strict=True), tool_io=None)
        yield _encode(span)


def movements(database: Database, selection: Selection, currency: str) -> Iterator[bytes]:
    for at, *values in _select(database, "movements", selection, "at", *_MOVEMENT_COLUMNS):
        yield _encode(dict(zip(_MOVEMENT_COLUMNS, values, strict=True), currency=currency, at=timestamp(at)))


def _select(database: Database, table: str, selection: Selection, *columns: str) -> Iterator[Any]:
    """Read in slices, each in a transaction of its own: a slow reader must not hold back checkpoints."""
    where, parameters = selection.where()
    [(last,)] = database.rows(f"SELECT coalesce(max(seq), 0) FROM {table}")
    sql = f"SELECT {', '.join(columns)} FROM {table} WHERE seq > ? AND seq <= ? AND {where} ORDER BY seq"
    for start in range(0, last, 2000):
        yield from database.rows(sql, start, min(start + 2000, last), *parameters)
