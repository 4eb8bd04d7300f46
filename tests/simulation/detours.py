"""Ways round the faults in `test_known_faults.py`. When one is mended, delete its detour: the model is ready."""

from tests.simulation.model.actions import merged, pooled, totals_of
from tests.simulation.model.terms import ZERO


def undercuts_turns(account, plan):
    """Whether the plan's allowance leaves the account with less than its open turns have reserved."""
    return bool(account.funds.shortfall(plan.allowance.amount if plan.allowance else ZERO))


def overshoots_old_grant(action, seq, calls):
    """Whether a Report on an older grant takes a live Action's meter past its reservation."""
    if action is None or action.ended_at or seq == action.seq:
        return False
    units = pooled(totals_of(merged(action.meter, calls)))
    return action.price.of(units, ZERO) - action.uncollected > action.reserved


def is_late_for_stopped_turn(turn, call_id):
    """Whether this is about a lost call, of a turn that a refusal has ended since."""
    return turn.stopped and turn.ended_at is not None and call_id in turn.lost


def sweep_needed_at(books, until):
    """When to sweep, so that no Action's lapse is noticed together with a gateway turn that was due before it."""
    return min(
        (
            turn.due_at
            for turn in books.open_turns()
            if not turn.backdated
            and any(other.backdated and turn.due_at <= other.due_at <= until for other in turn.account.turns)
        ),
        default=None,
    )
