"""The third promise: crashes, failing disks and shutdowns."""

import asyncio
import json
import random
import resource
import signal
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal as D

import aiohttp
import pytest

from tests.support.provider import sse
from tests.support.service import CHAT, PLENTY, Service, request, wait_until

RICH = 'default_plan = "p"\n[plans.p]\nallowance = "1000000/month"\n'
WORD = sse({"id": "s", "model": "house", "choices": [{"index": 0, "delta": {"content": "word"}}]})
ENDING = sse({"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 5}}) + sse("[DONE]")


async def load_until_killed(service, seconds, delivered):
    async def caller(session, streams):
        while True:
            async with session.post(
                service.url + CHAT, json=request(stream=streams), headers=service.headers()
            ) as reply:
                assert reply.status == 200
                body = b""
                async for piece in reply.content.iter_any():
                    body += piece
                    if body.endswith(b"[DONE]\n\n"):
                        delivered.append(json.loads(body.split(b"\n")[0][5:])["id"])
                if not streams:
                    delivered.append(json.loads(body)["id"])

    async with aiohttp.ClientSession() as session:
        asyncio.get_running_loop().call_later(seconds, service.process.kill)
        ends = await asyncio.gather(*(caller(session, n % 2 == 0) for n in range(32)), return_exceptions=True)
    assert all(isinstance(end, aiohttp.ClientError | OSError) for end in ends), ends
    service.process.wait()


@pytest.mark.sqlite_only  # as are the disk tests: tests/nodes has the same faults on PostgreSQL
def test_kill_9_under_load_again_and_again(service, provider):
    provider.delay, rng, delivered = 0.005, random.Random(9), []
    service.configure(RICH)
    for _ in range(10):
        asyncio.run(load_until_killed(service.start(), rng.uniform(0.2, 0.5), delivered))
    service.start()

    account, turns, spans = service.account(), service.export(), service.export("spans")
    charged = {span["response_id"]: span for span in spans if span["status"] == "delivered"}
    lost = [span for span in spans if span["status"] == "lost"]
    assert len(delivered) > 100 and lost
    assert set(delivered) <= set(charged) and len(charged) + len(lost) == len(spans) == len(turns)
    assert D(account["charged"]) == sum(provider.billed[reply] for reply in charged)
    assert (account["held"], account["accrued"]) == ("0", "0")
    assert len(provider.billed) <= len(spans)  # no provider call without a durable hold
    assert {span["cost"] for span in lost} == {None}
    failures = [turn for turn in turns if turn["outcome"] == "failed"]
    assert len(failures) == len(lost)
    assert {
        (t["price_charged"], t["cost_components"]["inference_output"]["provenance"]) for t in failures
    } == {("0", "unknown")}
    resolved = Counter(row["turn_id"] for row in service.export("movements") if row["turn_id"])
    assert resolved == {turn["turn_id"]: 1 for turn in turns}


def test_holds_lapse_with_no_server_at_all(service, provider):
    provider.stream(WORD, 30)
    with service.start(PLENTY + '[classes.default]\nvalidity = "1s"\n').stream():
        service.process.kill()
    wait_until(lambda: service.account()["held"] == "0")
    assert service.export()[0]["billable_reason"] == "failed_system"


def test_a_long_call_keeps_its_hold_even_when_a_second_server_starts(service, provider, tmp_path):
    go_on = threading.Event()
    provider.stream(WORD, go_on, ENDING)
    second = Service(tmp_path)
    second.log = tmp_path / "second.log"
    with service.start(PLENTY + '[classes.default]\nvalidity = "2s"\n').stream() as reply:
        try:
            second.start()
            time.sleep(3)
            assert service.account()["held"] != "0"
        finally:
            second.stop()
        go_on.set()
        reply.read()
    assert [(turn["outcome"], turn["price_charged"]) for turn in service.export()] == [("emitted", "0.00051")]


def set_disk_room(service, limit):
    """The kernel fails the server's writes past this offset, as it would on a full disk."""
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))


@pytest.mark.sqlite_only
@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_failing_disk_means_503_and_no_provider_call_until_it_recovers(service, provider):
    service.start(PLENTY)
    assert service.call().status_code == 200
    set_disk_room(service, 8192)
    replies = [service.call() for _ in range(5)]
    assert {(reply.status_code, reply.json()["error"]["code"]) for reply in replies} == {
        (503, "ledger_unavailable")
    }
    assert len(provider.requests) == 1
    assert service.http.get(f"{service.url}/readyz").status_code == 503

    set_disk_room(service, resource.RLIM_INFINITY)
    wait_until(lambda: service.http.get(f"{service.url}/readyz").status_code == 200)
    assert service.call().status_code == 200
    assert D(service.account()["charged"]) == provider.bill


@pytest.mark.sqlite_only
@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_calls_in_flight_when_the_disk_fails_are_not_acknowledged_and_not_lost(service, provider):
    go_on = threading.Event()
    provider.stream(WORD, go_on, ENDING)
    provider.delay = 0.5
    with service.start(PLENTY).stream() as stream, ThreadPoolExecutor() as pool:
        plain = pool.submit(service.call)
        wait_until(lambda: len(provider.requests) == 2)
        set_disk_room(service, 8192)
        go_on.set()
        rest = pool.submit(stream.read)
        assert plain.result().status_code == 503
        assert not rest.done()
        set_disk_room(service, resource.RLIM_INFINITY)
        assert rest.result().endswith(b"[DONE]\n\n")
    turns = wait_until(lambda: len(found := service.export()) == 2 and found)
    assert {(turn["outcome"], turn["price_charged"], D(turn["cost_total"])) for turn in turns} == {
        ("emitted", "0.00051", D("0.00051")),
        ("failed", "0", provider.bill),
    }


def test_sigterm_lets_streams_finish_and_turns_waiting_calls_away(service, provider):
    go_on = threading.Event()
    provider.stream(WORD, go_on, ENDING)
    with service.start(PLENTY.replace("1000/", "0.15/")).stream() as reply, ThreadPoolExecutor() as pool:
        waiting = pool.submit(service.call)
        time.sleep(0.5)
        service.process.send_signal(signal.SIGTERM)
        assert waiting.result().status_code == 429
        assert service.process.poll() is None
        go_on.set()
        assert reply.read().endswith(b"[DONE]\n\n")
    assert service.process.wait(10) == 0
    assert service.account()["charged"] == "0.00051"
