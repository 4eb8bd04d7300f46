"""The two listeners that a gateway talks to, a charging server and a model, and a trace of what they saw."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from itertools import chain, repeat
from math import inf
from secrets import token_urlsafe
from time import monotonic

from aiohttp import web

from tollbook.conform.gateway.charging import ScriptedServer, failure
from tollbook.conform.gateway.scripts import USAGE, WEIGHTS, Move, Script
from tollbook.pulse import wire
from tollbook.tls import LocalTls, server_context


@dataclass
class Attempt:
    """One well-formed request. Times are on the monotonic clock."""

    request: wire.Authorise | wire.Report
    identity: bytes
    grant_id: str
    arrived_at: float
    answered_at: float = inf
    outcome: wire.Answer | None = None
    """The valid 200 that was sent back, if one was."""


@dataclass
class Trace:
    script: Script
    attempts: list[Attempt] = field(default_factory=list)
    calls: list[float] = field(default_factory=list)
    """When each request reached the model."""
    consumed: list[float] = field(default_factory=list)
    """When the model answered each."""
    faults: list[str] = field(default_factory=list)
    """What was wrong with requests that did not pass the gates."""
    last_words: str = ""


class Stage:
    def __init__(self, script: Script) -> None:
        self.trace = Trace(script)
        self.server = ScriptedServer(script)
        self.contacted = asyncio.Event()
        self.all_reported = asyncio.Event()
        self._script = script
        self._key = token_urlsafe()
        self._authorise_moves = chain(script.authorises, repeat(script.authorises[-1]))
        self._report_moves = chain(script.reports, repeat(script.reports[-1]))

    @asynccontextmanager
    async def open(self, tls: LocalTls) -> AsyncIterator[dict[str, str]]:
        """Listen, and yield the settings that point a gateway here."""
        context = server_context(tls.certificate)
        context.set_alpn_protocols(["http/1.1"])
        charging = [web.post(wire.AUTHORISE_PATH, self._charge), web.post(wire.REPORT_PATH, self._charge)]
        model = [web.post("/v1/chat/completions", self._complete)]
        async with _listen(charging, context) as pulse_address, _listen(model, None) as model_address:
            yield {
                "PULSE_URL": f"https://{pulse_address}",
                "PULSE_KEY": self._key,
                "PULSE_CA": str(tls.ca),
                "PULSE_TENANT": "default",
                "PULSE_ACCOUNT": "conform",
                "PULSE_ACTION_TYPE": "chat",
                "MODEL_URL": f"http://{model_address}/v1/chat/completions",
            }

    async def _complete(self, _: web.Request) -> web.Response:
        self.contacted.set()
        self.trace.calls.append(monotonic())
        await asyncio.sleep(self._script.model_s)
        self.trace.consumed.append(monotonic())
        choice = {"index": 0, "message": {"role": "assistant", "content": "Hello."}, "finish_reason": "stop"}
        usage = {"prompt_tokens": int(USAGE["tokens_in"]), "completion_tokens": int(USAGE["tokens_out"])}
        return web.json_response({"object": "chat.completion", "choices": [choice], "usage": usage})

    async def _charge(self, http: web.Request) -> web.Response:
        self.contacted.set()
        body, grant_id = await http.read(), http.match_info.get("grant_id", "")
        parsed = wire.parse_report(body, grant_id) if grant_id else wire.parse_authorise(body)
        if http.content_type != "application/json":
            return self._fault(wire.ErrorCode.UNSUPPORTED_MEDIA, "Send Content-Type: application/json")
        if http.headers.get("authorization") != f"Bearer {self._key}":
            return self._fault(wire.ErrorCode.UNAUTHORIZED, "Send PULSE_KEY as a bearer key")
        if isinstance(parsed, wire.Malformed):
            return self._fault(parsed.code, parsed.message)
        if isinstance(parsed.request, wire.Report):
            if not self.server.issued(grant_id):
                return self._fault(wire.ErrorCode.NOT_FOUND, "The path names a grant that was never issued")
            if any(call.units.keys() - WEIGHTS.keys() for call in parsed.request.calls):
                return self._fault(wire.ErrorCode.MALFORMED_REPORT, "Report only the units in unitWeights")
        attempt = Attempt(parsed.request, parsed.identity, grant_id, monotonic())
        self.trace.attempts.append(attempt)
        await asyncio.sleep(self._script.answer_s)
        attempt.answered_at = monotonic()
        return self._play(attempt, http)

    def _play(self, attempt: Attempt, http: web.Request) -> web.Response:
        request = attempt.request
        move = next(self._report_moves if isinstance(request, wire.Report) else self._authorise_moves)
        if move is Move.UNAVAILABLE:
            return _respond(failure(wire.ErrorCode.UNAVAILABLE, "Try again"), 503)
        answer: wire.Answer
        if isinstance(request, wire.Report):
            answer = self.server.report(request, attempt.identity, attempt.grant_id, move)
        else:
            answer = self.server.authorise(request.schema_version, move)
        if self.server.totals["tokens_out"] >= USAGE["tokens_out"] * self._script.prompts:
            self.all_reported.set()
        if move is Move.LOSE_ANSWER and http.transport:
            http.transport.abort()
        elif move is not Move.BREAK_GRANT:
            attempt.outcome = answer
        return _respond(answer, 200)

    def _fault(self, code: wire.ErrorCode, message: str) -> web.Response:
        self.trace.faults.append(f"{code}: {message}")
        return _respond(failure(code, message), wire.HTTP_STATUS[code])


def _respond(message: wire.Answer | wire.Failure, status: int) -> web.Response:
    return web.Response(status=status, body=wire.encode(message), content_type="application/json")


@asynccontextmanager
async def _listen(routes: list[web.RouteDef], context: ssl.SSLContext | None) -> AsyncIterator[str]:
    app = web.Application()
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start()
        yield f"127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
