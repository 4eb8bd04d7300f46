"""Whether more work fits a turn's money, and how much of it does."""

from collections.abc import Callable
from decimal import Decimal

from tollbook.core.limits import Gauge
from tollbook.core.money import UNLIMITED, ZERO
from tollbook.core.turn import Turn


class Budget:
    """A turn's room for more work, under its ceiling, its class's `max_cost`, and the gauges."""

    __slots__ = ("gauges", "max_cost", "turn")

    def __init__(self, turn: Turn, gauges: list[Gauge], max_cost: Decimal | None) -> None:
        self.turn = turn
        self.gauges = gauges
        self.max_cost = UNLIMITED if max_cost is None else max_cost

    @property
    def unlimited(self) -> bool:
        return not self.gauges and self.turn.price.ceiling == self.max_cost == UNLIMITED

    def blocker(self, cost: Decimal, units: Decimal = ZERO) -> Gauge | Turn | None:
        """What is in the way now, beside the other work in flight: a gauge, or the turn's own ceiling."""
        turn = self.turn
        held_units, held_cost = turn.meter_with_holds()
        price = self._price(held_units + units, held_cost + cost)
        if price is None:
            return turn
        more = price - turn.uncollected - turn.reserved
        if more > 0:
            for gauge in self.gauges:
                if more > gauge.room:
                    return gauge
        return None

    def obstacle(self, cost: Decimal, units: Decimal = ZERO) -> Gauge | Turn | None:
        """What would still be in the way if all the other work in flight cost nothing."""
        more = self.price_of(cost, units)
        if more is None:
            return self.turn
        return next((gauge for gauge in self.gauges if more > max(ZERO, gauge.room + gauge.held)), None)

    def price_of(self, cost: Decimal, units: Decimal = ZERO) -> Decimal | None:
        """What this much more would add to the turn's charge, or `None` past its ceiling."""
        turn = self.turn
        for hold in turn.holds.values():
            if hold.kind != "model":  # it may enclose this work, and so cannot be waited for
                cost += hold.cost
        price = self._price(turn.units + units, turn.billable_cost + cost)
        return None if price is None else price - turn.uncollected - turn.accrued

    def _price(self, units: Decimal, cost: Decimal) -> Decimal | None:
        price = self.turn.price.uncapped(units, cost)
        return price if price <= self.turn.price.ceiling and cost <= self.max_cost else None


def largest(low: int, high: int, fits: Callable[[int], bool]) -> int:
    """The largest number up to `high` that fits, given that `low` does.

    Searching the price formula, instead of inverting it, leaves that formula in one place.
    """
    while low < high:  # `bisect` stops at 63 bits, and pooled units do not
        middle = (low + high + 1) // 2
        low, high = (middle, high) if fits(middle) else (low, middle - 1)
    return low
