"""A batch on PostgreSQL: lock its accounts, then its groups and pools; load, decide, write and commit.

READ COMMITTED is enough, because everything that bounds money is read after its owner's lock is held.
"""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from decimal import localcontext
from typing import Any, TypeVar

from tollbook import clock
from tollbook.core import limits
from tollbook.core.account import group_id
from tollbook.core.books import Books, Command
from tollbook.core.money import EXACT
from tollbook.errors import BrokenInvariant, LedgerUnavailable
from tollbook.ids import new_id
from tollbook.store import writer
from tollbook.store.ledger import Ledger
from tollbook.store.postgres import bulk
from tollbook.store.postgres.connection import LEDGER_LOCK, NOW, WRITER_SETTINGS, Postgres, Unreachable
from tollbook.store.postgres.prefetch import Prefetch, lock_of
from tollbook.store.reader import Reader
from tollbook.store.tables import STATE_TABLES
from tollbook.store.transactor import Decide, NotLoaded

T = TypeVar("T")

PATIENCE_S = 1.5  # for one batch, so that its callers hear within two seconds
_MOST_PASSES = 200

# Every read and delete here is by key, whatever the statistics of a table that churns may suggest.
_PLANNER = ("enable_seqscan", "enable_bitmapscan", "enable_hashjoin", "enable_mergejoin", "jit")
_BEGIN = (
    f"BEGIN ISOLATION LEVEL READ COMMITTED; SELECT {WRITER_SETTINGS.format(idle='2s')}, "
    + "".join(f"set_config('{name}', 'off', true), " for name in _PLANNER)
    + f"set_config('lock_timeout', '2s', true), pg_advisory_xact_lock_shared({LEDGER_LOCK})"
).encode()
_HEADER = f"{NOW}, (SELECT max(seq) FROM snapshots), (SELECT version FROM tollbook_format)".encode()


