"""The provider's side of an admitted call: sending it, passing the reply on, and noting what each attempt used."""

import asyncio
import logging
import re
from contextlib import closing

from tollbook.asgi import Exchange, Headers
from tollbook.clock import now_ms
from tollbook.core.admit import Admission
from tollbook.core.entries import SpanStatus
from tollbook.core.settle import Attempt
from tollbook.core.turn import Ending
from tollbook.gateway.problem import TURN_HEADER, Problem
from tollbook.gateway.upstream import Link, Lost, NotSent, Reply, read_whole
from tollbook.providers.api import Meter, Request
from tollbook.providers.sse import EventStream, EventTooLarge

log = logging.getLogger(__name__)

LARGEST_REPLY = 128 * 2**20
_STEPS_DOWN = 3
# The rest describe the operator's own account with the provider, or a connection that ends here.
_RELAYED_HEADERS = (
    "content-type",
    "request-id",
    "x-request-id",
    "retry-after",
    "retry-after-ms",
    "x-should-retry",
)
_MODELS_OWN_CAP = re.compile(
    rb"at most (\d{3,7}) completion tokens|> (\d{3,7}), which is the maximum allowed"
)


class Outbound:
    """What goes upstream, apart from the cap."""

    __slots__ = ("headers", "link", "query", "request")

    def __init__(self, link: Link, request: Request, query: str, headers: dict[str, str]) -> None:
        self.link = link
        self.request = request
        self.query = query
        self.headers = headers

    async def send(self, path: str, body: bytes) -> Reply:
        return await self.link.send(type(self.request), path, self.query, self.headers, body)


