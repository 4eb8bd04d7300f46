"""Upstreams, failover, allow-lists and the free routes."""

import json
from decimal import Decimal as D

import anthropic
import openai
import pytest

from tests.support import sdks
from tests.support.apis import API, on_chat_apis, on_every_api
from tests.support.customer import counters
from tests.support.replies import sse
from tests.support.service import PLENTY, PROVIDER_KEY
from tollbook.config.file import parse_config
from tollbook.gateway.upstream import HttpLink
from tollbook.providers.gemini import GeminiRequest
from tollbook.providers.openai_chat import ChatRequest

SETTINGS = f"""{PLENTY}
[plans.picky]
allowance = "1000/month"
models = ["gpt-4*", "house", "claude-sonnet-*"]
[plans.small]
allowance = "0.1/month"
[groups.strict]
models = ["house"]
[upstreams]
down = {{ url = "http://127.0.0.1:1" }}
spare = {{ url = "{{url}}/spare", aliases = {{ sturdy = "their-name" }} }}
openai = {{ url = "{{url}}" }}
anthropic = {{ url = "{{url}}" }}
google = {{ url = "{{url}}" }}
dearer = {{ url = "{{url}}/dearer", provider = "openai", surcharge = "9" }}
azure = {{ url = "{{url}}/openai/deployments/mine", key_env = "MOCK_KEY", query = {{ api-version = "2027-01-01" }} }}
[models]
sturdy = {{ upstream = ["down", "mock", "spare"], input = "1", output = "100", context = 200000 }}
"gpt-4o" = {{ upstream = ["openai", "dearer"] }}
"""
BY_API = {"responses": "gpt-4.1", "messages": "claude-sonnet-4-5", "gemini": "gemini-2.5-flash"}


@on_every_api
@pytest.mark.parametrize("status", [401, 429, 503])
def test_failover_has_a_span_for_each_attempt_and_names_what_served(customer, api, status):
    customer.provider.reply({"error": {}}, status)
    assert api.call(customer, model="sturdy").status_code == 200
    turn = customer.only_turn()
    assert [(span["upstream"], span["status"]) for span in customer.rows("spans")] == [
        ("down", "rejected"),
        ("mock", "provider_error" if status == 503 else "rejected"),
        ("spare", "delivered"),
    ]
    assert (counters(turn), turn["models_used"]) == (
        (1, 0, 3),
        [{"vendor": "spare", "model": "their-name", "route": "spare"}],
    )
    assert (D(turn["price_charged"]), customer.rows("spans")[-1]["provenance"]) == (
        customer.provider.bill,
        "known",
    )


@on_chat_apis
def test_a_stream_fails_over_only_before_its_first_byte(customer, api):
    customer.provider.stream(sse({"type": "error", "error": {"message": "Overloaded"}}))
    reply = api.call(customer, model="sturdy", stream=True)
    assert b"mock" in reply.content and b"Overloaded" not in reply.content
    customer.provider.stream(*api.reply()[1][:3], 0.05, cut=True)
    assert b"upstream_lost" in api.call(customer, model="sturdy", stream=True).content
    assert [counters(turn)[2] for turn in customer.rows()] == [3, 2]


def test_a_bad_request_does_not_fail_over(customer):
    customer.provider.reply({"error": {}}, 400)
    assert (API["chat"].call(customer, model="sturdy").status_code, len(customer.provider.requests)) == (
        400,
        1,
    )


def test_a_stored_response_is_continued_where_it_is_stored(customer):
    customer.provider.reply({"error": {}}, 503)
    first = API["responses"].call(customer, model="sturdy").json()
    API["responses"].call(customer, model="sturdy", previous_response_id=first["id"])
    assert [span["upstream"] for span in customer.rows("spans")][2:] == ["spare", "spare"]


