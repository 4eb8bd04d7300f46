"""What an operator declares: windows, bounds, prices and plans. Instants are milliseconds."""

from calendar import monthrange
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from decimal import ROUND_HALF_EVEN, Decimal
from functools import cache
from math import ceil
from zoneinfo import ZoneInfo

ZERO, ENDLESS = Decimal(0), Decimal("Infinity")
SECOND, MINUTE, HOUR, DAY = 1000, 60_000, 3_600_000, 86_400_000
ROLLING = {"90s rolling": 90 * SECOND, "20m rolling": 20 * MINUTE, "5h rolling": 5 * HOUR}

# What every class has
VALIDITY, IDLE, WAIT, MAX_RUNTIME = 5 * MINUTE, 15 * MINUTE, 2 * MINUTE, 30 * MINUTE
MIN_OUTPUT, MAX_CALLS, GRANT = 10, 3, Decimal(60)
WEIGHTS = {"a": Decimal(1), "b": Decimal("0.333333")}


def timestamp(at):
    return f"{datetime.fromtimestamp(at // SECOND, UTC):%Y-%m-%dT%H:%M:%S}.{at % SECOND:03}Z"


def period(window, now, zone, anchor_day):
    """The start and end of the calendar window around `now`."""
    return _period(window, datetime.fromtimestamp(now // SECOND, ZoneInfo(zone)).date(), zone, anchor_day)


@cache
def _period(window, today, zone, anchor_day):
    def opens(day):
        if window == "month":
            return day.day == min(anchor_day, monthrange(day.year, day.month)[1])
        return window == "day" or day.weekday() == 0

    def midnight(days):
        day = next(filter(opens, (today + timedelta(n) for n in days)))
        return int(datetime.combine(day, time(), ZoneInfo(zone)).timestamp()) * SECOND

    return midnight(range(0, -32, -1)), midnight(range(1, 33))


@dataclass(frozen=True)
class Bound:
    amount: Decimal
    window: str

    def __str__(self):
        return f"{self.amount}/{self.window}"

    def start(self, now, zone, anchor_day):
        """The first instant that counts. A rolling window counts whole seconds."""
        if self.window in ROLLING:
            return (now - ROLLING[self.window]) // SECOND * SECOND
        return period(self.window, now, zone, anchor_day)[0]


@dataclass(frozen=True)
class Price:
    per_turn: Decimal = ZERO
    per_unit: Decimal = ZERO
    cost_multiplier: Decimal = ZERO
    block: Decimal | None = None
    minimum: Decimal = ZERO
    ceiling: Decimal = ENDLESS

    def uncapped(self, units, cost):
        if self.block:
            units = ceil(units / self.block) * self.block
        price = max(self.minimum, self.per_turn + self.per_unit * units + self.cost_multiplier * cost)
        return price.quantize(Decimal("1e-12"), ROUND_HALF_EVEN)

    def of(self, units, cost):
        return min(self.ceiling, self.uncapped(units, cost))


@dataclass(frozen=True)
class Plan:
    allowance: Bound | None
    unlimited: bool
    limits: tuple[Bound, ...]
    max_unbilled: Bound
    max_concurrent: int
    shadow: bool
    timezone: str
    call: Price
    chat: Price
    ping: Decimal


@dataclass(frozen=True)
class Terms:
    timezone: str
    plans: dict[str, Plan]
    groups: dict[str, tuple[Bound, ...]]
