"""Calls, tokens, cost and charges, by any dimensions. A call counts when it starts, a charge when its turn ends."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import date, timedelta
from decimal import Decimal, localcontext
from typing import Any
from zoneinfo import ZoneInfo

from msgspec import Struct

from tollbook.core.instants import MINUTE, local
from tollbook.core.money import EXACT, ZERO, text
from tollbook.core.terms import Terms
from tollbook.errors import choose_from
from tollbook.reports.selection import Selection
from tollbook.store.database import Database

_QUARTER = 15 * MINUTE  # every time zone's days begin on one, so SQL groups by these and needs no zones
_PERIODS: dict[str, Callable[[date], str]] = {
    "day": date.isoformat,
    "week": lambda day: (day - timedelta(days=day.weekday())).isoformat(),
    "month": lambda day: day.isoformat()[:7],
}
_COLUMNS = {name: name for name in ("model", "upstream", "lane", "account", "plan", "class", "session")}
_COLUMNS["group"] = "group_name"
DIMENSIONS = (*_PERIODS, *_COLUMNS, "tag:NAME")

TOKENS = ("input", "cache_read", "cache_write", "output", "reasoning")
AMOUNTS = ("cost", "charged", "uncollected", "revenue")


class _Source(Struct):
    table: str
    condition: str
    measures: dict[str, str]
    dimensions: Sequence[str] | None = None  # all, unless it lists some


_SOURCES = (
    _Source(
        "spans",
        "span_id NOT IN (SELECT corrects_span_id FROM spans WHERE corrects_span_id IS NOT NULL)",
        {
            "calls": "count(*)",
            **{name: f"sum({name})" for name in TOKENS},
            "unpriced_calls": "count(*) FILTER (WHERE provenance = 'unknown')",
            "estimated_calls": "count(*) FILTER (WHERE provenance = 'estimated')",
            "cost": "decimal_sum(cost)",
        },
    ),
    _Source(
        "turns",
        "TRUE",
        {
            "turns": "count(*) FILTER (WHERE record_type = 'turn')",
            **{name: f"decimal_sum({name})" for name in ("charged", "uncollected", "revenue")},
        },
    ),
    # Credit that was paid for and expired unspent is revenue too.
    _Source(
        "movements", "kind = 'expiry' AND revenue <> '0'", {"revenue": "decimal_sum(revenue)"}, ["account"]
    ),
)

Totals = defaultdict[str, Decimal]


class Report(Struct):
    currency: str
    timezone: str
    by: Sequence[str]
    rows: list[dict[str, Any]]
    total: dict[str, Any]


def spend_report(database: Database, terms: Terms, selection: Selection, by: Sequence[str]) -> Report:
    for dimension in by:
        choose_from("dimension", "tag:NAME" if dimension.startswith("tag:") else dimension, DIMENSIONS)
    zone = ZoneInfo(terms.timezone)
    rows: dict[tuple[Any, ...], Totals] = defaultdict(lambda: defaultdict(Decimal))
    total: Totals = defaultdict(Decimal)
    with database.transaction(write=False), localcontext(EXACT):
        for source in _SOURCES:
            sql, parameters = _query(source, selection, by)
            for row in database.rows(sql, *parameters):
                key = tuple(
                    _PERIODS[name](local(value * _QUARTER, zone).date()) if name in _PERIODS else value
                    for name, value in zip(by, row, strict=False)
                )
                for name, value in zip(source.measures, row[len(by) :], strict=True):
                    for totals in (rows[key], total):
                        totals[name] += Decimal(value or 0)
        ordered = sorted(rows, key=lambda key: [(value is None, value) for value in key])
        listed = [dict(zip(by, key, strict=True)) | _figures(rows[key]) for key in ordered]
        return Report(terms.currency, terms.timezone, by, listed, _figures(total))


def _query(source: _Source, selection: Selection, by: Sequence[str]) -> tuple[str, list[Any]]:
    columns, tags = [], []
    for dimension in by:
        if dimension in _PERIODS:
            columns.append(f"at / {_QUARTER}")
        elif source.dimensions is not None and dimension not in source.dimensions:
            columns.append("NULL")
        elif dimension in _COLUMNS:
            columns.append(_COLUMNS[dimension])
        else:
            columns.append("(SELECT value FROM json_each(tags) WHERE key = ?)")
            tags.append(dimension.removeprefix("tag:"))
    where, parameters = selection.where()
    grouped = f"GROUP BY {', '.join(str(number + 1) for number in range(len(by)))}" if by else ""
    selected = ", ".join([*columns, *source.measures.values()])
    return (
        f"SELECT {selected} FROM {source.table} WHERE {where} AND {source.condition} {grouped}",
        tags + parameters,
    )


def _figures(totals: Totals) -> dict[str, Any]:
    """With unpriced calls the cost is a lower bound, and it is null if nothing of it is known."""
    tokens = {name: int(totals[name]) for name in TOKENS}
    provenance = (
        "unknown" if totals["unpriced_calls"] else "estimated" if totals["estimated_calls"] else "known"
    )
    has_cost = provenance != "unknown" or totals["cost"] != ZERO
    return {
        "turns": int(totals["turns"]),
        "calls": int(totals["calls"]),
        **tokens,
        "tokens": sum(tokens.values()),
        "unpriced_calls": int(totals["unpriced_calls"]),
        "estimated_calls": int(totals["estimated_calls"]),
        **{name: text(totals[name]) for name in AMOUNTS},
        "cost": text(totals["cost"]) if has_cost else None,
        "margin": text(totals["revenue"] - totals["cost"]) if has_cost else None,
        "cost_provenance": provenance,
    }
