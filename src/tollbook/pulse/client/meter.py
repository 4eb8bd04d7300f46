"""What an Action's Calls have used and may still use, against the pool of its grant (Pulse 7.2, 7.3)."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import islice

from tollbook.core.money import EXACT, ZERO
from tollbook.pulse import wire

Amounts = Mapping[str, int | str | Decimal]


def exact(amounts: Amounts) -> wire.Units:
    """A caller's quantities, refused if the wire could not carry them as they are."""
    units = {}
    for unit, amount in amounts.items():
        try:
            units[unit] = EXACT.quantize(EXACT.create_decimal(amount), wire.STEP)
            valid = 0 <= units[unit] <= wire.MAX_QUANTITY
        except (ArithmeticError, TypeError):
            valid = False
        if not valid:
            raise ValueError(f"{unit} must be an int, str or Decimal from 0 to 10^9 with at most 6 places")
    return units


@dataclass(eq=False)
class Tally:
    """One Call."""

    call_id: str
    started_at: str
    signature: str | None = None
    used: wire.Units = field(default_factory=dict)
    accepted: wire.Units = field(default_factory=dict)
    allowed: wire.Units = field(default_factory=dict)
    """The totals up to which it was admitted."""


class Meter:
    def __init__(self, weights: wire.Units) -> None:
        self.weights = weights
        self.running: set[Tally] = set()
        self.changed: dict[Tally, None] = {}
        """Calls with usage that the server has not accepted, oldest first."""
        self._totals: wire.Units = {}
        self._baseline = ZERO

    def check(self, call: Tally, more: wire.Units) -> None:
        if unknown := more.keys() - self.weights.keys():
            raise ValueError(f"This Action Type has no unit {min(unknown)!r}; use {', '.join(self.weights)}")
        if any(total > wire.MAX_QUANTITY for total in wire.add_units(call.used, more).values()):
            raise ValueError("One Call cannot use more than 10^9 of a unit; continue in a new Call")

    def record(self, call: Tally, more: wire.Units) -> None:
        self.check(call, more)
        call.used = wire.add_units(call.used, more)
        self._totals = wire.add_units(self._totals, more)
        self.changed[call] = None

    def cycle(self, *more: wire.Units) -> Decimal:
        """Pooled units since the baseline: a difference of rounded totals, never a rounded difference."""
        return EXACT.subtract(wire.pooled(wire.add_units(self._totals, *more), self.weights), self._baseline)

    def promised(self) -> Iterable[wire.Units]:
        """What each running Call was admitted for and has not used yet."""
        return (wire.excess(call.allowed, call.used) for call in self.running)

    def oldest(self, count: int) -> dict[Tally, wire.Units]:
        return {call: call.used for call in islice(self.changed, count)}

    def accept(self, sent: Mapping[Tally, wire.Units]) -> None:
        for call, units in sent.items():
            call.accepted = units
            del self.changed[call]
            if call.used != units:
                self.changed[call] = None  # To the back, so that busy Calls cannot crowd out the rest.

    def rebase(self, baseline: wire.Units, accepted: wire.Units) -> None:
        """Start a cycle from the server's totals, which include what other workers reported."""
        self._baseline = wire.pooled(baseline, self.weights)
        self._totals = wire.add_units(accepted, *(wire.excess(c.used, c.accepted) for c in self.changed))
