"""What Pulse keeps beside the records: its audit rows, each gateway's clock, reductions and unsettled use."""

from collections.abc import Iterator
from typing import Any

import msgspec

from tollbook.core.instants import timestamp
from tollbook.reports.export import select
from tollbook.reports.selection import Selection
from tollbook.store.database import Database
from tollbook.store.tables import LOG_TABLES

_NESTED = ("evidence", "calls")


def logged(database: Database, table: str, selection: Selection) -> Iterator[dict[str, Any]]:
    columns = LOG_TABLES[table]
    for values in select(database, table, selection, *columns):
        row = dict(zip(columns, values, strict=True))
        yield (
            row
            | {"at": timestamp(row["at"])}
            | {name: msgspec.json.decode(row[name]) for name in _NESTED if row.get(name)}
        )


def gateways(database: Database, selection: Selection) -> list[dict[str, Any]]:
    """Skew is the gateway's clock less ours, so the time that a request spent on its way counts as slowness."""
    where, parameters = selection.where()
    rows = database.rows(
        "SELECT gateway, count(*), count(*) FILTER (WHERE status <> 200), max(at), count(skew_ms), "
        f"min(skew_ms), CAST(avg(skew_ms) AS BIGINT), max(skew_ms) FROM pulse_audit WHERE {where} "
        "GROUP BY gateway ORDER BY gateway",
        *parameters,
    )
    names = (
        "gateway",
        "requests",
        "errors",
        "last_seen",
        "skew_samples",
        "skew_min_ms",
        "skew_mean_ms",
        "skew_max_ms",
    )
    return [dict(zip(names, row, strict=True)) | {"last_seen": timestamp(row[3])} for row in rows]
