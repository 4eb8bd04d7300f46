"""Looking up history, outside any batch: whose a turn is, and which spans a new rate would change."""

from collections.abc import Iterator
from itertools import groupby

from tollbook.core.account import account_id
from tollbook.store.database import Database

_SLICE = 2000


def owner_of_turn(database: Database, tenant: str, turn_id: str) -> str | None:
    """The account id, for a turn of this tenant, open or ended. One statement, so it cannot end in between."""
    rows = database.rows(
        "SELECT account FROM open_turns WHERE turn_id = ? UNION ALL "
        "SELECT tenant || '/' || account FROM turns WHERE turn_id = ? AND record_type = 'turn'",
        turn_id,
        turn_id,
    )
    return next((account for (account,) in rows if account.startswith(account_id(tenant, ""))), None)


def rated_spans(
    database: Database, condition: str, parameters: list[object]
) -> Iterator[tuple[str, str, list[str]]]:
    """The account, the turn and the spans, for spans with tokens that stood when this began."""
    [(last,)] = database.rows("SELECT max(seq) FROM spans")
    sql = (
        f"SELECT tenant || '/' || account, turn_id, span_id FROM spans WHERE seq > ? AND seq <= ? AND {condition} "
        "AND turn_id IS NOT NULL AND model IS NOT NULL ORDER BY turn_id, seq"
    )
    for start in range(0, last or 0, _SLICE):
        rows = database.rows(sql, start, min(start + _SLICE, last), *parameters)
        for (account, turn_id), spans in groupby(rows, key=lambda row: row[:2]):
            yield account, turn_id, [span_id for _, _, span_id in spans]
