"""Switches that hold for the whole ledger."""

from msgspec import Struct

from tollbook.core.books import Books

DRAINING = "draining"  # the operator's command: Pulse opens nothing new, and stops what is open
MOVED = "moved"  # the ledger was migrated to another database, and this copy must not be used
PROBE = "probe"  # means nothing: it is written to learn whether the ledger can be written


class SetFlag(Struct):
    name: str
    on: bool = True

    def decide(self, books: Books, now: int) -> None:
        if self.on:
            books.flags.put(now, self.name)
        else:
            books.flags.drop(self.name)
