"""Faults that other gateways have had, each on every API that it could touch."""

import re
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal as D

import pytest

from tests.support.apis import ALL_APIS, API, CHAT_APIS, on_chat_apis, on_every_api
from tests.support.customer import Customer
from tests.support.service import ONE_DOLLAR, wait_until

SETTINGS = f"""{ONE_DOLLAR}
[plans.daily]
allowance = "1000/month"
limits = ["1/day"]
timezone = "Asia/Tokyo"
[plans.rolling]
allowance = "unlimited"
limits = ["1/5h rolling"]
[plans.plenty]
allowance = "1000/month"
[plans.broke]
allowance = "0/month"
[groups]
{"".join(f'{api.name} = {{ label = "Acme Corp", limits = ["1/month"] }}{chr(10)}' for api in ALL_APIS)}
[upstreams]
slow = {{ url = "{{url}}", timeout = "100ms" }}
openai = {{ url = "{{url}}" }}
anthropic = {{ url = "{{url}}" }}
google = {{ url = "{{url}}" }}
[models]
gratis = {{ upstream = "mock", input = "0", output = "0" }}
slow = {{ upstream = "slow", input = "1", output = "100" }}
cached = {{ upstream = "mock", input = "10", cache_read = "1", cache_write = "12.5", output = "100" }}
"""


def worth_a_tenth(api):
    return {"text": "word" * 100_000} if api.name == "embeddings" else {}


@on_every_api
@pytest.mark.parametrize("limit", ["a new account's allowance", "daily", "rolling", "group"])
def test_parallel_calls_pass_no_kind_of_limit(customer, api, limit):
    if limit == "group":
        customer.on_plan("plenty", groups=(api.name,))
    elif limit in ("daily", "rolling"):
        customer.on_plan(limit)
    customer.provider.delay = 0.02
    statuses = Counter(
        answer.status for answer in api.race(customer, [customer.name] * 30, **worth_a_tenth(api))
    )
    bill = customer.provider.bill
    assert statuses == {200: len(customer.provider.billed), 402: 30 - len(customer.provider.billed)}
    # Embeddings have no cap to lower and no counting endpoint, so their last worst case stays unspent.
    assert (D("0.6") if api.name == "embeddings" else D("0.95")) <= bill <= 1
    # The enforced figure is the recorded one.
    account = customer.account()
    assert (D(account.charged), sum(D(turn["price_charged"]) for turn in customer.rows()), account.held) == (
        bill,
        bill,
        "0",
    )
    assert sum(D(span["cost"]) for span in customer.rows("spans")) == bill


@on_chat_apis
@pytest.mark.parametrize("stream", [False, True])
def test_one_call_with_no_cap_cannot_spend_five_times_the_budget(customer, api, stream):
    customer.provider.answer_tokens = 50_000
    assert 9900 < int(api.call(customer, cap=None, stream=stream).headers["x-tollbook-output-cap"]) < 10_000
    assert D("0.99") < customer.provider.bill == D(customer.account().charged) <= 1


@pytest.mark.parametrize(
    ("name", "fields"), [("chat", {"n": 4}), ("gemini", {"generationConfig": {"candidateCount": 4}})]
)
def test_several_candidates_share_the_budget(customer, name, fields):
    customer.provider.answer_tokens = 50_000
    API[name].call(customer, cap=None, **fields)
    assert D("0.99") < customer.provider.bill == D(customer.account().charged) <= 1


@on_chat_apis
def test_with_no_cap_a_one_cent_call_is_not_refused(customer, api):
    customer.provider.answer_tokens = 100
    assert {answer.status for answer in api.race(customer, [customer.name] * 10, cap=None)} == {200}


@on_every_api
def test_a_hold_is_not_spend_and_the_next_call_waits_for_it(customer, api):
    go_on = threading.Event()
    customer.provider.before_answering = lambda: go_on.wait(10)
    customer.provider.answer_tokens = 10
    large = {"text": "word" * 150_000} if api.name == "embeddings" else {"cap": 9000}
    with ThreadPoolExecutor(2) as pool:
        calls = [pool.submit(api.call, customer, **large) for _ in range(2)]
        wait_until(lambda: customer.provider.requests)
        account = customer.account()
        go_on.set()
    assert (D(account.held) > D("0.5"), account.charged) == (True, "0")
    assert ([call.result().status_code for call in calls], customer.provider.most_in_flight) == (
        [200, 200],
        1,
    )


