"""Reads for a batch, fetched in bulk.

The core reads one value at a time, and a round trip for each would be slow. So here a read never waits: one
that has not been fetched is noted and raises `NotLoaded`. The batch is decided again once all such have been.
"""

import hashlib
from collections import defaultdict
from functools import lru_cache
from typing import Any

from tollbook.core.instants import NEVER
from tollbook.core.limits import CHARGED, UNBILLED
from tollbook.store.database import Row
from tollbook.store.reader import MARK_BEFORE
from tollbook.store.tables import STATE_TABLES
from tollbook.store.transactor import NotLoaded

Read = tuple[str, Row]  # a statement and its parameters
Lock = tuple[bool, int]  # locks are taken in this order: accounts, then groups and pools

_MOST_REMEMBERED = 50_000


@lru_cache(maxsize=_MOST_REMEMBERED)
def lock_of(owner: str) -> Lock:
    digest = hashlib.blake2b(owner.encode(), digest_size=8).digest()
    return _is_shared(owner), int.from_bytes(digest, signed=True)


def _is_shared(owner: str) -> bool:
    return "#" in owner.partition("/")[0]


class Prefetch:
    def __init__(self) -> None:
        self._marks_read: dict[str, dict[Row, None]] = {}  # by owner, in its last transaction
        self._window_start = NEVER  # the last that anyone asked for: most accounts share their windows
        self.begin()

    def begin(self) -> None:
        self.fetched: dict[Read, list[Row]] = {}
        self.missing: set[Read] = set()
        self.locked: set[str] = set()
        self.to_lock: set[str] = set()
        if len(self._marks_read) > _MOST_REMEMBERED:
            self._marks_read.clear()

    def read(self, owner: str | None, sql: str, *parameters: Any) -> list[Row]:
        if sql is MARK_BEFORE and owner:
            self._marks_read.setdefault(owner, {})[parameters] = None
        rows = self.fetched.get((sql, parameters))
        if rows is None:
            if sql is MARK_BEFORE and parameters[1] != NEVER:
                self._window_start = parameters[1]
            self.want(owner, sql, parameters)
            raise NotLoaded
        return rows

    def want(self, owner: str | None, sql: str, parameters: Row) -> None:
        """What is read under an owner is always read after that owner's lock was taken."""
        self.missing.add((sql, parameters))
        if owner is not None:
            self.want_owner(owner)

    def want_owner(self, owner: str) -> None:
        """Its lock, and what is nearly always read next: its row and its tallies."""
        if owner in self.locked or owner in self.to_lock:
            return
        self.to_lock.add(owner)
        self.missing.add((STATE_TABLES["group_totals" if _is_shared(owner) else "accounts"].select, (owner,)))
        charged = f"{CHARGED}:{owner}"
        usual = [(charged, NEVER), (charged, self._window_start), (f"{UNBILLED}:{owner}", NEVER)]
        self.missing.update([(MARK_BEFORE, each) for each in (*usual, *self._marks_read.pop(owner, ()))])

    def take_missing(self) -> dict[str, list[Row]]:
        by_statement: defaultdict[str, list[Row]] = defaultdict(list)
        for sql, parameters in self.missing - self.fetched.keys():
            by_statement[sql].append(parameters)
        self.missing = set()
        return by_statement

    def store(self, sql: str, asked: list[Row], numbered_rows: list[Row]) -> None:
        found: list[list[Row]] = [[] for _ in asked]
        for row in numbered_rows:
            found[row[0] - 1].append(row[1:])
        self.fetched.update(zip([(sql, parameters) for parameters in asked], found, strict=True))
