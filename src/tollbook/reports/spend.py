"""Calls, tokens, cost and charges, by any dimensions. A call counts when it starts, a charge when its turn ends."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from tollbook.core.money import EXACT, text
from tollbook.core.terms import Terms
from tollbook.errors import choose_from
from tollbook.reports.selection import Selection
from tollbook.reports.sources import EXPIRED, FEES, TAG, TOKENS, WORK
from tollbook.reports.sums import PERIODS, Totals, sums, total
from tollbook.store.database import Database

DIMENSIONS = (
    *PERIODS,
    *("model", "upstream", "lane", "account", "group", "plan", "class", "session", "tool", f"{TAG}NAME"),
)


class Report(Struct):
    currency: str
    timezone: str
    by: Sequence[str]
    rows: list[dict[str, Any]]
    total: dict[str, Any]


def spend_report(database: Database, terms: Terms, selection: Selection, by: Sequence[str]) -> Report:
    for name in by:
        choose_from("dimension", f"{TAG}NAME" if name.startswith(TAG) and name != TAG else name, DIMENSIONS)
    columns = ["group_name" if name == "group" else name for name in by]
    with database.transaction(write=False):
        groups = sums(database, terms.timezone, selection, (*WORK, EXPIRED, FEES), columns)
    rows = [dict(zip(by, key, strict=True)) | _figures(totals) for key, totals in groups.items()]
    return Report(terms.currency, terms.timezone, by, rows, _figures(total(groups)))


def cost_of(totals: Totals) -> tuple[str | None, str]:
    """The cost and its provenance. With unpriced calls it is a lower bound, or null if none of it is known."""
    if totals["unpriced_calls"]:
        return text(totals["cost"]) if totals["cost"] else None, "unknown"
    return text(totals["cost"]), "estimated" if totals["estimated_calls"] else "known"


def qualified(amount: str | None, provenance: str, bound: str = "at least") -> str:
    """An amount in words that let neither an estimate nor a bound pass for a measurement."""
    if amount is None:
        return "unknown"
    return {"known": "", "estimated": "about ", "unknown": f"{bound} "}[provenance] + amount


def _figures(totals: Totals) -> dict[str, Any]:
    cost, provenance = cost_of(totals)
    return {
        **{name: int(totals[name]) for name in ("turns", "calls", "tool_runs", *TOKENS)},
        "tokens": sum([int(totals[name]) for name in TOKENS]),
        **{name: int(totals[name]) for name in ("unpriced_calls", "estimated_calls")},
        "cost": cost,
        **{name: text(totals[name]) for name in ("charged", "uncollected", "revenue")},
        "margin": cost and text(EXACT.subtract(totals["revenue"], totals["cost"])),
        "cost_provenance": provenance,
    }
