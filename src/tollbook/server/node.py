"""One running Tollbook: a ledger, the surfaces on it, and the upkeep that no request triggers."""

import asyncio
import fcntl
import logging
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress

import aiohttp

from tollbook.access import Access
from tollbook.asgi import JSON, Exchange, Message, Receive, Send
from tollbook.config.file import Config, load_config
from tollbook.core.books import Books
from tollbook.core.flags import PROBE, SetFlag
from tollbook.core.lapse import ReleaseAbandonedCalls, Sweep
from tollbook.core.snapshot import Snapshot
from tollbook.core.terms import DEFAULT
from tollbook.errors import LedgerUnavailable, TollbookError
from tollbook.gateway.app import Gateway
from tollbook.gateway.routing import Routes
from tollbook.gateway.upstream import new_session
from tollbook.home import Home
from tollbook.store.keys import Key, Role
from tollbook.store.ledger import Ledger
from tollbook.store.runner import Runner
from tollbook.store.sqlite import Database

log = logging.getLogger(__name__)

_TICK_S = 0.25


class Node:
    def __init__(self, home: Home, config: Config, ledger: Ledger, session: aiohttp.ClientSession) -> None:
        self.config = config
        self.stopping = False
        self.runner = Runner(ledger)
        self.access = Access(Database(ledger.database.path), config.server.rate_limit, _admin_key())
        self.gateway = Gateway(self.runner, self.access, Routes(ledger.snapshot(), config.upstreams, session))
        self._home = home
        self._session = session
        self._seen = self._applied = self._config_stamp()

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        exchange = Exchange(scope, receive, send)
        if scope["path"] not in ("/healthz", "/readyz"):
            await self.gateway.handle(exchange)
        elif scope["path"] == "/readyz" and (self.stopping or self.runner.failing):
            await exchange.respond(503, [JSON], b'{"status":"unavailable"}')
        else:
            await exchange.respond(200, [JSON], b'{"status":"ok"}')

    async def keep_up(self) -> None:
        while True:
            await asyncio.sleep(_TICK_S)
            try:
                await self._tick()
            except LedgerUnavailable:
                pass  # the runner has said so, once
            except Exception:
                log.exception("Upkeep failed. This is a bug: please report it.")

    async def _tick(self) -> None:
        runner = self.runner
        self.access.forget()
        await self.gateway.tend(runner.ledger.clock())
        if self.stopping:
            self.gateway.turn_away_waiting()
        await self._reload_if_changed()
        runner.wake_all()
        if runner.failing:
            await runner.submit(SetFlag(PROBE))
        while any(await asyncio.gather(runner.submit(Sweep()), runner.submit(_Prune(runner.ledger)))):
            await self.gateway.tend(runner.ledger.clock())

    async def _reload_if_changed(self) -> None:
        """A file is read once it has stood still for a tick: half a file can be valid, and lack its limits."""
        last, self._seen = self._seen, self._config_stamp()
        if self._seen != last or self._seen == self._applied:
            return
        try:
            config, snapshot = await asyncio.to_thread(self._publish)
        except LedgerUnavailable:
            raise
        except (TollbookError, OSError) as error:
            log.error("Keeping the old settings. %s", error)
        else:
            listening = [
                (c.database, c.server.host, c.server.port, c.server.pulse_port) for c in (config, self.config)
            ]
            if listening[0] != listening[1]:
                log.warning("A new address or database takes effect at the next start.")
            self.gateway.routes = Routes(snapshot, config.upstreams, self._session)
            self.access.rate_limit = config.server.rate_limit
            log.info("Settings reloaded: the terms are at version %d.", snapshot.version)
        self._applied = last

    def _publish(self) -> tuple[Config, Snapshot]:
        config = load_config(self._home.config_path)
        ledger = self._home.connect(self.config)
        with closing(ledger.database):
            return config, ledger.publish(config.terms)

    def _config_stamp(self) -> tuple[int, int, int] | None:
        with suppress(OSError):
            stat = self._home.config_path.stat()
            return stat.st_ino, stat.st_mtime_ns, stat.st_size
        return None


class _Prune:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def decide(self, books: Books, now: int) -> bool:
        return self._ledger.prune(now)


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
        # Every server shares this lock, and the kernel drops it with the process. Whoever can have it
        # alone knows that the calls in flight belong to a server that died.
        lock = os.open(f"{ledger.database.path}-servers", os.O_CREAT | os.O_RDWR, 0o600)
        stack.callback(os.close, lock)
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            ledger.run(ReleaseAbandonedCalls())
        fcntl.flock(lock, fcntl.LOCK_SH)

        node = Node(home, config, ledger, await stack.enter_async_context(new_session()))
        stack.push_async_callback(node.runner.close)
        stack.callback(asyncio.create_task(node.keep_up()).cancel)
        yield node
