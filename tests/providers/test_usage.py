"""Reading usage from replies, however the bytes are cut."""

import json
import random

import pytest
from msgspec import structs

from tests.support.apis import API, on_chat_apis, read
from tests.support.provider import sse
from tests.support.recordings import counts, expected_counts, recordings
from tests.support.service import CHAT, MESSAGES, request
from tollbook.core.usage import Tokens
from tollbook.providers.sse import EventStream


def meter_for(path, fields, provider="openai"):
    return read(path, fields, provider).meter(10**6)


def pieces(data, rng, largest):
    while data:
        size = rng.randint(1, largest)
        yield data[:size]
        data = data[size:]


@pytest.mark.parametrize("largest", [1, 40, 3000, 10**7])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("recording", recordings())
def test_recorded_replies(recording, newline, largest):
    meter = meter_for(recording["path"], recording["request"], recording["provider"])
    body = recording["body"].replace("\r\n", "\n").replace("\n", newline).encode()
    if "event-stream" in recording["content_type"]:
        stream = EventStream(meter)
        assert (
            b"".join([*map(stream.feed, pieces(body, random.Random(largest), largest)), stream.finish()])
            == body
        )
    else:
        meter.read_body(body)
    usages = meter.usages()
    assert counts(structs.asdict(sum((usage.tokens for usage in usages), Tokens()))) == expected_counts(
        recording
    )
    assert meter.model == recording["expected"]["model"]
    assert usages[0].searches == (recording["expected"]["web_searches"] or 0)


def chunk(delta=None, **more):
    return sse({"id": "c", "model": "m", "choices": [{"index": 0, "delta": delta}] if delta else [], **more})


def test_the_last_event_is_held_back_and_a_usage_chunk_we_asked_for_is_dropped():
    words, usage = (
        chunk({"content": 'say [DONE] "error" "prompt_tokens"'}),
        chunk(usage={"prompt_tokens": 3, "completion_tokens": 4}),
    )
    for options, relayed in [(None, words), ({"include_usage": True}, words + usage)]:
        meter = meter_for(CHAT, request(stream=True, stream_options=options))
        stream = EventStream(meter)
        assert (stream.feed(words + usage + sse("[DONE]")), stream.finish()) == (relayed, sse("[DONE]"))
        assert (meter.usages()[0].tokens, meter.failed) == (Tokens(3, output=4), False)


@pytest.mark.parametrize(
    "usage",
    [
        None,
        {},
        {"prompt_tokens": -5, "completion_tokens": 1},
        {"prompt_tokens": 0, "completion_tokens": 0},
        "x",
    ],
)
def test_usage_that_makes_no_sense_becomes_an_estimate(usage):
    meter = meter_for(CHAT, request())
    meter.read_body(json.dumps({"choices": [{"message": {"content": "x" * 400}}], "usage": usage}).encode())
    [used] = meter.usages()
    assert (used.tokens, used.guessed_output) == (Tokens(), 100)


def test_an_estimate_covers_a_long_stream_and_stays_under_the_cap():
    for cap, expected in [(10**6, 6000), (500, 500)]:
        meter = read(CHAT, request(stream=True)).meter(cap)
        stream = EventStream(meter)
        for _ in range(3000):
            stream.feed(chunk({"content": "8 bytes."}))
        assert meter.guess_output() == expected


def test_parallel_tool_calls_are_each_counted_once():
    meter = meter_for(CHAT, request(stream=True))
    stream = EventStream(meter)
    for index in (0, 1):
        stream.feed(chunk({"tool_calls": [{"index": index, "id": f"t{index}", "function": {"name": "f"}}]}))
        stream.feed(chunk({"tool_calls": [{"index": index, "function": {"arguments": "{}"}}]}))
    assert meter.tool_calls == 2


def test_anthropic_iterations_that_the_top_level_leaves_out_are_added():
    def step(kind, tokens, model=None):
        return {"type": kind, "model": model, "input_tokens": tokens, "output_tokens": 1}

    steps = [
        step("compaction", 55_000),
        step("message", 300, "first"),
        step("message", 20, "second"),
        step("fallback_message", 200, "second"),
    ]
    meter = meter_for(MESSAGES, request(model="first"))
    meter.read_body(
        json.dumps(
            {"model": "second", "usage": {"input_tokens": 220, "output_tokens": 2, "iterations": steps}}
        ).encode()
    )
    assert [(usage.model, usage.tokens.input) for usage in meter.usages()] == [
        ("second", 220),
        ("second", 55_000),
        ("first", 300),
    ]


def test_anthropic_lifetimes_and_region_come_from_the_first_event():
    first = {
        "input_tokens": 5,
        "output_tokens": 1,
        "cache_creation_input_tokens": 30,
        "inference_geo": "us",
        "speed": "fast",
    }
    first["cache_creation"] = {"ephemeral_5m_input_tokens": 10, "ephemeral_1h_input_tokens": 20}
    meter = meter_for(MESSAGES, request(stream=True))
    stream = EventStream(meter)
    stream.feed(sse({"type": "message_start", "message": {"model": "m", "usage": first}}))
    stream.feed(sse({"type": "message_delta", "usage": {"output_tokens": 9, "input_tokens": None}}))
    [usage] = meter.usages()
    assert (usage.tokens, usage.long_writes, usage.regional, usage.tier) == (
        Tokens(5, None, 30, 9),
        20,
        True,
        "fast",
    )


@on_chat_apis
def test_tool_calls_are_found_and_the_end_is_held_back(api):
    whole, events = api.reply(tools=[("f", {"a": 1}), ("f", {"a": 2})], tokens_in=7, cached=90, tokens_out=30)
    path, body = api.request(
        stream=True, **({"stream_options": {"include_usage": True}} if api.name == "chat" else {})
    )
    plain, streamed = meter_for(path, body), meter_for(path, body)
    plain.read_body(json.dumps(whole).encode())
    stream = EventStream(streamed)
    assert (b"".join(map(stream.feed, events)), stream.finish()) == (b"".join(events[:-1]), events[-1])
    for meter in (plain, streamed):
        tokens = meter.usages()[0].tokens
        assert (tokens.input, tokens.cache_read, tokens.output) == (7, 90, 30)
        assert (meter.tool_calls, len(meter.awaits), meter.failed) == (2, 2, False)


@on_chat_apis
def test_a_broken_stream_is_estimated_from_its_text_counted_once(api):
    _, events = api.reply(words=["8 bytes."] * 11)
    meter = meter_for(*api.request(stream=True))
    stream = EventStream(meter)
    for event in [event for event in events if b"8 bytes." in event][:10]:
        stream.feed(event)
    assert meter.usages()[0].guessed_output == 20


def test_a_gemini_stream_without_alt_sse_is_an_array():
    _, events = API["gemini"].reply(tokens_in=7, tokens_out=30)
    meter = meter_for(*API["gemini"].request())
    meter.read_body(b"[%b]" % b",".join(event.removeprefix(b"data: ") for event in events))
    assert meter.usages()[0].tokens == Tokens(7, output=30)


@pytest.mark.parametrize(("model", "billed"), [("gemini-2.5-pro", 1), ("gemini-3-pro", 3)])
def test_gemini_bills_a_grounded_prompt_or_each_query(model, billed):
    whole, _ = API["gemini"].reply(model=model)
    whole["candidates"][0]["groundingMetadata"] = {"webSearchQueries": ["a", "b", "c"]}
    meter = meter_for(*API["gemini"].request())
    meter.read_body(json.dumps(whole).encode())
    assert meter.usages()[0].searches == billed
