"""Credit lots. Each remembers what every open turn has reserved from it."""

from dataclasses import dataclass, field
from decimal import Decimal

from tests.simulation.model.terms import ZERO


@dataclass(eq=False)
class Lot:
    size: Decimal
    expires_at: float
    spent: Decimal = ZERO
    reserved: dict = field(default_factory=dict)  # by turn

    def free(self, now):
        unused = self.size - self.spent - sum(self.reserved.values())
        return max(ZERO, unused) if now < self.expires_at else ZERO


class Funds:
    def __init__(self):
        self.lots = []

    def add(self, lot):
        self.lots = sorted([*self.lots, lot], key=lambda lot: lot.expires_at)
        return lot

    def free(self, now):
        return sum(lot.free(now) for lot in self.lots)

    def balance(self, now):
        return self.free(now) + sum(sum(lot.reserved.values()) for lot in self.lots)

    def reserve(self, turn, amount, now):
        """Makes the turn's reservation `amount`, from the lots that expire first."""
        for lot in self.lots:
            share = min(amount, lot.free(now) + lot.reserved.get(turn, ZERO))
            lot.reserved[turn] = share
            amount -= share
        assert amount == 0

    def spend(self, turn, amount, now):
        self.reserve(turn, amount, now)
        for lot in self.lots:
            lot.spent += lot.reserved.pop(turn)
