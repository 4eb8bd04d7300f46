from decimal import Decimal
from fractions import Fraction
from math import floor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tollbook.pulse import wire


def pooled(weights, **totals):
    return wire.pooled(wire.read_units(totals), wire.read_units(weights))


def test_appendix_c_to_the_digit():
    weights = {"tokens_in": "0.333333", "tokens_out": "2.5"}
    assert pooled(weights, tokens_in="10", tokens_out="4.666669") == Decimal("15.000003")
    assert pooled(weights, tokens_in="15", tokens_out="7.8") == Decimal("24.499995")
    assert pooled(weights, tokens_in="18", tokens_out="10.1") == Decimal("31.249994")


def test_each_unit_is_rounded_half_up_before_the_sum():
    assert pooled({"a": "0.5", "b": "0.5"}, a="0.000001", b="0.000001") == Decimal("0.000002")
    assert pooled({"a": "0.499999"}, a="0.000001") == 0


@settings(derandomize=True, database=None)
@given(st.integers(0, 10**12), st.integers(0, 10**23))
def test_pooling_is_exact_across_the_domain(weight_millionths, total_millionths):
    expected = Fraction(floor(Fraction(weight_millionths * total_millionths, 10**6) + Fraction(1, 2)), 10**6)
    assert pooled({"u": f"{weight_millionths}e-6"}, u=f"{total_millionths}e-6") == expected


def test_merge_keeps_the_greater_and_excess_is_what_it_adds():
    held, reported = (
        wire.read_units({"a": "5", "b": "1", "c": "2"}),
        wire.read_units({"a": "4", "b": "100.5"}),
    )
    assert wire.write_units(wire.merge_units(held, reported)) == {"a": "5", "b": "100.5", "c": "2"}
    assert wire.write_units(wire.excess(reported, held)) == {"b": "99.5"}


@pytest.mark.parametrize(
    ("epoch_ms", "timestamp"),
    [
        (0, "1970-01-01T00:00:00.000Z"),
        (1_801_387_800_007, "2027-01-31T09:30:00.007Z"),
        (253_402_300_799_999, "9999-12-31T23:59:59.999Z"),
    ],
)
def test_timestamps_round_trip(epoch_ms, timestamp):
    assert wire.write_time(epoch_ms) == timestamp
    assert wire.read_time(timestamp) == epoch_ms


def test_every_reason_and_code_has_its_row():
    assert list(wire.REFUSALS) == list(wire.RefusalReason)
    assert list(wire.HTTP_STATUS) == list(wire.ErrorCode)
