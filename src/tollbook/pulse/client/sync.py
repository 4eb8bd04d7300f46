"""The blocking front. One background thread runs the async client, so heartbeats go on while callers work.

Any thread may use any of these objects. Each method does what its namesake in `aio` does.
"""

import asyncio
import ssl
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from threading import Thread
from typing import Any, Literal, Self, TypeVar

from tollbook.pulse import wire
from tollbook.pulse.client.aio import AsyncAction, AsyncCall, AsyncClient
from tollbook.pulse.client.exchange import Timing
from tollbook.pulse.client.meter import Amounts

T = TypeVar("T")


class _Background:
    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self._thread = Thread(target=self.loop.run_forever, name="tollbook-pulse", daemon=True)
        self._thread.start()

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self.loop).result()

    def call(self, function: Callable[[], T]) -> T:
        async def work() -> T:
            return function()

        return self.wait(work())

    def stop(self) -> None:
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()


class Client:
    """A gateway's connection to one charging server. Create it after any `fork`."""

    def __init__(
        self,
        url: str,
        key: str,
        *,
        tenant: str = "default",
        tls: str | Path | ssl.SSLContext | None = None,
        schema_version: Literal[1, 2] = 2,
        timing: Timing | None = None,
    ) -> None:
        self._client = AsyncClient(
            url, key, tenant=tenant, tls=tls, schema_version=schema_version, timing=timing
        )
        self._background = _Background()

    def set_key(self, key: str) -> None:
        self._client.set_key(key)

    def authorise(
        self,
        account: str,
        action_type: str,
        *,
        action_id: str | None = None,
        estimate: Amounts | None = None,
        parent: str | None = None,
        scope: str | None = None,
    ) -> "Action":
        opening = self._client.authorise(
            account, action_type, action_id=action_id, estimate=estimate, parent=parent, scope=scope
        )
        return Action(self._background.wait(opening), self._background)

    def close(self) -> None:
        if not self._background.loop.is_closed():
            try:
                self._background.wait(self._client.aclose())
            finally:
                self._background.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Action:
    """An open Action. Leaving its `with` block closes it."""

    def __init__(self, action: AsyncAction, background: _Background) -> None:
        self.id = action.id
        self._action = action
        self._background = background

    @property
    def grant(self) -> wire.GrantAnswer | None:
        return self._action.grant

    @property
    def outcome(self) -> wire.Ended | wire.Stop | wire.Settled | None:
        return self._action.outcome

    def check(self) -> None:
        self._background.call(self._action.check)

    @contextmanager
    def call(self, /, **most: int | str | Decimal) -> Iterator["Call"]:
        admission = self._action.call(**most)
        call = self._background.wait(admission.__aenter__())
        try:
            yield Call(call, self._background)
        finally:
            self._background.wait(admission.__aexit__(None, None, None))

    def close(self) -> bool:
        return self._background.wait(self._action.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._background.wait(self._action.__aexit__())


class Call:
    """One admitted piece of work, such as a request to a model."""

    def __init__(self, call: AsyncCall, background: _Background) -> None:
        self._call = call
        self._background = background

    def reserve(self, /, **most: int | str | Decimal) -> None:
        self._background.wait(self._call.reserve(**most))

    def record(self, /, **used: int | str | Decimal) -> None:
        self._background.call(lambda: self._call.record(**used))

    def sign(self, signature: str) -> None:
        self._call.sign(signature)
