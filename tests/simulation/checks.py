"""What must be true: of each answer, and of the ledger's rows once every turn has ended."""

from collections import Counter, defaultdict
from decimal import Decimal

from tests.simulation.model.terms import ROLLING, period
from tests.simulation.settings import ACCOUNTS, STEADY_GROUP, STEADY_GROUP_LIMITS, STEADY_LIMITS, STEADY_PLAN
from tests.support.story import at


class Disagreement(Exception):
    """The ledger is not as the model, or a promise, says."""


def require(holds, complaint):
    if not holds:
        raise Disagreement(complaint)


def compare(expected, found, path="answer"):
    """Members that the model leaves out are not compared."""
    if isinstance(expected, dict) and isinstance(found, dict):
        for name, value in expected.items():
            compare(value, found.get(name), f"{path}.{name}")
    elif isinstance(expected, list) and len(expected) == len(found):
        for index, value in enumerate(expected):
            compare(value, found[index], f"{path}[{index}]")
    elif expected != (Decimal(found) if found and isinstance(expected, Decimal) else found):
        raise Disagreement(f"{path} is {found}, and the model says {expected}")


def audit(story, books, paid):
    records, movements = story.rows("turns"), story.rows("movements")
    limits_held(records, books.terms.timezone)
    records_are_as_predicted(records, books.records)
    movements_add_up(movements, books)
    each_record_moved_its_charge(records, movements)
    revenue = sum(Decimal(movement["revenue"]) for movement in movements)
    require(revenue == paid, f"revenue is {revenue}, and {paid} was paid")


def limits_held(records, zone):
    """From the records alone, with no prediction."""
    on_plan = [name for name, (plan, _) in ACCOUNTS.items() if plan == STEADY_PLAN]
    in_group = [name for name, (_, groups) in ACCOUNTS.items() if STEADY_GROUP in groups]
    for payers, bounds in ((on_plan, STEADY_LIMITS), (in_group, STEADY_GROUP_LIMITS)):
        charges = [
            (at(r["ended_at"]), Decimal(r["price_charged"])) for r in records if r["payer_id"] in payers
        ]
        charges = [charge for charge in charges if charge[1]]
        for bound in bounds:
            for end, _ in charges:
                rolling = ROLLING.get(bound.window)
                start = end - rolling if rolling else period(bound.window, end, zone, 1)[0]
                total = sum(amount for when, amount in charges if start <= when <= end)
                require(total <= bound.amount, f"{payers} were charged {total} by {end}, past {bound}")


def records_are_as_predicted(records, predicted):
    written = Counter(
        (
            r["record_type"],
            r["payer_id"],
            r["ended_at"],
            Decimal(r["price_charged"]),
            Decimal(r["uncollected"]),
            r["billable"],
        )
        for r in records
        if r["started_at"] or r["price_charged"] != "0"
    )
    extra, missing = written - Counter(predicted), Counter(predicted) - written
    require(
        not extra and not missing, f"records not predicted: {[*extra][:3]}; not written: {[*missing][:3]}"
    )


def movements_add_up(movements, books):
    balances = defaultdict(Decimal)
    for movement in movements:
        balances[movement["account"]] += Decimal(movement["amount"])
        require(
            0 <= balances[movement["account"]] == Decimal(movement["balance"]),
            f"it does not add up: {movement}",
        )
    for name, account in books.accounts.items():
        compare(account.funds.balance, str(balances[name]), f"the sum of {name}'s movements")


def each_record_moved_its_charge(records, movements):
    """Once, and in the record's own transaction."""
    moved = Counter(
        (m["turn_id"], m["transaction_id"], -Decimal(m["amount"])) for m in movements if m["turn_id"]
    )
    charged = Counter(
        (r["turn_id"], r["transaction_id"], Decimal(r["price_charged"])) for r in records if r["started_at"]
    )
    require(moved == charged, f"movements and records differ: {[*(moved - charged), *(charged - moved)][:3]}")
