"""A mock provider on a real socket. It keeps its own bill, which is what the limit tests are judged by."""

import asyncio
import json
import threading
from collections import deque
from decimal import Decimal

from aiohttp import web

INPUT_RATE, OUTPUT_RATE = Decimal("0.000001"), Decimal("0.0001")  # those of the model "house"
UNCAPPED_TOKENS = 200_000  # what it generates at most when nothing stops it


def sse(data, event=None):
    name = f"event: {event}\n" if event else ""
    return f"{name}data: {data if isinstance(data, str) else json.dumps(data)}\n\n".encode()


class Provider:
    """Answers with `answer_tokens` tokens, or as many as the cap allows. `script` overrides the next replies."""

    def __init__(self):
        self.answer_tokens = 1000
        self.delay = 0.0
        self.chunk_delay = 0.0
        self.counted_tokens = None  # what the counting endpoint says; without it, that is a 404
        self.script = deque()
        self.requests = []
        self.billed = {}  # response id: cost
        self.in_flight = self.most_in_flight = 0
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.url = asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()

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
        app.router.add_post("/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=2048).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _handle(self, request):
        raw = await request.read()
        if request.path.endswith("count_tokens"):
            return web.json_response(
                {"input_tokens": self.counted_tokens}, status=200 if self.counted_tokens else 404
            )
        body = json.loads(raw)
        self.requests.append(
            {"path": request.path_qs, "headers": request.headers.copy(), "json": body, "raw": raw}
        )
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            if self.script:
                return await self.script.popleft()(request)
            return await self._generate(request, body, len(raw) // 4)
        except ConnectionError:
            return web.Response()
        finally:
            self.in_flight -= 1

    async def _generate(self, request, body, tokens_in):
        cap = body.get("max_completion_tokens") or body.get("max_tokens") or UNCAPPED_TOKENS
        tokens_out = min(cap, self.answer_tokens) * body.get("n", 1)
        reply_id = f"reply-{len(self.billed)}"
        self.billed[reply_id] = tokens_in * INPUT_RATE + tokens_out * OUTPUT_RATE
        await asyncio.sleep(self.delay)
        make = _anthropic if request.path.endswith("/messages") else _openai
        whole, events = make(body, reply_id, tokens_in, tokens_out, cap < self.answer_tokens)
        if not body.get("stream"):
            return web.json_response(whole)
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        for event in events:
            await response.write(event)
            await asyncio.sleep(self.chunk_delay)
        return response


WORDS = ["Hello", " from", " the", " mock"]


def _openai(body, reply_id, tokens_in, tokens_out, was_cut):
    head = {"id": reply_id, "object": "chat.completion", "created": 1, "model": body["model"]}
    usage = {
        "prompt_tokens": tokens_in,
        "completion_tokens": tokens_out,
        "total_tokens": tokens_in + tokens_out,
    }
    end = {"index": 0, "finish_reason": "length" if was_cut else "stop"}
    whole = {
        **head,
        "choices": [{**end, "message": {"role": "assistant", "content": "".join(WORDS)}}],
        "usage": usage,
    }
    events = [sse({**head, "choices": [{"index": 0, "delta": {"content": word}}]}) for word in WORDS]
    events.append(sse({**head, "choices": [{**end, "delta": {}}]}))
    if body.get("stream_options", {}).get("include_usage"):
        events.append(sse({**head, "choices": [], "usage": usage}))
    return whole, [*events, sse("[DONE]")]


def _anthropic(body, reply_id, tokens_in, tokens_out, was_cut):
    head = {"id": reply_id, "type": "message", "role": "assistant", "model": body["model"]}
    end = {"stop_reason": "max_tokens" if was_cut else "end_turn", "stop_sequence": None}
    usage = {"input_tokens": tokens_in, "output_tokens": tokens_out}
    events = [
        {"type": "message_start", "message": {**head, "content": [], "usage": {**usage, "output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *(
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": w}}
            for w in WORDS
        ),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": end, "usage": {"output_tokens": tokens_out}},
        {"type": "message_stop"},
    ]
    whole = {**head, **end, "content": [{"type": "text", "text": "".join(WORDS)}], "usage": usage}
    return whole, [sse(event, event["type"]) for event in events]