@pytest.mark.parametrize(
    ("name", "model", "cost"),
    [
        ("chat", "gpt-5.4", "1.5225"),
        ("responses", "gpt-5.4", "1.5225"),
        ("messages", "claude-haiku-5-5", None),
        ("gemini", "gemini-3.1-pro-preview", "1.218"),
    ],
)
def test_the_hold_takes_the_long_context_rate(customer, name, model, cost):
    holds = []
    customer.on_plan("plenty").provider.before_answering = lambda: holds.append(customer.held_cost())
    for tokens in (3000, 300_000):
        customer.provider.reply(API[name].reply(model=model, tokens_in=tokens, tokens_out=tokens // 300)[0])
        API[name].call(customer, model=model, text="x" * tokens)
    short, long = [D(turn["price_charged"]) for turn in customer.rows()]
    assert holds[1] >= long > 150 * short and cost in (None, str(long))


@on_every_api
def test_an_unpriced_model_is_refused_and_a_free_one_is_served(customer, api):
    customer.on_plan("broke")
    assert [api.call(customer, model=model).status_code for model in ("nonesuch", "gratis")] == [400, 200]
    assert (len(customer.provider.requests), customer.only_turn()["cost_total"]) == (1, "0")


@pytest.mark.parametrize(
    "path",
    [
        *(
            "/v1/completions",
            "/v1/batches",
            "/v1/conversations",
            "/v1/realtime/calls",
            "/v1/messages/batches",
        ),
        *(
            "/v1beta/cachedContents",
            "/v1beta/models/house:batchGenerateContent",
            "/v1beta/models/house:embedContent",
        ),
        "/v1/projects/p/locations/europe-west1/publishers/google/models/house:generateContent",
        *("/u/mock/v1/images/generations", "/v1/responses/%2E%2E/batches", "/v1/responses/a%2Fb/cancel"),
    ],
)
def test_no_route_passes_through_unmetered(customer, path):
    reply = customer.http.post(customer.url + path, json={"model": "house"}, headers=customer.headers())
    assert (
        reply.status_code in (404, 405)
        and customer.provider.requests == customer.provider.free_requests == []
    )


@on_chat_apis
def test_a_hang_up_is_charged_its_true_count(customer, api):
    *start, end = api.reply()[1]
    customer.provider.stream(*start[:2], 0.15, *start[2:], end)
    with api.stream(customer) as reply:
        next(reply.iter_raw())
    turn = customer.only_turn()
    assert (turn["outcome"], turn["price_charged"], turn["cost_completeness"]) == (
        "interrupted",
        "0.05001",
        "complete",
    )


@on_every_api
def test_a_timeout_and_a_failure_each_leave_a_span_and_no_hold(customer, api):
    customer.provider.reply({"error": {}}, 500)
    customer.provider.delay = 1
    assert [api.call(customer, model=model).status_code for model in ("house", "slow")] == [500, 504]
    assert [(span["status"], span["cost"]) for span in customer.rows("spans")] == [
        ("provider_error", None),
        ("lost", None),
    ]
    assert (len(customer.rows()), customer.account().held, customer.account().charged) == (2, "0", "0")


def test_a_kill_loses_no_answered_call_and_strands_no_hold(service, provider):
    with (
        Customer(service.start(ONE_DOLLAR + '[classes.default]\nvalidity = "1s"\n')) as customer,
        ThreadPoolExecutor(5) as pool,
    ):
        assert {api.call(customer, cap=100).status_code for api in ALL_APIS} == {200}
        answered, provider.delay = provider.bill, 30
        cut = [pool.submit(api.call, customer, cap=100) for api in ALL_APIS]
        wait_until(lambda: provider.in_flight == len(ALL_APIS))
        service.process.kill()
        assert all(call.exception() for call in cut)
        service.start()
        wait_until(lambda: len(customer.rows()) == 10)
        assert (D(customer.account().charged), customer.account().held) == (answered, "0")


@on_chat_apis
def test_cached_tokens_are_charged_once(customer, api):
    customer.provider.reply(api.reply(model="cached", tokens_in=100, cached=900, tokens_out=0)[0])
    api.call(customer, model="cached")
    assert customer.only_turn()["price_charged"] == "0.0019"


LONG_WRITES = {"cache_write_tokens": 1000, "cache_write_tokens_details": {"ttl_12h_tokens": 400}}


@pytest.mark.parametrize(
    ("name", "usage"),
    [
        ("chat", {"prompt_tokens": 1000, "completion_tokens": 0, "prompt_tokens_details": LONG_WRITES}),
        ("responses", {"input_tokens": 1000, "output_tokens": 0, "input_tokens_details": LONG_WRITES}),
        (
            "messages",
            {
                "input_tokens": 0,
                "output_tokens": 0,
                "cache_creation_input_tokens": 1000,
                "cache_creation": {"ephemeral_1h_input_tokens": 400},
            },
        ),
    ],
)
def test_long_cache_writes_have_their_own_rate(customer, name, usage):
    customer.provider.reply({"model": "cached", "usage": usage})
    API[name].call(customer, model="cached")
    assert customer.only_turn()["price_charged"] == "0.0155"


@on_every_api
def test_a_refusal_names_the_limit_its_owner_and_its_reset_in_its_own_time_zone(customer, api):
    customer.on_plan("daily").provider.reply(CHAT_APIS[0].reply(tokens_in=0, tokens_out=10_000)[0])
    CHAT_APIS[0].call(customer)
    reply = api.call(customer)
    assert reply.status_code == 402
    assert re.search(
        rf"1/day \(USD\) of account {customer.name} .* resets at \S+T15:00:00",
        reply.json()["error"]["message"],
    )
