"""A running total that can say how much of it falls in any window, without reading its history."""

from decimal import Decimal
from typing import Protocol

from tollbook.core.instants import SECOND
from tollbook.core.money import ZERO


class Marks(Protocol):
    """The stored marks of every tally: its total at the end of each second in which it changed."""

    def mark_before(self, tally: str, second: int) -> tuple[int, Decimal] | None: ...

    def mark_from(self, tally: str, second: int) -> int | None: ...


class Tally:
    """A window's sum is the total now, less the total when the window began.

    That holds for any window, so a limit that is added or moved today counts what was already spent.
    """

    __slots__ = ("_bases", "_marks", "name", "new_marks", "second", "total")

    def __init__(self, name: str, marks: Marks, latest: tuple[int, Decimal] | None) -> None:
        self.name = name
        self.second, self.total = latest or (0, ZERO)
        self.new_marks: dict[int, Decimal] = {}
        self._marks = marks
        self._bases: dict[str, tuple[int, Decimal]] = {}

    def add(self, amount: Decimal, at: int) -> None:
        second = max(self.second, at // SECOND)  # marks stay in order even if the clock does not
        if second != self.second:
            self._bases = {window: base for window, base in self._bases.items() if base[0] <= second}
        self.second = second
        self.total += amount
        self.new_marks[second] = self.total

    def since(self, start: int, window: str) -> Decimal:
        """The sum from `start` on. The whole second that holds `start` counts."""
        first = start // SECOND
        if self.second < first:
            return ZERO
        base = self._bases.get(window)
        if base is None or base[0] != first:
            base = self._bases[window] = first, self._total_before(first)
        return self.total - base[1]

    def first_change_since(self, start: int) -> int | None:
        """The end of the earliest second from `start` on in which it changed."""
        first = start // SECOND
        second = self._marks.mark_from(self.name, first)
        if second is None:
            second = next((second for second in self.new_marks if second >= first), None)
        return None if second is None else (second + 1) * SECOND

    def _total_before(self, first: int) -> Decimal:
        for second in reversed(self.new_marks):
            if second < first:
                return self.new_marks[second]
        mark = self._marks.mark_before(self.name, first)
        return mark[1] if mark else ZERO
