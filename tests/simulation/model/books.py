"""Balances and limits, worked out from the whole history each time. There are no running totals."""

from dataclasses import dataclass, field
from decimal import Decimal

from tests.simulation.model.funds import Funds, Lot
from tests.simulation.model.terms import ENDLESS, ZERO, Price, period


@dataclass(eq=False)
class Turn:
    account: "Account"
    price: Price
    groups: tuple
    accrued: Decimal = ZERO
    reserved: Decimal = ZERO
    uncollected: Decimal = ZERO


@dataclass(eq=False)
class Account:
    plan: str
    groups: tuple = ()
    anchor_day: int = 1
    funds: Funds = field(default_factory=Funds)
    allowance: Lot | None = None
    charges: list = field(default_factory=list)
    unbilled: list = field(default_factory=list)
    turns: list = field(default_factory=list)


class Books:
    def __init__(self, terms):
        self.terms, self.now, self.accounts, self.group_charges = terms, 0, {}, {}

    def renew_allowance(self, account):
        plan, old = self.terms.plans[account.plan], account.allowance
        spent = ZERO
        if old and self.now < old.expires_at:
            spent, old.size = old.spent, ZERO
        if plan.allowance:
            _, end = period(plan.allowance.window, self.now, plan.timezone, account.anchor_day)
            account.allowance = account.funds.add(Lot(plan.allowance.amount, end, spent))

    def limits(self, account):
        """Each as (limit, used, open turns)."""
        plan = self.terms.plans[account.plan]
        for bound in plan.limits:
            start = bound.start(self.now, plan.timezone, account.anchor_day)
            yield bound.amount, sum(x for at, x in account.charges if at >= start), account.turns
        for group in account.groups:
            turns = [t for a in self.accounts.values() for t in a.turns if group in t.groups]
            for bound in self.terms.groups[group]:
                start = bound.start(self.now, self.terms.timezone, 1)
                yield bound.amount, sum(x for at, x in self.group_charges[group] if at >= start), turns

    def room(self, account):
        left = (limit - used - sum(t.reserved for t in turns) for limit, used, turns in self.limits(account))
        return max(ZERO, min(account.funds.free(self.now), min(left, default=ENDLESS)))

    def accrue(self, turn, owed):
        """Use beyond a hold is charged as far as funds and limits allow. The rest is never charged."""
        due = owed - turn.uncollected
        turn.accrued = min(due, turn.reserved + self.room(turn.account))
        turn.uncollected += due - turn.accrued

    def end(self, turn, at):
        turn.account.funds.spend(turn, turn.accrued, self.now)
        turn.account.turns.remove(turn)
        turn.account.charges.append((at, turn.accrued))
        for group in turn.groups:
            self.group_charges[group].append((at, turn.accrued))
