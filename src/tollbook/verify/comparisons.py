"""The tests that need more than one row, as queries on the worksheet."""

from tollbook.core.instants import HOUR
from tollbook.verify.worksheet import Comparison


def _differ(one: str, other: str) -> str:
    return f"decimal_sub(coalesce({one}, '0'), coalesce({other}, '0')) GLOB '*[1-9]*'"


def _is_known(turn_id: str) -> str:
    return (
        f"(EXISTS (SELECT 1 FROM records WHERE turn_id = {turn_id}) "
        f"OR EXISTS (SELECT 1 FROM open_turns WHERE turn_id = {turn_id}))"
    )


def _moved(condition: str) -> str:
    return f"(SELECT count(*) FROM movements m WHERE m.turn_id = it.turn_id AND {condition})"


_RECORDS = "SELECT * FROM records"
_TURNS = f"{_RECORDS} WHERE is_turn"
_SPANS = "SELECT 'span ' || span_id AS place, * FROM spans"
_MOVEMENTS = "SELECT kind || ' of turn ' || turn_id AS place, * FROM movements"
_RESOLUTION = "kind IN ('charge', 'release')"
_OF_A_TURN = "kind IN ('charge', 'release', 'correction')"
_HAS_CHILD = "EXISTS (SELECT 1 FROM records child WHERE child.parent = records.turn_id)"
_WITH_CORRECTIONS = (
    "(SELECT it.{0} AS {0} UNION ALL SELECT {0} FROM records WHERE original = it.turn_id AND NOT is_turn)"
)
_COST_DIFFERS = _differ(
    f"(SELECT decimal_sum(cost) FROM {_WITH_CORRECTIONS.format('cost')})",
    f"(SELECT decimal_sum(cost) FROM spans WHERE turn_id IN {_WITH_CORRECTIONS.format('turn_id')} "
    "AND NOT EXISTS (SELECT 1 FROM spans later WHERE later.corrects = spans.span_id))",
)
# A span that came with a correction is dated when it was reported, which says nothing of when it ran.
_SPENT_AFTERWARDS = """EXISTS (
    SELECT 1 FROM spans WHERE turn_id = it.turn_id AND at > it.at AND cost IS NOT '0'
    AND at NOT IN (SELECT at FROM records WHERE original = it.turn_id AND NOT is_turn)
)"""
_PAYERS = """
    SELECT 'account ' || payer AS place, * FROM payers
    LEFT JOIN (SELECT payer, decimal_sum(charged) AS recorded FROM records GROUP BY payer) USING (payer)
    LEFT JOIN (SELECT payer, decimal_sum(amount) AS moved FROM movements GROUP BY payer) USING (payer)
"""
_HOURS = f"""
    SELECT outcome || ' turns in the hour from ' || strftime('%Y-%m-%dT%H:%MZ', hour / 1000, 'unixepoch') AS place,
        sum(turns) AS unrecorded
    FROM (
        SELECT * FROM outcomes UNION ALL
        SELECT substr(payer, 1, instr(payer, '/') - 1), at - at % {HOUR}, outcome, -1 FROM records WHERE is_turn
    ) GROUP BY tenant, hour, outcome
"""

WITHOUT_ORIGINAL = "NOT EXISTS (SELECT 1 FROM records WHERE turn_id = it.original)"
CORRECTIONS = f"{_RECORDS} WHERE NOT is_turn"


def among_records(idempotency_window_ms: int) -> list[Comparison]:
    return [
        Comparison(
            "T6",
            "SELECT rowid, * FROM records",
            "EXISTS (SELECT 1 FROM records WHERE turn_id = it.turn_id AND rowid < it.rowid)",
            "an earlier record has the same turn_id",
        ),
        Comparison(
            "T13",
            CORRECTIONS,
            "EXISTS (SELECT 1 FROM records WHERE turn_id = it.original AND payer <> it.payer)",
            "it corrects another payer's turn",
        ),
        Comparison(
            "T19",
            f"{_RECORDS} WHERE key IS NOT NULL",
            "EXISTS (SELECT 1 FROM records WHERE payer = it.payer AND key = it.key "
            "AND (submitted_at, turn_id) < (it.submitted_at, it.turn_id) "
            f"AND coalesce(it.started_at, it.at) < submitted_at + {idempotency_window_ms})",
            "an earlier turn of this payer has the same idempotency key, within the window",
        ),
    ]