class Relay:
    """After `run`, the caller has had everything but the last bytes, which `finish` sends."""

    def __init__(
        self,
        exchange: Exchange,
        outbound: Outbound,
        admission: Admission,
        known_caps: dict[tuple[str, str], int],
    ) -> None:
        self.attempts: list[Attempt] = []
        self.ending = Ending.CLOSED
        self.problem: Problem | None = None
        self.cap = admission.cap
        self._exchange = exchange
        self._outbound = outbound
        self._admission = admission
        self._known_caps = known_caps
        self._meter: Meter | None = None
        self._sent_at = 0
        self._status = 0
        self._headers: Headers = []
        self._last_bytes = b""

    async def run(self) -> None:
        """However this ends, `attempts` and `ending` tell of it."""
        name = self._outbound.link.name
        try:
            await self._call()
        except NotSent as error:
            self._note("rejected", Ending.PROVIDER_FAILED)
            self._fail(502, "upstream_unreachable", f"The upstream {name} could not be reached ({error}).")
        except (Lost, EventTooLarge) as error:
            self._note_broken(Ending.PROVIDER_FAILED)
            status = 504 if "Timeout" in str(error) else 502
            self._fail(status, "upstream_lost", f"The upstream {name} did not finish its reply ({error}).")
        except asyncio.CancelledError:
            self._note_broken(Ending.STOPPED)
            self._fail(504, "max_runtime", "The call was stopped before it finished.")
        except Exception:
            log.exception("Relaying a call failed. This is a bug: please report it.")
            self._note_broken(Ending.SYSTEM_FAILED)
            self._fail(500, "internal", "Tollbook failed while relaying this call.")

    async def finish(self) -> None:
        if self.problem:
            await self.problem.send(self._exchange, type(self._outbound.request))
        elif self._exchange.started:
            await self._exchange.write(self._last_bytes, last=True)
        else:
            await self._exchange.respond(self._status, self._headers, self._last_bytes)

    async def _call(self) -> None:
        outbound, request = self._outbound, self._outbound.request
        if request.ask.cap is None:
            self.cap = min(self.cap, self._known_caps.get((outbound.link.name, request.ask.model), self.cap))
        for steps_left in range(_STEPS_DOWN, -1, -1):
            self._sent_at = now_ms()
            with closing(
                await outbound.send(request.path, request.body(self.cap, self._admission.most_uses))
            ) as reply:
                self._read_head(reply)
                if reply.status < 300:
                    await self._deliver(reply)
                    return
                error = await read_whole(reply, LARGEST_REPLY)
            self._pass_error(reply.status, error)
            if not (
                steps_left
                and reply.status == 400
                and request.objects_to_our_cap(error)
                and self._step_down(error)
            ):
                return

    def _read_head(self, reply: Reply) -> None:
        self._status = reply.status
        self._headers = [(TURN_HEADER, self._admission.turn_id.encode())]
        if self.cap != self._outbound.request.ask.cap:
            self._headers.append((b"x-tollbook-output-cap", b"%d" % self.cap))
        if self._admission.most_uses:
            self._headers.append((b"x-tollbook-tool-uses", b"%d" % self._admission.most_uses))
        for name in _RELAYED_HEADERS:
            if value := reply.headers.get(name):
                self._headers.append((name.encode(), value.encode("ascii", "replace")))

    async def _deliver(self, reply: Reply) -> None:
        meter = self._meter = self._outbound.request.meter(self.cap)
        if reply.headers.get("content-type", "").startswith("text/event-stream"):
            if not await self._stream(reply, meter):
                self._note_broken(Ending.ABANDONED)
                return
        else:
            self._last_bytes = await read_whole(reply, LARGEST_REPLY)
            meter.read_body(self._last_bytes)
        if meter.failed:
            self._note_broken(Ending.PROVIDER_FAILED, "provider_error")
        else:
            self._note(
                "delivered", Ending.ABANDONED if self._exchange.has_hung_up() else Ending.CLOSED, meter
            )

    async def _stream(self, reply: Reply, meter: Meter) -> bool:
        """Returns whether it read to the end. It does so even for a caller who has gone, for the true count."""
        exchange, events = self._exchange, EventStream(meter)
        aborts = self._admission.turn_class.on_disconnect == "abort"
        watcher = asyncio.ensure_future(self._close_on_hang_up(reply)) if aborts else None
        await exchange.start(
            reply.status, [*self._headers, (b"cache-control", b"no-cache"), (b"x-accel-buffering", b"no")]
        )
        try:
            while chunk := await reply.read():
                if whole_events := events.feed(chunk):
                    await exchange.write(whole_events)
        except Lost:
            if not (watcher and watcher.done()):
                raise
        finally:
            aborted = watcher is not None and not watcher.cancel()
        if not aborted:
            self._last_bytes = events.finish()
        return not aborted

    async def _close_on_hang_up(self, reply: Reply) -> None:
        await self._exchange.hang_up()
        reply.close()

    def _pass_error(self, status: int, error: bytes) -> None:
        link = self._outbound.link
        is_free = status < 500 and self._outbound.request.is_free_rejection(error)
        self._note("rejected" if is_free else "provider_error", Ending.PROVIDER_FAILED)
        self._last_bytes = (
            error.replace(link.key.encode(), b"[key]") if link.key and len(link.key) > 8 else error
        )
        if status == 401:  # its body quotes part of the operator's key, and the caller's own key is fine
            self._fail(502, "upstream_key", f"The upstream {link.name} rejected Tollbook's own key for it.")
        elif status < 400:
            self._fail(
                502, "upstream_redirect", f"The upstream {link.name} redirected the call. Correct its url."
            )

    def _step_down(self, error: bytes) -> bool:
        """Lower a cap that we added: to the limit that the provider named, or else by half."""
        found = _MODELS_OWN_CAP.search(error)
        if found and (allowed := int(found[1] or found[2])) < self.cap:
            self.cap = self._known_caps[self._outbound.link.name, self._outbound.request.ask.model] = allowed
            return True
        named = [
            int(number) for number in re.findall(rb"\b\d{3,7}\b", error) if 512 <= int(number) < self.cap
        ]
        lower = max(named, default=self.cap) // 2
        if lower < self._admission.turn_class.min_output:
            return False
        self.cap = lower
        return True

    def _note_broken(self, ending: Ending, undelivered: SpanStatus = "lost") -> None:
        """A call that relayed any output, or that its caller walked away from, counts as delivered."""
        meter = self._meter
        if ending is Ending.ABANDONED or (undelivered == "lost" and self._exchange.has_hung_up()):
            self._note("delivered", Ending.ABANDONED, meter or self._outbound.request.meter(self.cap))
        elif meter and self._exchange.started and meter.guess_output():
            self._note("delivered", ending, meter)
        else:
            self._note(undelivered, ending, meter if meter and meter.reported else None)

    def _note(self, status: SpanStatus, ending: Ending, meter: Meter | None = None) -> None:
        attempt = Attempt(status, self._sent_at, now_ms())
        if meter:
            attempt.usages, attempt.response_id, attempt.tool_calls = (
                meter.usages(),
                meter.response_id,
                meter.tool_calls,
            )
        self.attempts.append(attempt)
        self.ending = ending

    def _fail(self, status: int, code: str, message: str) -> None:
        log.warning("Turn %s: %s", self._admission.turn_id, message)
        self.problem = Problem(status, code, message, self._admission.turn_id)
