"""One running Tollbook: a ledger, the surfaces on it, and the upkeep that no request triggers."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any

import aiohttp

from tollbook.access import Access
from tollbook.api import turns
from tollbook.asgi import JSON, Exchange, Message, Receive, Send
from tollbook.clock import now_ms
from tollbook.config.file import Config
from tollbook.core.admit import Admission, AdmitCall
from tollbook.core.flags import PROBE, SetFlag
from tollbook.core.lapse import ReleaseAbandonedCalls
from tollbook.core.terms import DEFAULT
from tollbook.core.upkeep import Attend, ReleaseUnsent
from tollbook.errors import LedgerUnavailable
from tollbook.gateway.app import Gateway
from tollbook.gateway.routing import Routes
from tollbook.gateway.upstream import new_session
from tollbook.home import Home
from tollbook.pulse.server.app import PulseApp
from tollbook.reports.roll_ups import rolling_up
from tollbook.server.settings import Settings
from tollbook.store.keys import Key, Role
from tollbook.store.ledger import Ledger
from tollbook.store.prune import prune
from tollbook.store.runner import Runner
from tollbook.store.sqlite import Sqlite, servers_lock
from tollbook.store.worker import Worker

log = logging.getLogger(__name__)

_TICK_S = 0.25
_TIDY_EVERY_S = 30
_SWEPT_AT_ONCE = 200
_PATIENCE_S = 1.5


class Node:
    def __init__(self, home: Home, config: Config, ledger: Ledger, session: aiohttp.ClientSession) -> None:
        self.stopping = False
        self._session = session
        self._aside = ledger.another()  # for upkeep, which must not hold up charging
        self._worker = Worker(self._aside.database)
        self._settings = Settings(home, config, self._aside)
        self._reachable = True
        self._unsent: list[ReleaseUnsent] = []
        self.runner = Runner(ledger)
        self.runner.on_unclaimed = self._note_unsent
        self.access = Access(ledger.database.another(), config.server.rate_limit, _admin_key())
        self.gateway = Gateway(self.runner, self.access, self._routes())
        self._turns = turns.TurnApi(self.runner, self.access, lambda: self._settings.snapshot)
        self.pulse = PulseApp(self.runner, self.access)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        exchange = Exchange(scope, receive, send)
        if scope["path"].startswith(turns.PREFIX):
            await self._turns.handle(exchange)
        elif scope["path"] not in ("/healthz", "/readyz"):
            await self.gateway.handle(exchange)
        elif scope["path"] == "/readyz" and (self.stopping or self.runner.failing or not self._reachable):
            await exchange.respond(503, [JSON], b'{"status":"unavailable"}')
        else:
            await exchange.respond(200, [JSON], b'{"status":"ok"}')

    async def keep_up(self) -> None:
        """Each chore has a loop of its own, so that a slow one delays no other."""
        chores = [self.access.refresh, self._refresh_settings, self._tend_calls, self._sweep, self.pulse.tend]
        if isinstance(self._aside.database, Sqlite):
            chores.append(partial(self._worker.call, self._aside.database.checkpoint))
        await asyncio.gather(
            *(_every(_TICK_S, chore) for chore in chores),
            *(_every(_TIDY_EVERY_S, chore) for chore in (self._prune, self._roll_up)),
        )

    async def close(self) -> None:
        with suppress(LedgerUnavailable):
            await self.pulse.tend()
        await self.runner.close()
        self.access.close()
        self._worker.close()
        self._aside.database.close()

    def _routes(self) -> Routes:
        return Routes(self._settings.snapshot, self._settings.config.upstreams, self._session)

    async def _refresh_settings(self) -> None:
        if await self._worker.call(self._settings.refresh):
            self.gateway.routes = self._routes()
            self.access.rate_limit = self._settings.config.server.rate_limit

    async def _tend_calls(self) -> None:
        if self.stopping:
            self.gateway.turn_away_waiting()
        await self.gateway.tend(now_ms())

    async def _sweep(self) -> None:
        if self.runner.failing:  # a node that reports itself unready gets no call that would show otherwise
            await self.runner.submit(SetFlag(PROBE))
        while self._unsent:
            await self.runner.submit(self._unsent[0])
            del self._unsent[0]
        while True:
            try:
                due = await self._worker.call(self._aside.due_accounts, _SWEPT_AT_ONCE, within_s=_PATIENCE_S)
            except LedgerUnavailable:
                self._reachable = False
                raise
            self._reachable = True
            await asyncio.gather(*(self.runner.submit(Attend(account)) for account in due))
            if len(due) < _SWEPT_AT_ONCE:
                return

    async def _prune(self) -> None:
        retention_ms = self._settings.config.server.audit_retention_ms
        while await self._worker.call(prune, self._aside.database, now_ms(), retention_ms):
            await asyncio.sleep(0.02)

    async def _roll_up(self) -> None:
        steps = rolling_up(self._aside.database, self._settings.snapshot.terms.timezone)
        while await self._worker.call(next, steps, False):
            await asyncio.sleep(0.02)

    def _note_unsent(self, command: Any, answer: Any) -> None:
        if isinstance(command, AdmitCall) and isinstance(answer, Admission):
            self._unsent.append(ReleaseUnsent(command.account, answer.turn_id, command.id))


async def _every(seconds: float, chore: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(seconds)
        try:
            await chore()
        except LedgerUnavailable:
            pass  # callers are told, and the runner logs it once
        except Exception:
            log.exception("Upkeep failed. This is a bug: please report it.")


def _admin_key() -> dict[bytes, Key]:
    secret = os.environ.get("TOLLBOOK_ADMIN_KEY")
    return (
        {secret.encode(): Key("key_environment", DEFAULT, Role.ADMIN, None, None, DEFAULT, 0)}
        if secret
        else {}
    )


@asynccontextmanager
async def running_node(home: Home, config: Config, ledger: Ledger) -> AsyncIterator[Node]:
    async with AsyncExitStack() as stack:
        if isinstance(ledger.database, Sqlite):
            lock = stack.enter_context(servers_lock(ledger.database.path))
            if lock.try_alone():  # so any call in flight belongs to a server that died
                ledger.run(ReleaseAbandonedCalls())
            lock.share()
        node = Node(home, config, ledger, await stack.enter_async_context(new_session()))
        stack.push_async_callback(node.close)
        stack.callback(asyncio.create_task(node.keep_up()).cancel)
        yield node
