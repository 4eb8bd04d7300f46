"""Whole turns with no code change: the official SDKs' tool loops and retries."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal as D

import anthropic
import openai
import pytest
from google.genai import errors

from tests.support import sdks
from tests.support.apis import API, on_chat_apis
from tests.support.customer import Customer, counters
from tests.support.service import PLENTY, Service, wait_until

STORES = ["sqlite", "postgres"]
SETTINGS = PLENTY + '[plans.small]\nallowance = "0.35/month"\n'
HELLO = "Hello from the mock"
SDK_ERRORS = (openai.APIError, anthropic.APIError, errors.APIError)
streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])


def steps(count):
    """Each step calls two tools at once, with arguments that an SDK will not send back as they came."""
    return [[("weather", {"days": 2.0, "city": city}) for city in ("Oslo", "Zürich")]] * count


@on_chat_apis
@streamed_or_not
def test_a_six_step_loop_is_one_turn(customer, api, stream):
    customer.provider.tools.extend(steps(5))
    assert sdks.run_loop(api, customer.url, customer.user_key(), stream) == HELLO
    turn = customer.only_turn()
    assert (counters(turn), turn["outcome"], turn["cost_completeness"]) == ((6, 10, 6), "emitted", "complete")
    assert D(turn["price_charged"]) == customer.provider.bill


@on_chat_apis
def test_the_sdks_retries_join_the_turn(customer, api):
    for status in (429, 500):
        customer.provider.reply({"error": {"code": status}}, status, headers={"retry-after-ms": "1"})
    customer.provider.tools.extend(steps(1))
    sdks.run_loop(api, customer.url, customer.user_key())
    turn = customer.only_turn()
    assert (counters(turn), turn["outcome"]) == ((2, 2, 4), "emitted")
    assert D(turn["price_charged"]) == customer.provider.bill


@on_chat_apis
def test_a_loop_that_never_ends_stops_at_the_limit(customer, api):
    customer.on_plan("small").provider.tools.extend(steps(50))
    with pytest.raises(SDK_ERRORS, match=r"0\.35/month"):
        sdks.run_loop(api, customer.url, customer.user_key())
    turn = customer.only_turn()
    assert (turn["outcome"], turn["stop_reason"]) == ("emitted", "funds")
    assert D("0.34") < D(turn["price_charged"]) == customer.provider.bill <= D("0.35")


@on_chat_apis
def test_identical_loops_side_by_side_stay_apart(customer, api):
    key, together = customer.user_key(), threading.Barrier(3)
    customer.provider.before_answering = lambda: together.wait(10)
    customer.provider.tools.extend(steps(6))
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: sdks.run_loop(api, customer.url, key), range(3)))
    assert [counters(turn) for turn in customer.rows()] == [(3, 4, 3)] * 3


@on_chat_apis
def test_a_stream_that_breaks_raises_in_the_sdk(customer, api):
    _, events = api.reply()
    customer.provider.stream(*events[:3], 0.05, cut=True)
    with pytest.raises(SDK_ERRORS, match="did not finish its reply"):
        sdks.run_loop(api, customer.url, customer.user_key(), stream=True)


@pytest.mark.parametrize(
    ("name", "forced"),
    [
        ("chat", {"tool_choice": {"type": "function", "function": {"name": "weather"}}}),
        ("responses", {"tool_choice": "required", "tools": [{"type": "function", "name": "weather"}]}),
        ("messages", {"tool_choice": {"type": "tool", "name": "weather"}}),
        (
            "gemini",
            {"toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["weather"]}}},
        ),
    ],
)
def test_a_forced_tool_call_is_the_answer(customer, name, forced):
    customer.provider.tools.extend(steps(1))
    API[name].call(customer, **forced)
    assert counters(customer.only_turn()) == (1, 2, 1)


def test_a_repeat_joins_the_call_that_it_gave_up_on(customer):
    first_may_end = threading.Event()
    waits = iter([first_may_end.wait, lambda seconds: None])
    customer.provider.before_answering = lambda: next(waits)(10)
    _, body = API["chat"].request()
    with openai.OpenAI(base_url=f"{customer.url}/v1", api_key=customer.user_key(), timeout=0.5) as client:
        client.chat.completions.create(**body)
    first_may_end.set()
    turn = customer.only_turn()
    assert (counters(turn), turn["outcome"], D(turn["price_charged"])) == (
        (2, 0, 2),
        "emitted",
        customer.provider.bill,
    )


@on_chat_apis
def test_an_idempotency_key_is_taken_again_only_after_a_failure(customer, api):
    customer.provider.reply({"error": {}}, 503)
    keyed = customer.headers(idempotency_key="order-1")
    failed, served, replayed = [api.call(customer, keyed) for _ in range(3)]
    turn = customer.only_turn()
    assert [reply.status_code for reply in (failed, served, replayed)] == [503, 200, 409]
    assert (counters(turn), replayed.json()["turn"]) == ((1, 0, 2), turn)
    as_payer = api.call(customer, keyed | {"authorization": f"Bearer {customer.user_key()}"}).json()["turn"]
    assert as_payer["price_charged"] == turn["price_charged"] and "cost_total" not in as_payer


def test_a_4xx_ends_the_turn_even_for_an_sdk(customer):
    customer.provider.reply({"error": {}}, 400)
    API["chat"].call(customer, customer.headers(x_stainless_retry_count="0"))
    assert customer.only_turn()["billable_reason"] == "failed_provider"


def test_a_paused_anthropic_turn_goes_on(customer):
    whole, _ = API["messages"].reply()
    whole |= {"stop_reason": "pause_turn", "content": [{"type": "server_tool_use", "id": "srvtoolu_1"}]}
    customer.provider.reply(whole)
    API["messages"].call(customer)
    API["messages"].call(
        customer,
        messages=[{"role": "user", "content": "Hello"}, {"role": "assistant", "content": whole["content"]}],
    )
    assert counters(customer.only_turn()) == (2, 1, 2)


def test_a_gemini_continuation_goes_on(customer):
    whole, _ = API["gemini"].reply()
    whole["candidates"][0] |= {"finishReason": "CONTINUATION", "continuationToken": "++//AA=="}
    customer.provider.reply(whole)
    with sdks.gemini_client(customer.url, customer.user_key()) as client:
        client.models.generate_content(model="house", contents="Hello")
    assert counters(customer.only_turn()) == (2, 0, 2)


CODEX = json.dumps({"session_id": "s", "turn_id": "child", "root_turn_id": "p"})


@pytest.mark.parametrize(
    ("name", "headers", "fields"),
    [
        ("messages", {"x_claude_code_session_id": "s", "x_claude_code_prompt_id": "p"}, {}),
        ("responses", {"x_codex_turn_metadata": CODEX}, {}),
        (
            "responses",
            {"x_codex_turn_metadata": '{"turn_id": "stale"}'},
            {"client_metadata": {"x-codex-turn-metadata": CODEX}},
        ),
        ("responses", {"session_id": "s", "x_codex_turn_metadata": '{"turn_id": "p"}'}, {}),
    ],
)
def test_a_coding_agent_names_its_session_and_turn(customer, name, headers, fields):
    for end in ("false", "false", "true"):
        API[name].call(customer, customer.headers(x_tollbook_turn_end=end, **headers), **fields)
    turn = customer.only_turn()
    assert (turn["conversation_id"], turn["task"], counters(turn)) == ("s", "p", (3, 0, 3))


def test_a_loop_goes_on_across_nodes_and_a_restart(service, provider, database_url, tmp_path):
    other = Service(tmp_path if database_url is None else tmp_path / "other", provider, database_url)
    service.start(PLENTY)
    other.log, other.key = tmp_path / "other.log", service.key
    provider.tools.extend(steps(2))
    history = [{"role": "user", "content": "Hello"}]

    def step(node):
        message = node.call(messages=history).json()["choices"][0]["message"]
        history.extend(
            [
                message,
                *(
                    {"role": "tool", "tool_call_id": call["id"], "content": "x"}
                    for call in message.get("tool_calls", ())
                ),
            ]
        )

    try:
        step(service)
        step(other.start(PLENTY))
    finally:
        other.stop()
    service.process.kill()
    service.process.wait()
    step(service.start())
    assert [counters(turn) for turn in service.export()] == [(3, 4, 3)]


def test_no_digest_in_the_ledger_can_be_made_from_the_prompt_alone(server):
    with Customer(server) as customer:
        for key in (customer.user_key(), customer.user_key()):
            API["chat"].call(customer, {"authorization": f"Bearer {key}", "x-stainless-retry-count": "0"})
        wait_until(lambda: len(customer.rows()) == 2)
        names = customer.ledger.database.rows("SELECT name FROM bindings WHERE account = ?", customer.id)
    assert len(set(names)) == 2
