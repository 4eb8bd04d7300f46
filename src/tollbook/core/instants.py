"""An instant is a whole number of milliseconds since 1970, in UTC."""

from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
NEVER = 2**62

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


def instant(moment: datetime) -> int:
    return (moment - _EPOCH) // _MILLISECOND


def local(at: int, zone: tzinfo = UTC) -> datetime:
    return (_EPOCH + at * _MILLISECOND).astimezone(zone)


@lru_cache(maxsize=1024)
def timestamp(at: int) -> str:
    """RFC 3339 with milliseconds, such as `2027-01-02T03:04:05.678Z`."""
    return local(at).isoformat(timespec="milliseconds")[:-6] + "Z"