WITH_THE_LEDGER = [
    Comparison(
        "T9",
        f"{_SPANS} WHERE turn_id IS NOT NULL",
        f"NOT {_is_known('it.turn_id')}",
        "its turn is neither open nor recorded, and it is not reported as an orphan",
    ),
    Comparison("T9", f"{_TURNS} AND NOT {_HAS_CHILD}", _COST_DIFFERS, "its cost is not that of its spans"),
    Comparison("T10", f"{_TURNS} AND {_HAS_CHILD}", _COST_DIFFERS, "its cost is not that of its own spans"),
    Comparison(
        "T10",
        f"{_TURNS} AND parent IS NOT NULL",
        f"NOT {_is_known('it.parent')}",
        "its parent does not exist",
    ),
    Comparison(
        "T11",
        _TURNS,
        "EXISTS (SELECT 1 FROM spans WHERE turn_id = it.turn_id AND status = 'delivered' AND model IS NOT NULL "
        f"AND NOT EXISTS (SELECT 1 FROM {_WITH_CORRECTIONS.format('models')} "
        "WHERE instr(models, char(10) || model || char(10))))",
        "a model served it that is not in models_used",
    ),
    Comparison("T13", CORRECTIONS, WITHOUT_ORIGINAL, "the record that it corrects does not exist"),
    Comparison(
        "T13",
        f"{_SPANS} WHERE corrects IS NOT NULL",
        "(SELECT count(*) FROM spans WHERE span_id = it.corrects) <> 1 "
        "OR (SELECT count(*) FROM spans WHERE corrects = it.corrects) <> 1",
        "it is not the one replacement of one span",
    ),
    Comparison("T15", f"{_TURNS} AND outcome = 'refused'", _SPENT_AFTERWARDS, "work began after its refusal"),
    Comparison("T16", _HOURS, "unrecorded <> 0", "the count of outcomes and that of records differ"),
    Comparison(
        "T17",
        _RECORDS,
        _differ(
            "decimal_sub('0', it.charged)",
            f"(SELECT decimal_sum(amount) FROM movements WHERE turn_id = it.turn_id AND {_OF_A_TURN} "
            "AND payer = it.payer AND at = it.at)",
        ),
        "its payer's balance did not move by price_charged when it ended",
    ),
    Comparison(
        "T17",
        _PAYERS,
        f"{_differ('charged', 'recorded')} OR {_differ('reported', 'recorded')} OR {_differ('balance', 'moved')}",
        "its running totals or its report differ from its records and movements",
    ),
    Comparison(
        "T20",
        f"{_TURNS} AND outcome = 'refused' AND started_at IS NULL",
        f"{_SPENT_AFTERWARDS} OR {_moved(_OF_A_TURN)}",
        "it was refused at admission, and went on to spend",
    ),
    Comparison(
        "T21",
        f"{_TURNS} AND gated AND started_at IS NOT NULL",
        f"{_moved(_RESOLUTION)} <> 1",
        "it does not have exactly one charge or release",
    ),
    Comparison(
        "T21",
        f"{_MOVEMENTS} WHERE {_OF_A_TURN}",
        "NOT EXISTS (SELECT 1 FROM records WHERE turn_id = it.turn_id) "
        "OR EXISTS (SELECT 1 FROM open_turns WHERE turn_id = it.turn_id)",
        "its turn is still open, or has no record",
    ),
    Comparison(
        "T23",
        f"{_TURNS} AND gated AND started_at IS NOT NULL AND outcome = 'failed' AND NOT billable",
        "NOT " + _moved("kind = 'release' AND amount = '0'"),
        "it failed, and its reservation was not released",
    ),
    Comparison(
        "T24",
        f"{_RECORDS} WHERE gated AND (started_at IS NOT NULL OR NOT is_turn)",
        "NOT " + _moved(f"{_OF_A_TURN} AND m.transaction_id = it.transaction_id"),
        "no movement of its payer's balance has its transaction_id",
    ),
]
