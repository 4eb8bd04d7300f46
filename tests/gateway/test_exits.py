"""Every way out of a call leaves one record and no hold."""

import asyncio
import socket
import threading
import time
from decimal import Decimal as D

import httpx2
import pytest

from tests.support.provider import sse
from tests.support.service import CHAT, MESSAGES, ONE_DOLLAR, PLENTY, PROVIDER_KEY, request, wait_until

WORD = sse({"id": "s", "model": "house", "choices": [{"index": 0, "delta": {"content": "word"}}]})
ENDING = sse({"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 500}}) + sse("[DONE]")
START = sse(
    {"type": "message_start", "message": {"model": "house", "usage": {"input_tokens": 9, "output_tokens": 1}}}
)


def only_turn(service):
    [turn] = wait_until(service.export)
    assert service.account()["held"] == "0"
    return turn


def output(turn):
    return turn["cost_components"]["inference_output"]


def test_chunks_are_passed_on_as_they_arrive(service, provider):
    go_on = threading.Event()
    provider.stream(WORD, go_on, WORD, ENDING)
    with service.start(PLENTY).stream() as reply:
        chunks = reply.iter_raw()
        assert next(chunks) == WORD
        go_on.set()
        assert b"".join(chunks) == WORD + sse("[DONE]")
    assert only_turn(service)["turn_id"] == reply.headers["x-tollbook-turn"]


def test_after_a_hang_up_the_reply_is_read_to_its_end_for_the_true_count(service, provider):
    provider.stream(WORD, 0.5, WORD, ENDING)
    with service.start(PLENTY).stream() as reply:
        next(reply.iter_raw())
    turn = only_turn(service)
    assert (turn["outcome"], turn["price_charged"], turn["cost_completeness"]) == (
        "interrupted",
        "0.05001",
        "complete",
    )


def test_a_caller_who_gives_up_on_a_plain_call_still_pays(service, provider):
    provider.delay = 1
    service.start(PLENTY)
    with pytest.raises(httpx2.ReadTimeout):
        service.http.post(service.url + CHAT, json=request(), headers=service.headers(), timeout=0.5)
    turn = only_turn(service)
    assert (turn["outcome"], D(turn["price_charged"])) == ("interrupted", provider.bill)


def test_abort_hangs_up_on_the_provider_and_charges_an_estimate(service, provider):
    provider.stream(WORD * 3, 60, ENDING)
    with service.start(PLENTY + '[classes.default]\non_disconnect = "abort"\n').stream() as reply:
        next(reply.iter_raw())
    turn = only_turn(service)
    assert (turn["outcome"], output(turn)["value"], output(turn)["provenance"]) == (
        "interrupted",
        "0.0003",
        "estimated",
    )
    assert "four bytes a token" in output(turn)["estimation_method"]


def test_a_stream_that_breaks_after_output_is_charged_on_an_estimate_and_says_so(service, provider):
    provider.stream(WORD * 2, 0.1, cut=True)
    assert b'"upstream_lost"' in service.start(PLENTY).call(stream=True).content
    turn = only_turn(service)
    assert (turn["outcome"], turn["billable"], output(turn)["provenance"]) == ("failed", True, "estimated")


def test_an_error_event_before_any_output_is_free(service, provider):
    error = sse({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}, "error")
    provider.stream(START, error)
    assert service.start(PLENTY).call(MESSAGES, stream=True).content == START + error
    turn = only_turn(service)
    assert (turn["billable_reason"], turn["price_charged"], turn["counters"]["input_tokens"]) == (
        "failed_provider",
        "0",
        9,
    )


@pytest.mark.parametrize(
    ("status", "body", "cost"),
    [(400, {}, "0"), (429, {}, "0"), (500, {}, None), (400, {"code": "tool_use_failed"}, None)],
)
def test_a_providers_error_comes_through_and_is_not_charged(service, provider, status, body, cost):
    provider.reply({"error": body}, status, headers={"retry-after": "7", "openai-organization": "ours"})
    reply = service.start(PLENTY).call()
    assert (reply.status_code, reply.json(), reply.headers["retry-after"]) == (status, {"error": body}, "7")
    assert "openai-organization" not in reply.headers
    turn = only_turn(service)
    assert (turn["billable_reason"], turn["price_charged"], service.export("spans")[0]["cost"]) == (
        "failed_provider",
        "0",
        cost,
    )


def test_a_providers_401_does_not_show_the_operators_key(service, provider):
    provider.reply({"error": {"message": f"Incorrect API key provided: {PROVIDER_KEY[:12]}***"}}, 401)
    reply = service.start(PLENTY).call()
    assert (reply.status_code, reply.json()["error"]["code"]) == (502, "upstream_key")
    assert PROVIDER_KEY[:12] not in reply.text + service.log.read_text()


def test_a_timeout_has_unknown_cost_and_an_unreachable_upstream_has_none(service, provider):
    provider.delay = 5
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        upstreams = {
            "slow": f'"{provider.url}"\ntimeout = "300ms"',
            "down": f'"http://127.0.0.1:{closed.getsockname()[1]}"',
        }
        service.start(
            PLENTY
            + "".join(
                f'[upstreams.{name}]\nprovider = "openai"\nurl = {url}\n' for name, url in upstreams.items()
            )
        )
        assert [service.call(f"/u/{name}{CHAT}", model="gpt-4o").status_code for name in upstreams] == [
            504,
            502,
        ]
    assert [(span["status"], span["cost"]) for span in service.export("spans")] == [
        ("lost", None),
        ("rejected", "0"),
    ]
    assert service.account()["charged"] == "0"


def test_a_call_that_outruns_max_runtime_is_stopped(service, provider):
    provider.stream(WORD, 60)
    assert (
        b"max_runtime"
        in service.start(PLENTY + '[classes.default]\nmax_runtime = "500ms"\n').call(stream=True).content
    )
    turn = only_turn(service)
    assert (turn["outcome"], turn["stop_reason"]) == ("emitted", "max_runtime")


def test_a_cap_that_we_added_is_stepped_down_and_the_models_own_limit_remembered(service, provider):
    provider.reply(
        {
            "error": {
                "message": "max_tokens is too large: 32768. This model supports at most 16384 completion tokens"
            }
        },
        400,
    )
    reply = service.start(PLENTY).call(max_tokens=None)
    assert (reply.status_code, reply.headers["x-tollbook-output-cap"]) == (200, "16384")
    counters = only_turn(service)["counters"]
    assert (counters["provider_attempts"], counters["iterations"]) == (2, 1)
    service.call(max_tokens=None)
    assert [sent["json"]["max_tokens"] for sent in provider.requests] == [32768, 16384, 16384]


def test_stepping_down_ends_after_three_tries_and_spares_the_callers_own_cap(service, provider):
    for _ in range(5):
        provider.reply({"error": {"param": "max_tokens"}}, 400)
    service.start(PLENTY)
    assert [service.call(max_tokens=cap).status_code for cap in (None, 5000)] == [400, 400]
    assert [sent["json"]["max_tokens"] for sent in provider.requests] == [32768, 16384, 8192, 4096, 5000]


def test_a_call_that_waits_too_long_gets_429_and_one_that_hangs_up_leaves_the_line(service, provider):
    go_on = threading.Event()
    provider.stream(WORD, go_on, ENDING)
    with service.start(ONE_DOLLAR + '[classes.default]\nwait = "2s"\n').stream(max_tokens=9900):
        with pytest.raises(httpx2.ReadTimeout):
            service.http.post(service.url + CHAT, json=request(), headers=service.headers(), timeout=0.3)
        began = time.monotonic()
        busy = service.call()
        assert time.monotonic() - began >= 2
        go_on.set()
    assert (busy.status_code, busy.headers["retry-after"], busy.json()["error"]["code"]) == (429, "1", "busy")
    assert len(provider.requests) == 1
    assert [turn["billable_reason"] for turn in service.export()[:2]] == ["refused_expired"] * 2


def test_a_top_up_from_the_command_line_wakes_a_waiting_call(service, provider):
    provider.stream(WORD, 60)

    async def scenario():
        waiting = asyncio.create_task(asyncio.to_thread(service.call))
        await asyncio.sleep(0.3)
        assert not waiting.done()
        service.cli("credit", "add", "ana", "1")
        return await waiting

    with service.start(ONE_DOLLAR).stream(max_tokens=9900):
        assert asyncio.run(scenario()).status_code == 200
