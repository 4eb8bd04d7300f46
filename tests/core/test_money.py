from datetime import time
from decimal import Decimal as D
from decimal import FloatOperation, Inexact

import pytest

from tollbook.core.money import micros, parse_amount, round_charge, text
from tollbook.core.price import Band, Price

pytestmark = pytest.mark.usefixtures("exact")


def test_arithmetic_raises_rather_than_round():
    with pytest.raises(Inexact):
        D(1) / 3
    with pytest.raises(FloatOperation):
        D(0.5)  # noqa: RUF032
    assert D(10) ** 40 + D("1e-30") - D(10) ** 40 == D("1e-30")


@pytest.mark.parametrize(
    ("amount", "rounded"),
    [("0.0000000000005", "0"), ("0.0000000000015", "0.000000000002"), ("0.00000000000251", "0.000000000003")],
)
def test_a_charge_rounds_half_to_even_at_twelve_places(amount, rounded):
    assert text(round_charge(D(amount))) == rounded


@pytest.mark.parametrize(
    ("amount", "spelt"), [("1.50", "1.5"), ("1E+3", "1000"), ("1E-9", "0.000000001"), ("-0.00", "0")]
)
def test_an_amount_has_one_spelling(amount, spelt):
    assert text(D(amount)) == spelt


@pytest.mark.parametrize(
    "bad", ["-1", "-0", "NaN", "Infinity", "1e15", "0.0000000000001", "1,5", "", 1.5, True, None]
)
def test_what_is_not_an_amount_is_refused(bad):
    with pytest.raises(ValueError, match="amount"):
        parse_amount(bad)


def test_micros_are_a_rounded_view():
    assert [micros(D(cost)) for cost in ("0.0000005", "0.0000015", "1.25")] == [0, 2, 1_250_000]


FULL = Price(
    per_turn=D("0.1"),
    per_unit=D("0.01"),
    block=D(10),
    cost_multiplier=D("1.5"),
    minimum=D("0.25"),
    ceiling=D(2),
)


@pytest.mark.parametrize(
    ("units", "cost", "price"),
    [
        ("0", "0", "0.25"),  # the minimum
        ("20", "0", "0.3"),  # two whole blocks
        ("20.000001", "0", "0.4"),  # a third block, barely begun
        ("20", "1", "1.8"),
        ("20", "2", "2"),  # the ceiling
    ],
)
def test_the_price_formula(units, cost, price):
    assert FULL.of(D(units), D(cost)) == D(price)


@pytest.mark.parametrize(
    ("hour", "rate", "band"), [(21, "3", None), (22, "1", "night"), (5, "1", "night"), (6, "3", None)]
)
def test_a_band_may_cross_midnight(hour, rate, band):
    price = Price(per_unit=D(3), minimum=D(7), bands=(Band("night", time(22), time(6), per_unit=D(1)),))
    assert price.at(time(hour)) == (Price(per_unit=D(rate), minimum=D(7)), band)
