"""A provider that costs almost nothing, so that the gateway in front of it is what gets measured."""

import asyncio
import json
import sys

import httptools
import uvloop

CHUNKS = 100
HEAD = {
    "id": "chatcmpl-bench",
    "created": 1,
    "model": "m",
    "service_tier": "default",
    "system_fingerprint": "fp_1",
}
USAGE = {"prompt_tokens": 20, "completion_tokens": CHUNKS, "total_tokens": 20 + CHUNKS}


def _plain() -> bytes:
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": " word" * CHUNKS},
        "finish_reason": "stop",
    }
    body = json.dumps({**HEAD, "object": "chat.completion", "choices": [choice], "usage": USAGE}).encode()
    return b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b" % (
        len(body),
        body,
    )


def _stream() -> bytes:
    """Every event is an HTTP chunk of its own, as providers send them."""
    word = {"index": 0, "delta": {"content": " word"}, "logprobs": None, "finish_reason": None}
    chunks = [([word], None)] * CHUNKS + [
        ([word | {"delta": {}, "finish_reason": "stop"}], None),
        ([], USAGE),
    ]
    data = [
        json.dumps(
            {**HEAD, "object": "chat.completion.chunk", "choices": choices, "usage": usage},
            separators=(",", ":"),
        )
        for choices, usage in chunks
    ]
    events = [f"data: {each}\n\n".encode() for each in (*data, "[DONE]")]
    head = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
    return head + b"".join(b"%x\r\n%b\r\n" % (len(event), event) for event in (*events, b""))


PLAIN, STREAM = _plain(), _stream()


class Provider(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.parser, self.body = transport, httptools.HttpRequestParser(self), []

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_body(self, body):
        self.body.append(body)

    def on_message_complete(self):
        self.transport.write(STREAM if b'"stream"' in b"".join(self.body) else PLAIN)
        self.body = []


async def main(port: int) -> None:
    server = await asyncio.get_running_loop().create_server(Provider, "127.0.0.1", port, backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1])))
