"""A mock provider on a real socket. It keeps its own bill, which is what the limit tests are judged by."""

import asyncio
import itertools
import json
import re
import threading
from collections import deque
from decimal import Decimal

from aiohttp import web

from tests.support.replies import Answer, shape_for, sse

INPUT_RATE, OUTPUT_RATE = Decimal("0.000001"), Decimal("0.0001")  # those of the model "house"
UNCAPPED_TOKENS = 200_000  # what it generates at most when nothing stops it


__all__ = ["INPUT_RATE", "OUTPUT_RATE", "Provider", "sse"]


class Provider:
    """Answers with `answer_tokens` tokens, or as many as the cap allows. `script` overrides the next replies."""

    def __init__(self):
        self.reset()
        self.in_flight = 0
        self._numbers = itertools.count()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.url = asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()

    def reset(self):
        self.answer_tokens = 1000
        self.delay = 0.0
        self.chunk_delay = 0.0
        self.counted_tokens = None  # what the counting endpoint says; without it, that is a 404
        self.script = deque()
        self.requests = []
        self.billed = {}  # response id: cost
        self.most_in_flight = 0
        self.tools = deque()  # the tool calls of the next answers
        self.models = None  # what it lists; without it, that is a 404
        self.stored = {}  # responses by id
        self.free_requests = []  # whatever generated nothing
        self.before_answering = None

    @property
    def bill(self):
        return sum(self.billed.values(), Decimal(0))

    @property
    def last(self):
        return self.requests[-1]["json"]

    def reply(self, body, status=200, content_type="application/json", headers=None):
        """Script one whole reply."""
        payload = body if isinstance(body, bytes) else json.dumps(body).encode()

        async def handler(request):
            return web.Response(
                body=payload, status=status, headers={"content-type": content_type, **(headers or {})}
            )

        self.script.append(handler)

    def stream(self, *steps, cut=False):
        """Script a stream: bytes are sent, a number is a pause, and an Event is waited for."""

        async def handler(request):
            response = web.StreamResponse(headers={"content-type": "text/event-stream"})
            await response.prepare(request)
            for step in steps:
                if isinstance(step, bytes):
                    await response.write(step)
                elif isinstance(step, threading.Event):
                    while not step.is_set():
                        await asyncio.sleep(0.01)
                else:
                    await asyncio.sleep(step)
            if cut:
                request.transport.close()
            return response

        self.script.append(handler)

    def close(self):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self):
        app = web.Application(client_max_size=2**26)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=2048).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _handle(self, request):
        raw = await request.read()
        if request.method != "POST" or re.search(
            "count_tokens|input_tokens|countTokens|/cancel", request.path
        ):
            self.free_requests.append({"method": request.method, "path": request.path_qs, "raw": raw})
            found = self._free(request, raw)
            return web.json_response(found or {"error": {}}, status=200 if found else 404)
        body = json.loads(raw)
        self.requests.append(
            {"path": request.path_qs, "headers": request.headers.copy(), "json": body, "raw": raw}
        )
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            if self.before_answering:
                await asyncio.to_thread(self.before_answering)
            if self.script:
                return await self.script.popleft()(request)
            return await self._generate(request, body, len(raw) // 4)
        except ConnectionError:
            return web.Response()
        finally:
            self.in_flight -= 1

    def _free(self, request, raw):
        if request.path.endswith(("count_tokens", "input_tokens", "countTokens")):
            count = (
                self.counted_tokens(json.loads(raw)) if callable(self.counted_tokens) else self.counted_tokens
            )
            return count and {"totalTokens" if ":" in request.path else "input_tokens": count}
        if request.path.endswith("/models"):
            return self.models and {"data": [{"id": name} for name in self.models]}
        return self.stored.get(request.path.partition("/responses/")[2].partition("/")[0])

    async def _generate(self, request, body, tokens_in):
        config = body.get("generationConfig", body)
        caps = ("max_completion_tokens", "max_tokens", "max_output_tokens", "maxOutputTokens")
        cap = next((config[name] for name in caps if config.get(name)), UNCAPPED_TOKENS)
        tokens_out = min(cap, self.answer_tokens) * config.get("n", config.get("candidateCount", 1))
        if request.path.endswith("/embeddings"):
            tokens_out = 0
        model = body.get("model") or re.search("/models/(.*):", request.path)[1]
        answer = Answer(
            f"reply-{next(self._numbers)}", model, tokens_in, tokens_out, was_cut=cap < self.answer_tokens
        )
        answer.tools = self.tools.popleft() if self.tools else []
        self.billed[answer.id] = tokens_in * INPUT_RATE + tokens_out * OUTPUT_RATE
        await asyncio.sleep(self.delay)
        whole, events = shape_for(request.path)(answer, body)
        self.stored[answer.id] = whole
        if not (body.get("stream") or "alt" in request.query):
            return web.json_response(whole)
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        for event in events:
            await response.write(event)
            await asyncio.sleep(self.chunk_delay)
        return response
