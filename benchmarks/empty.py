"""The Pulse listener with nothing behind it: it reads the body and answers with a fixed grant."""

import asyncio
import sys
from pathlib import Path

import uvloop

from tollbook.server.listener import bind, listen
from tollbook.tls import ensure_local_tls, server_context

BODY = b'{"currentGrantId":"g.1","grantedUnits":"100001"}'
HEAD = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(BODY))]


async def app(scope, receive, send):
    while (await receive()).get("more_body"):
        pass
    await send({"type": "http.response.start", "status": 200, "headers": HEAD})
    await send({"type": "http.response.body", "body": BODY})


async def main(port: int) -> None:
    context = server_context(ensure_local_tls(Path.home() / "tls").certificate)
    async with listen(
        app, bind("127.0.0.1", port, ""), http="zttp", http2=True, ssl_context_factory=lambda *_: context
    ):
        await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1])))
