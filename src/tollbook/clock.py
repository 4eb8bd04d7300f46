"""The time, in milliseconds. Where a database keeps the time for several nodes, this follows it."""

import time

_ahead_of_monotonic: int | None = None


def now_ms() -> int:
    if _ahead_of_monotonic is None:
        return time.time_ns() // 1_000_000
    return time.monotonic_ns() // 1_000_000 + _ahead_of_monotonic


def follow(database_now: int) -> None:
    """From here on, this machine's own wall clock counts for nothing."""
    global _ahead_of_monotonic
    _ahead_of_monotonic = database_now - time.monotonic_ns() // 1_000_000
