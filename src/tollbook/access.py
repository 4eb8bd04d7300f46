"""Who is calling: keys looked up by their secret, each with a rate limit."""

import time

from tollbook.clock import now_ms
from tollbook.store import keys
from tollbook.store.keys import Key
from tollbook.store.sqlite import Database


class Access:
    def __init__(self, database: Database, rate_limit: int, from_environment: dict[bytes, Key]) -> None:
        self.rate_limit = rate_limit
        self._database = database
        self._fixed = from_environment
        self._recent: dict[bytes, Key] = dict(from_environment)
        self._buckets: dict[str, tuple[float, float]] = {}  # requests left, and when

    async def key(self, secret: bytes) -> Key | None:
        key = self._recent.get(secret)
        if key is None and (key := keys.find(self._database, secret)):
            self._recent[secret] = key
        return key if key and key.works_at(now_ms()) else None

    def allows_request(self, key: Key) -> bool:
        """A token bucket that holds one second of requests."""
        now = time.monotonic()
        left, then = self._buckets.get(key.id) or (self.rate_limit, now)
        left = min(self.rate_limit, left + (now - then) * self.rate_limit)
        self._buckets[key.id] = (left - 1 if left >= 1 else left, now)
        return left >= 1

    def forget(self) -> None:
        """Called several times a second, which is how soon a revoked key stops working."""
        self._recent = dict(self._fixed)
        full_since = time.monotonic() - 1
        self._buckets = {key_id: bucket for key_id, bucket in self._buckets.items() if bucket[1] > full_since}