class PostgresTransactor:
    def __init__(self, ledger: Ledger, database: Postgres, on_unclaimed: Callable[[Any], None]) -> None:
        self._ledger = ledger
        self._database = database
        self._prefetch = Prefetch()
        self._reader = Reader(self._prefetch.read, ledger.open_catalogue)
        self._on_unclaimed = on_unclaimed
        # Each commit also writes its serial under this name, which tells later whether it happened.
        self._writer = f"writer:{new_id(0)}"
        self._serial = 0
        # The serial and result of a commit that went unanswered.
        self._in_doubt: tuple[int, Any] | None = None
        self._terms_version = 0
        self._fetched_twice = True  # the last batch did, so the next will probably have to

    @property
    def in_doubt(self) -> bool:
        return self._in_doubt is not None

    async def run(self, commands: Sequence[Command[Any]], decide: Decide[T]) -> tuple[T, bool]:
        try:
            async with asyncio.timeout(PATIENCE_S):
                return await self._run(commands, decide)
        except TimeoutError:
            raise LedgerUnavailable(f"The ledger at {self._database.name} did not answer in time.") from None

    async def _run(self, commands: Sequence[Command[Any]], decide: Decide[T]) -> tuple[T, bool]:
        if (earlier := self._in_doubt) and await self._was_committed(earlier[0]):
            self._on_unclaimed(earlier[1])  # its callers were told that it failed
        try:
            return await self._transact(commands, decide)
        except Unreachable:
            raise
        except LedgerUnavailable:  # a connection that had gone stale, or one that was cut: try a new one
            if (doubted := self._in_doubt) and await self._was_committed(doubted[0]):
                return doubted[1], True
            return await self._transact(commands, decide)

    def close(self) -> None:
        self._database.close()

    async def _was_committed(self, serial: int) -> bool:
        """This takes the writer's own lock, so it waits for the doubted transaction to end either way.

        It also commits a write, and so returns only once a synchronous standby has everything before it.
        """

        def check(books: Books, now: int) -> bool:
            last = books.flags.get(self._writer) or 0
            books.flags.put(last, self._writer)
            return last >= serial

        committed, _ = await self._transact((), check, marks_itself=False)
        self._in_doubt = None
        return committed

    async def _transact(
        self, commands: Sequence[Command[Any]], decide: Decide[T], marks_itself: bool = True
    ) -> tuple[T, bool]:
        try:
            books, result = await self._decide(commands, decide)
            statements = writer.statements(books, self._writer)
            if statements and marks_itself:
                self._serial += 1
                statements.append((STATE_TABLES["flags"].upsert, [(self._writer, str(self._serial))]))
                self._in_doubt = self._serial, result
            await self._database.run_soon(*[bulk.for_each(sql, rows) for sql, rows in statements], b"COMMIT")
        except LedgerUnavailable:
            self._database.close()
            raise
        except Exception:  # a command failed, or the database said no: there is no doubt about that
            self._in_doubt = None if marks_itself else self._in_doubt
            with suppress(LedgerUnavailable):
                await self._database.run_soon(b"ROLLBACK")
            raise
        finally:
            self._database.in_transaction = False
        if marks_itself:
            self._in_doubt = None
        return result, bool(statements)

    async def _decide(self, commands: Sequence[Command[Any]], decide: Decide[T]) -> tuple[Books, T]:
        prefetch = self._prefetch
        accounts = {account for command in commands for account in _accounts(command)}
        now = await self._begin(commands, accounts)
        books = None
        for passes in range(_MOST_PASSES):
            with localcontext(EXACT), suppress(NotLoaded):
                books = books or Books(self._reader, self._terms_version)
                books.begin(new_id(now))
                if passes or self._fetched_twice:
                    _read_limits(books, accounts, now)
                self._fetched_twice = passes > 0
                if not prefetch.missing:
                    deciding, books = books, None  # whatever happens, they have been written in
                    return deciding, decide(deciding, now)
            held = max(map(lock_of, prefetch.locked), default=(False, -(2**63)))
            if all(lock_of(owner) > held for owner in prefetch.to_lock):
                now = await self._fetch(b"")
            else:  # taking these now could deadlock: start again, with every lock in order
                books, now = None, await self._begin(commands, prefetch.locked | prefetch.to_lock)
        raise BrokenInvariant("a batch never stopped asking for more to read")

    async def _begin(self, commands: Sequence[Command[Any]], owners: Iterable[str]) -> int:
        prefetch = self._prefetch
        prefetch.begin()
        for owner in owners:
            prefetch.want_owner(owner)
        for command in commands:
            for table, key in _reads(command):
                prefetch.want(None, STATE_TABLES[table].select, key)
        own_lock = b", pg_advisory_xact_lock(%d)" % lock_of(self._writer)[1]
        return await self._fetch((b"ROLLBACK;" if self._database.in_transaction else b"") + _BEGIN + own_lock)

    async def _fetch(self, begin: bytes) -> int:
        """One round trip: take the locks that are wanted, then read the clock and whatever is missing."""
        prefetch = self._prefetch
        locks = ",".join([str(key) for _, key in sorted(map(lock_of, prefetch.to_lock))])
        asked = prefetch.take_missing()
        prefetch.locked |= prefetch.to_lock
        prefetch.to_lock = set()
        lock = f"SELECT count(pg_advisory_xact_lock(key)) FROM unnest('{{{locks}}}'::bigint[]) key"
        found = await self._database.run_soon(
            begin, lock.encode() if locks else b"", bulk.select_all(_HEADER, asked)
        )
        self._database.in_transaction = True
        (now, terms_version, found_format), results = bulk.read_all(found)
        self._database.check_format(found_format)
        for (sql, parameters), rows in zip(asked.items(), results, strict=True):
            prefetch.store(sql, parameters, rows)
        self._terms_version = terms_version
        clock.follow(now)
        return self._ledger.clock()


def _accounts(command: Command[Any]) -> Sequence[str]:
    """Commands name the accounts that they expect to touch. One that does not is only slower."""
    account = getattr(command, "account", None)
    return (account,) if isinstance(account, str) else getattr(command, "accounts", ())


def _reads(command: Command[Any]) -> Sequence[tuple[str, tuple[str, ...]]]:
    """Likewise the rows that they expect to read: those in `reads`, or else the open turn in `turn_id`."""
    reads: Sequence[tuple[str, tuple[str, ...]]] | None = getattr(command, "reads", None)
    if reads is None and (turn_id := getattr(command, "turn_id", None)):
        return [("open_turns", (account, turn_id)) for account in _accounts(command)]
    return reads or ()


def _read_limits(books: Books, accounts: Iterable[str], now: int) -> None:
    """Find the groups and windows of these accounts before deciding, which spares the batch a wasted pass."""
    for account_id in accounts:
        with suppress(NotLoaded):
            if account := books.accounts.get(account_id):
                for name in account.groups:
                    with suppress(NotLoaded):
                        books.group(group_id(account.tenant, name))
                limits.gauges(books, account, account.groups, True, now)