def test_a_dearer_spare_is_held_for_and_is_left_out_when_that_does_not_fit(customer):
    customer.on_plan("small")
    for cap, status in [(5000, 503), (500, 200)]:
        customer.provider.reply({"error": {}}, 503)
        assert API["chat"].call(customer, model="gpt-4o", cap=cap // 2).status_code == status
    assert [(turn["uncollected"], counters(turn)[2]) for turn in customer.rows()] == [("0", 1), ("0", 2)]
    assert D(customer.account().charged) > D("0.025")


def test_azure(customer):
    assert API["chat"].call(customer, under="/u/azure", model="gpt-4.1", cap=None).status_code == 200
    [sent] = customer.provider.requests
    assert sent["path"] == "/openai/deployments/mine/chat/completions?api-version=2027-01-01"
    assert (sent["headers"]["api-key"], "authorization" in sent["headers"]) == (PROVIDER_KEY, False)


@pytest.mark.parametrize(
    ("table", "api", "url"),
    [
        ("openrouter = {}", ChatRequest, "https://openrouter.ai/api/v1/x"),
        ("groq = {}", ChatRequest, "https://api.groq.com/openai/v1/x"),
        ("deepseek = {}", ChatRequest, "https://api.deepseek.com/v1/x"),
        ("ollama = {}", ChatRequest, "http://127.0.0.1:11434/v1/x"),
        ("llamacpp = {}", ChatRequest, "http://127.0.0.1:8080/v1/x"),
        ('vllm = { url = "http://gpu:8000/v1/" }', ChatRequest, "http://gpu:8000/v1/x"),
        (
            'azure = { url = "https://mine.openai.azure.com" }',
            ChatRequest,
            "https://mine.openai.azure.com/openai/v1/x",
        ),
        ("google = {}", ChatRequest, "https://generativelanguage.googleapis.com/v1beta/openai/x"),
        ("google = {}", GeminiRequest, "https://generativelanguage.googleapis.com/v1beta/x"),
    ],
)
def test_where_the_usual_providers_are(table, api, url):
    name = table.partition(" ")[0]
    link = HttpLink(name, parse_config(f"upstreams.{table}").upstreams[name], None)
    assert str(link.url_of(api, "", "/x", "")) == url


def test_every_allow_list_must_allow_every_model_that_a_call_names(customer):
    customer.on_plan("picky")
    sonnet = {"model": "claude-sonnet-4-5"}
    advisor = [{"type": "advisor_20260301", "name": "advisor", "model": "claude-opus-5"}]
    calls = [
        sonnet,
        {"model": "claude-opus-5"},
        sonnet | {"tools": advisor},
        sonnet | {"fallbacks": [{"model": "claude-opus-5"}]},
    ]
    assert [API["messages"].call(customer, **call).status_code for call in calls] == [200, 403, 403, 403]
    customer.on_plan("picky", groups=("strict",))
    assert [API["messages"].call(customer, **call).status_code for call in (sonnet, {})] == [403, 200]


def test_each_sdk_lists_the_models_that_are_priced_and_allowed(customer):
    customer.on_plan("picky").provider.models = ["gpt-4.1", "gpt-5", "claude-sonnet-4-5", "gpt-4-unheard-of"]
    url, key, expected = (
        customer.url,
        customer.user_key(),
        ["claude-sonnet-4-5", "gpt-4.1", "gpt-4o", "house"],
    )
    with (
        openai.OpenAI(base_url=f"{url}/v1", api_key=key) as first,
        anthropic.Anthropic(base_url=url, api_key=key) as second,
        sdks.gemini_client(url, key) as third,
    ):
        assert (
            [model.id for model in first.models.list()]
            == [model.id for model in second.models.list()]
            == expected
        )
        assert [model.name for model in third.models.list()] == [f"models/{name}" for name in expected]
        assert first.models.retrieve("house").owned_by == "mock"
        with pytest.raises(openai.NotFoundError):
            first.models.retrieve("gpt-5")


def test_each_sdk_counts_tokens_for_nothing(customer):
    customer.on_plan("picky").provider.counted_tokens = 42
    url, key = customer.url, customer.user_key()
    with (
        openai.OpenAI(base_url=f"{url}/v1", api_key=key) as first,
        anthropic.Anthropic(base_url=url, api_key=key) as second,
        sdks.gemini_client(url, key) as third,
    ):
        assert first.responses.input_tokens.count(model="house", input="Hello").input_tokens == 42
        assert (
            second.messages.count_tokens(
                model="house", messages=[{"role": "user", "content": "Hello"}]
            ).input_tokens
            == 42
        )
        assert third.models.count_tokens(model="house", contents="Hello").total_tokens == 42
        with pytest.raises(openai.PermissionDeniedError):
            first.responses.input_tokens.count(model="gpt-5", input="Hello")
    assert (customer.rows(), customer.provider.requests, len(customer.provider.free_requests)) == ([], [], 3)


@pytest.mark.parametrize("name", BY_API)
def test_the_provider_counts_before_a_call_is_refused(customer, name):
    call = {"model": BY_API[name], "text": "word " * (100_000 if name == "gemini" else 20_000), "cap": 100}
    assert API[name].call(customer.on_plan("small"), **call).status_code == 402
    customer.provider.counted_tokens = 20_000
    reply = API[name].call(customer, **call)
    assert (reply.status_code, "x-tollbook-output-cap" in reply.headers) == (200, False)
    assert "word word" in json.dumps(json.loads(customer.provider.free_requests[-1]["raw"]))


def test_a_count_bounds_a_file_on_a_model_whose_window_is_not_known(customer):
    call = {
        "model": "gemini-2.5-pro",
        "contents": [{"parts": [{"fileData": {"fileUri": "x", "mimeType": "application/pdf"}}]}],
    }
    assert "`context` is not set" in API["gemini"].call(customer, **call).text
    customer.provider.counted_tokens = 20_000
    assert API["gemini"].call(customer, **call).status_code == 200


def test_geminis_key_may_come_in_the_query_and_goes_no_further(customer):
    path, body = API["gemini"].request(stream=True)
    assert customer.http.post(f"{customer.url}{path}&key={customer.user_key()}", json=body).status_code == 200
    [sent] = customer.provider.requests
    assert (sent["path"], sent["headers"]["x-goog-api-key"]) == (path, PROVIDER_KEY)


def test_a_websocket_is_told_to_fall_back(customer):
    upgrade = {
        "connection": "upgrade",
        "upgrade": "websocket",
        "sec-websocket-version": "13",
        "sec-websocket-key": "A" * 22 + "==",
    }
    assert (
        customer.http.get(f"{customer.url}/v1/responses", headers=customer.headers() | upgrade).status_code
        == 426
    )
