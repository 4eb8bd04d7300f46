"""Maps of units, as a meter holds them and as the wire spells them."""

from collections.abc import Mapping
from decimal import Decimal

from tollbook.core.money import EXACT, ZERO, text

Units = dict[str, Decimal]


def add_units(*maps: Mapping[str, Decimal]) -> Units:
    totals: Units = {}
    for units in maps:
        for unit, quantity in units.items():
            totals[unit] = EXACT.add(totals.get(unit, ZERO), quantity)
    return totals


def merge_units(held: Mapping[str, Decimal], reported: Mapping[str, Decimal]) -> Units:
    """The greater of each pair: a stale or repeated Report moves nothing."""
    return {**held, **{unit: max(quantity, held.get(unit, ZERO)) for unit, quantity in reported.items()}}


def excess(units: Mapping[str, Decimal], over: Mapping[str, Decimal]) -> Units:
    """How far each quantity is above its counterpart: what a max-merge would add. Empty if none is."""
    return {
        unit: EXACT.subtract(quantity, floor)
        for unit, quantity in units.items()
        if quantity > (floor := over.get(unit, ZERO))
    }


def read_units(spelled: Mapping[str, str]) -> Units:
    """The amounts in a map that has passed the parser."""
    return {unit: Decimal(quantity) for unit, quantity in spelled.items()}


def write_units(units: Mapping[str, Decimal]) -> dict[str, str]:
    return {unit: text(quantity) for unit, quantity in units.items()}
