"""The gateway's front door: from an HTTP request to a call, and the calls that are running."""

import asyncio
from collections.abc import Mapping

from tollbook.access import Access
from tollbook.asgi import BodyTooLarge, CallerLeft, Exchange
from tollbook.clock import now_ms
from tollbook.core.admit import AdmitCall
from tollbook.core.settle import RenewCalls
from tollbook.errors import LedgerUnavailable
from tollbook.gateway import call, caller
from tollbook.gateway.call import Running
from tollbook.gateway.problem import Problem, ledger_down
from tollbook.gateway.relay import Outbound, Relay
from tollbook.gateway.routing import Routes
from tollbook.ids import new_id
from tollbook.providers.anthropic_messages import MessagesRequest
from tollbook.providers.api import Request
from tollbook.providers.body import BadRequest, model_name, parse_object
from tollbook.providers.openai_chat import ChatRequest
from tollbook.store.runner import Runner

LARGEST_BODY = 32 * 2**20
APIS: dict[str, type[Request]] = {api.path: api for api in (ChatRequest, MessagesRequest)}

_FORWARDED = (b"anthropic-", b"openai-beta", b"user-agent")
# These would let a caller choose which of the operator's accounts with the provider pays.
_WITHHELD = {b"anthropic-workspace-id", b"anthropic-user-profile-id"}


class Gateway:
    def __init__(self, runner: Runner, access: Access, routes: Routes) -> None:
        self.routes = routes
        self._runner = runner
        self._access = access
        self._running: dict[str, Running] = {}

    async def handle(self, exchange: Exchange) -> None:
        path: str = exchange.scope["path"]
        upstream = None
        if path.startswith("/u/"):
            upstream, _, rest = path[3:].partition("/")
            path = f"/{rest}"
        api = APIS.get(path)
        try:
            if api is None or exchange.scope["method"] != "POST":
                is_anthropic = b"anthropic-version" in exchange.headers or path.startswith(
                    MessagesRequest.path
                )
                status, api = 405 if api else 404, MessagesRequest if is_anthropic else ChatRequest
                message = (
                    f"Tollbook refuses the routes that it cannot meter. It serves POST {' and '.join(APIS)}."
                )
                raise Problem(status, "unknown_route", message)
            await self._call(exchange, api, upstream)
        except Problem as problem:
            await problem.send(exchange, api or ChatRequest)
        except CallerLeft:
            pass

    async def _call(self, exchange: Exchange, api: type[Request], upstream: str | None) -> None:
        try:
            outbound, command = await self._read(exchange, api, upstream)
            admission = await call.admit(self._runner, exchange, outbound, command)
        except BadRequest as error:
            raise Problem(400, error.code, str(error)) from None
        except BodyTooLarge:
            raise Problem(413, "body_too_large", f"The body is over {LARGEST_BODY >> 20} MB.") from None
        except LedgerUnavailable:
            raise ledger_down() from None

        renew_at = admission.expires_at - admission.turn_class.validity_ms * 3 // 4
        running = self._running[command.id] = Running(command, admission, renew_at, asyncio.current_task())
        try:
            relay = Relay(exchange, outbound, admission, self.routes.known_caps)
            await relay.run()
            running.relaying = None
            await call.settle(self._runner, exchange, api, running, relay)
        finally:
            del self._running[command.id]

    async def _read(
        self, exchange: Exchange, api: type[Request], upstream: str | None
    ) -> tuple[Outbound, AdmitCall]:
        key, headers = await caller.authenticate(exchange, self._access), exchange.headers
        if headers.get(b"content-encoding", b"identity") != b"identity":
            raise Problem(415, "compressed_body", "Send the body without Content-Encoding.")
        body = await exchange.body(LARGEST_BODY)
        now = now_ms()
        fields = parse_object(body)
        link, card = self.routes.find(model_name(fields), upstream, now)
        forwarded = _forwarded(headers)
        request = api(fields, len(body), link.provider, forwarded)
        if request.ask.tier not in card.tiers:
            raise Problem(
                400,
                "unpriced_tier",
                f"The model {request.ask.model} has no price at the tier {request.ask.tier}.",
            )
        labels, ends_turn = caller.labels(headers)
        command = AdmitCall(
            new_id(now),
            caller.payer(key, headers, request.end_user),
            link.name,
            request.ask,
            now,
            caller.turn_class(key, headers),
            labels,
            ends_turn,
            request.countable,
        )
        query = "beta=true" if b"beta=true" in exchange.scope["query_string"] else ""
        return Outbound(link, request, query, forwarded), command

    async def tend(self, now: int) -> None:
        """Renew the holds of running calls, and stop those that have outrun their class."""
        renewed = []
        for running in self._running.values():
            rules = running.admission.turn_class
            if running.relaying and now >= running.admission.started_at + rules.max_runtime_ms:
                running.relaying.cancel()
                running.relaying = None
            if now >= running.renew_at:
                renewed.append(running)
        if renewed:
            calls = [(each.admit.account, each.admission.turn_id, each.admit.id) for each in renewed]
            await self._runner.submit(RenewCalls(calls))
            for running in renewed:
                running.renew_at = now + running.admission.turn_class.validity_ms // 4

    def turn_away_waiting(self) -> None:
        """At shutdown: calls that have not started are told to try again."""
        for job in self._runner.waiting():
            if isinstance(job.command, AdmitCall):
                job.command.abandoned = True
                self._runner.hurry(job)


def _forwarded(headers: Mapping[bytes, bytes]) -> dict[str, str]:
    return {
        name.decode(): value.decode("ascii", "ignore")
        for name, value in headers.items()
        if name.startswith(_FORWARDED) and name not in _WITHHELD
    }
