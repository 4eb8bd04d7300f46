"""Real exchanges, through a real server."""

import json
import random
from decimal import Decimal as D

import pytest
from aiohttp import web

from tests.support.recordings import counts, expected_counts, recordings

PROVIDERS = ("openai", "anthropic", "deepseek", "google", "groq", "openrouter", "vllm")
UNLISTED = {
    "claude-sonet-4-5": "anthropic",
    "facebook/opt-125m": "vllm",
    "gpt-5.2-proo": "openai",
    "gemini-3.6-flahs": "google",
}
SETTINGS = (
    'default_plan = "open"\nplans.open.allowance = "unlimited"\nplans.limited.allowance = "10000/month"\n'
    + '[upstreams.google-vertex]\nurl = "{url}"\nprovider = "google"\n'
    + "".join(f'[upstreams.{name}]\nurl = "{{url}}"\n' for name in PROVIDERS)
    + "".join(
        f'[models."{name}"]\nupstream = "{at}"\ninput = "1"\noutput = "1"\n' for name, at in UNLISTED.items()
    )
)
# What metering may set. Everything else must arrive as it was sent.
OURS = {
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "maxOutputTokens",
    "stream_options",
    "service_tier",
    "max_uses",
    "max_tool_calls",
}
UNBOUNDED = (
    "audio",
    "code_execution",
    "code_interpreter",
    "googleSearch",
    "urlContext",
    "mode pro",
    "search",
    "container",
)


def theirs(value):
    if isinstance(value, dict):
        return {name: theirs(each) for name, each in value.items() if name not in OURS}
    return [*map(theirs, value)] if isinstance(value, list) else value


def replay(customer, recording):
    """The reply leaves the provider in pieces of any size."""
    body, rng = recording["body"].encode(), random.Random(customer.name)

    async def in_pieces(request):
        response = web.StreamResponse(
            status=recording["status"], headers={"content-type": recording["content_type"]}
        )
        await response.prepare(request)
        cuts = sorted(rng.sample(range(len(body)), 20))
        for start, end in zip([0, *cuts], [*cuts, len(body)], strict=True):
            await response.write(body[start:end])
        return response

    customer.provider.script.append(in_pieces)
    url = f"{customer.url}/u/{recording['provider']}{recording['path']}"
    return customer.http.post(
        url, json=recording["request"], headers=customer.headers(x_tollbook_turn_end="true")
    )


@pytest.mark.parametrize("recording", recordings())
def test_it_comes_through_unchanged_with_the_right_counts(customer, recording):
    reply = replay(customer, recording)
    assert (reply.status_code, reply.headers["content-type"], reply.text) == (
        recording["status"],
        recording["content_type"],
        recording["body"],
    )
    [sent] = customer.provider.requests
    assert theirs(sent["json"]) == theirs(recording["request"])
    assert sent["path"].endswith(recording["path"])
    if recording["request"].get("background"):
        assert customer.rows("spans") == [] and customer.held_cost() > 0
        return
    [span] = customer.rows("spans")
    assert span["turn_id"] == reply.headers["x-tollbook-turn"]
    assert counts(span["tokens"]) == expected_counts(recording)
    assert span["model"] == recording["expected"]["model"] or recording["expected"]["model"] is None
    if recording["provider"] == "openrouter":
        last = [line for line in recording["body"].splitlines() if line.startswith("data: {")] or [
            recording["body"]
        ]
        usage = json.loads(last[-1].removeprefix("data: "), parse_float=D)["usage"]
        billed = usage["cost"] + (usage["cost_details"]["upstream_inference_cost"] if usage["is_byok"] else 0)
        assert (D(span["cost"]), customer.only_turn()["cost_completeness"]) == (billed, "complete")


@pytest.mark.parametrize("recording", recordings())
def test_under_a_limit_its_hold_covers_its_cost_or_it_is_refused_by_name(customer, recording):
    holds = []
    customer.on_plan("limited").provider.before_answering = lambda: holds.append(customer.held_cost())
    reply = replay(customer, recording)
    if not holds:
        error = reply.json()["error"]["message"]
        assert (
            reply.status_code == 400
            and "no upper bound" in error
            and any(name in error for name in UNBOUNDED)
        )
        return
    assert all(holds[0] >= D(span["cost"] or 0) for span in customer.rows("spans"))
    assert {turn["uncollected"] for turn in customer.rows()} <= {"0"}
