from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.story import at
from tollbook.core.windows import CALENDAR_UNITS, period


@pytest.mark.parametrize(
    ("unit", "zone", "anchor", "now", "start", "end"),
    [
        ("day", "Asia/Tokyo", None, "2027-03-10T14:59:59Z", "2027-03-09T15:00Z", "2027-03-10T15:00Z"),
        ("day", "Asia/Tokyo", None, "2027-03-10T15:00:00Z", "2027-03-10T15:00Z", "2027-03-11T15:00Z"),
        (
            "day",
            "America/New_York",
            None,
            "2027-03-14T12:00Z",
            "2027-03-14T05:00Z",
            "2027-03-15T04:00Z",
        ),  # 23 hours
        (
            "day",
            "America/New_York",
            None,
            "2027-11-07T12:00Z",
            "2027-11-07T04:00Z",
            "2027-11-08T05:00Z",
        ),  # 25 hours
        (
            "day",
            "America/Havana",
            None,
            "2027-03-14T12:00Z",
            "2027-03-14T05:00Z",
            "2027-03-15T04:00Z",
        ),  # no midnight
        ("hour", "Asia/Kolkata", None, "2027-03-10T12:00Z", "2027-03-10T11:30Z", "2027-03-10T12:30Z"),
        ("week", "UTC", None, "2027-03-14T23:59Z", "2027-03-08T00:00Z", "2027-03-15T00:00Z"),  # from Monday
        (
            "week",
            "UTC",
            "2026-01-01",
            "2027-03-10T00:00Z",
            "2027-03-04T00:00Z",
            "2027-03-11T00:00Z",
        ),  # a Thursday
        ("month", "UTC", None, "2027-12-31T23:59Z", "2027-12-01T00:00Z", "2028-01-01T00:00Z"),
        ("month", "UTC", "2027-01-15", "2027-03-14T23:59Z", "2027-02-15T00:00Z", "2027-03-15T00:00Z"),
        ("month", "UTC", "2027-01-31", "2027-02-28T00:00Z", "2027-02-28T00:00Z", "2027-03-31T00:00Z"),
        ("year", "UTC", "2024-02-29", "2027-02-27T00:00Z", "2026-02-28T00:00Z", "2027-02-28T00:00Z"),
    ],
)
def test_periods(unit, zone, anchor, now, start, end):
    assert period(unit, at(now), zone, anchor and date.fromisoformat(anchor)) == (at(start), at(end))


@given(
    st.sampled_from(CALENDAR_UNITS),
    st.integers(at("2020-01-01T00:00Z"), at("2040-01-01T00:00Z")),
    st.sampled_from(
        ["UTC", "America/Santiago", "America/Havana", "Europe/Berlin", "Asia/Kathmandu", "Pacific/Chatham"]
    ),
    st.none() | st.dates(date(2000, 1, 1), date(2050, 1, 1)),
)
def test_periods_tile_time(unit, now, zone, anchor):
    start, end = period(unit, now, zone, anchor)
    assert start <= now < end
    assert period(unit, start, zone, anchor) == period(unit, end - 1, zone, anchor) == (start, end)
    assert period(unit, end, zone, anchor)[0] == end
