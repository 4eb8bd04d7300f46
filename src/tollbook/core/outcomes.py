"""Each turn's outcome, and the count of outcomes that Turn Accounting 6.8 keeps apart from the records.

Nothing here knows of the record writer (CI checks that), so a record that is dropped lowers coverage.
"""

from collections import Counter

from tollbook.core.instants import MINUTE
from tollbook.core.refusal import RECORDED_AS
from tollbook.core.turn import Ending, Turn

# The ending decides the outcome: when something was delivered, when nothing was, and why that is not billed.
ENDINGS = {
    Ending.CLOSED: ("emitted", "interrupted", "interrupted_by_caller"),
    Ending.STOPPED: ("emitted", "refused", "refused_policy"),
    Ending.ABANDONED: ("interrupted", "failed", "failed_system"),
    Ending.PROVIDER_FAILED: ("failed", "failed", "failed_provider"),
    Ending.SYSTEM_FAILED: ("failed", "failed", "failed_system"),
}


def outcome(turn: Turn) -> tuple[str, str | None]:
    """The outcome, and the reason why the turn is not billable, if it is not."""
    if turn.declared:
        said, unbilled = turn.declared
        if said and (unbilled or turn.delivered):
            return said, unbilled
        if said:
            return "interrupted", "interrupted_by_caller"
        return ENDINGS[turn.ending][not turn.delivered], unbilled
    delivered, undelivered, reason = ENDINGS[turn.ending]
    if turn.delivered:
        return delivered, None
    if turn.ending is Ending.STOPPED and turn.refusal:
        reason = RECORDED_AS[turn.refusal]
    return undelivered, reason


def is_billable(turn: Turn) -> bool:
    return turn.delivered and not (turn.declared and turn.declared[1])


def count(counts: Counter[tuple[str, int, str]], turn: Turn, at: int) -> None:
    """Counts are by tenant, minute and outcome."""
    counts[turn.account.partition("/")[0], at - at % MINUTE, outcome(turn)[0]] += 1
