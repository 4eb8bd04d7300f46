"""Many paced streams at once, beside callers who ask for 50 MB each and stop reading."""

import argparse
import asyncio
import time
from statistics import quantiles

import aiohttp
import uvloop

from benchmarks.harness import isolate, peak_mb
from benchmarks.stage import OURS, check_ledger, gateway
from benchmarks.upstream import PACE_S
from tests.support.apis import CHAT_APIS
from tollbook.server.serve import raise_open_file_limit

RAMP_S = 4


async def run(key: str, streams: int, stalled: int) -> tuple[int, list[float]]:
    """Returns the most streams that were open at once, and how late each event was, in milliseconds."""
    late: list[float] = []
    open_now = most = 0

    def post(session: aiohttp.ClientSession, api, model: str, number: int):
        path, body = api.request(model, 200, True, "word " * 200)
        headers = {"authorization": f"Bearer {key}", "x-tollbook-account": f"a{number % 100}"}
        return session.post(
            f"http://127.0.0.1:{OURS}{path}", json=body, headers=headers, raise_for_status=True
        )

    async def follow(session: aiohttp.ClientSession, number: int) -> None:
        nonlocal open_now, most
        await asyncio.sleep(RAMP_S * number / streams)
        async with post(session, CHAT_APIS[number % len(CHAT_APIS)], "paced", number) as reply:
            open_now += 1
            most, last = max(most, open_now), None
            async for chunk in reply.content.iter_any():
                now = time.monotonic()
                if (
                    last and chunk.count(b" word") == 1 and b"finishReason" not in chunk
                ):  # not one that is held back
                    late.append((now - last - PACE_S) * 1000)
                last = now
            open_now -= 1

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        unread = [await post(session, CHAT_APIS[0], "flood", number) for number in range(stalled)]
        await asyncio.gather(*[follow(session, number) for number in range(streams)])
        for reply in unread:
            async for _ in reply.content.iter_any():
                pass
    return most, late


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=2000)
    parser.add_argument("--stalled", type=int, default=10)
    options = parser.parse_args()
    home = isolate()
    raise_open_file_limit()
    with gateway(home) as (process, key):
        for stalled in (0, options.stalled):
            most, late = uvloop.run(run(key, options.streams, stalled))
            percentiles = quantiles(late, n=100)
            print(
                f"{most} streams at once, {stalled} stalled readers: peak {peak_mb(process)} MB; events late by "
                f"{percentiles[49]:.1f} ms at p50, {percentiles[98]:.1f} at p99 and {max(late):.0f} at most"
            )
    check_ledger(home, 2 * options.streams + options.stalled)


if __name__ == "__main__":
    main()
