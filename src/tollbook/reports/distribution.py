"""Exact percentiles of millions of amounts, in about ten bytes each.

The amounts stay the text that they came as, and are counted in bins by their first four decimal places. Only
the bin that holds a percentile is ever parsed and sorted.
"""

import re
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal

_PLACES = 4
_BIN = re.compile(rf"(\d+(?:\.\d{{1,{_PLACES}}})?)\d*")


class Distribution:
    """Of amounts that are not negative, in their one spelling (`money.text`)."""

    def __init__(self, parts: Iterable["Distribution"] = ()) -> None:
        self._runs: list[tuple[str, int]] = []
        self._bins: Counter[str] = Counter()
        for part in parts:
            self._runs += part._runs
            self._bins.update(part._bins)

    def __len__(self) -> int:
        return self._bins.total()

    def add(self, amounts: str) -> None:
        """The amounts are separated by spaces."""
        self._runs.append((f" {amounts}", 1))
        self._bins.update(_BIN.findall(amounts))

    def remove(self, amounts: str) -> None:
        self._runs.append((f" {amounts}", -1))
        self._bins.subtract(_BIN.findall(amounts))

    def at_ranks(self, ranks: Iterable[int]) -> list[tuple[Decimal, int]]:
        """The amount at each rank, counted from 1 and in rising order, and how many amounts exceed it."""
        bins = iter(sorted(self._bins, key=lambda name: (Decimal(name), len(name))))
        found, size, below, name = [], len(self), 0, None
        for rank in ranks:
            while name is None or below + self._bins[name] < rank:
                below += self._bins[name] if name else 0
                name = next(bins)
            reached = below
            for amount, count in self._within(name):
                reached += count
                if reached >= rank:
                    found.append((amount, size - reached))
                    break
        return found

    def _within(self, name: str) -> list[tuple[Decimal, int]]:
        if len(name.partition(".")[2]) < _PLACES:  # nothing was cut off its amounts
            return [(Decimal(name), self._bins[name])]
        counts: Counter[str] = Counter()
        find = re.compile(rf" {re.escape(name)}\d*").findall
        for amounts, sign in self._runs:
            (counts.update if sign > 0 else counts.subtract)(find(amounts))
        return sorted((Decimal(amount), count) for amount, count in counts.items())
