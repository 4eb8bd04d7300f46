"""Limits and their windows. A window follows from the clock, a time zone and an anchor day: nothing resets."""

import calendar
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from zoneinfo import ZoneInfo

from msgspec import Struct

from tollbook.core.instants import HOUR, MINUTE, instant, local
from tollbook.core.money import text

CALENDAR_UNITS = ("minute", "hour", "day", "week", "month", "year")
_DEFAULT_ANCHOR = date(2024, 1, 1)  # a Monday, and the first day of a month and a year


class Limit(Struct, frozen=True):
    amount: Decimal
    window: str  # a calendar unit, or a rolling window as it was written: "5h rolling"
    rolling_ms: int | None = None

    def __str__(self) -> str:
        return f"{text(self.amount)}/{self.window}"


def period(unit: str, now: int, zone: str, anchor: date | None) -> tuple[int, int]:
    """The start and the end of the calendar period that holds `now`."""
    return _period(unit, now - now % MINUTE, zone, anchor or _DEFAULT_ANCHOR)


@lru_cache(maxsize=4096)
def _period(unit: str, minute: int, zone: str, anchor: date) -> tuple[int, int]:
    there = local(minute, ZoneInfo(zone))
    if unit == "minute":
        return minute, minute + MINUTE
    if unit == "hour":
        start = minute - there.minute * MINUTE
        return start, start + HOUR
    first, following = _days(unit, there.date(), anchor)
    if minute >= midnight(following, zone):  # the clocks went back across midnight
        first, following = _days(unit, following, anchor)
    return midnight(first, zone), midnight(following, zone)


def midnight(day: date, zone: str) -> int:
    return instant(datetime.combine(day, time(), ZoneInfo(zone)))


def _days(unit: str, today: date, anchor: date) -> tuple[date, date]:
    if unit == "day":
        return today, today + timedelta(days=1)
    if unit == "week":
        first = today - timedelta(days=(today - anchor).days % 7)
        return first, first + timedelta(days=7)
    length = 12 if unit == "year" else 1
    month = today.year * 12 + today.month - 1
    month -= (month - (anchor.month - 1)) % length
    if _anchored(month, anchor) > today:
        month -= length
    return _anchored(month, anchor), _anchored(month + length, anchor)


def _anchored(months_since_year_0: int, anchor: date) -> date:
    """The anchor's day in that month, or the month's last day if it is shorter."""
    year, month = divmod(months_since_year_0, 12)
    return date(year, month + 1, min(anchor.day, calendar.monthrange(year, month + 1)[1]))
