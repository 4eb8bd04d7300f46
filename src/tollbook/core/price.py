"""The one price formula. It sizes holds and it settles charges, always on a turn's cumulative meter."""

from datetime import time
from decimal import Decimal

from msgspec import Struct, field, structs

from tollbook.core.money import UNLIMITED, ZERO, round_charge, round_up_to


class Band(Struct, frozen=True):
    """A time of day with its own price. What it leaves out stays as the price has it."""

    id: str
    start: time = field(name="from")
    end: time = field(name="to")
    per_turn: Decimal | None = None
    per_unit: Decimal | None = None
    cost_multiplier: Decimal | None = None
    minimum: Decimal | None = None
    flat: Decimal | None = None

    def covers(self, moment: time) -> bool:
        if self.start < self.end:
            return self.start <= moment < self.end
        return moment >= self.start or moment < self.end


class Price(Struct, frozen=True, omit_defaults=True):
    per_turn: Decimal = ZERO
    per_unit: Decimal = ZERO
    block: Decimal | None = None
    cost_multiplier: Decimal = ZERO
    minimum: Decimal = ZERO
    ceiling: Decimal = UNLIMITED
    flat: Decimal | None = None
    bands: tuple[Band, ...] = ()

    def uncapped(self, units: Decimal, cost: Decimal) -> Decimal:
        """The price before the ceiling. Work is admitted only while this stays under the ceiling."""
        if self.flat is not None:
            return self.flat
        if self.block:
            units = round_up_to(units, self.block)
        return round_charge(
            max(self.minimum, self.per_turn + self.per_unit * units + self.cost_multiplier * cost)
        )

    def of(self, units: Decimal, cost: Decimal) -> Decimal:
        return min(self.ceiling, self.uncapped(units, cost))

    def at(self, moment: time) -> "tuple[Price, str | None]":
        """The price in force at a local time of day, and the id of the band that set it."""
        band = next((band for band in self.bands if band.covers(moment)), None)
        own = {name: getattr(band, name, None) for name in self.__struct_fields__}
        changed = {name: value for name, value in own.items() if value is not None}
        return structs.replace(self, bands=(), **changed), band.id if band else None
