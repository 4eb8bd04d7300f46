"""The official SDKs, over real sockets."""

import asyncio
from decimal import Decimal as D

import anthropic
import openai
import pytest

from tests.support.service import MESSAGES, ONE_DOLLAR, PLENTY, PROVIDER_KEY, request

HELLO = "Hello from the mock"


def user_key(service):
    return service.cli("key", "create", "--role", "user", "--account", "ana").strip()


def test_the_openai_sdk(service, provider):
    options = {"base_url": f"{service.start(PLENTY).url}/v1", "api_key": user_key(service)}

    async def asynchronously():
        async with openai.AsyncOpenAI(**options) as client:
            whole = await client.chat.completions.create(**request())
            chunks = await client.chat.completions.create(**request(stream=True))
            return [
                whole.choices[0].message.content,
                "".join([chunk.choices[0].delta.content or "" async for chunk in chunks]),
            ]

    with openai.OpenAI(**options) as client:
        assert client.chat.completions.create(**request()).choices[0].message.content == HELLO
        chunks = list(
            client.chat.completions.create(**request(stream=True, stream_options={"include_usage": True}))
        )
        assert chunks[-1].usage.completion_tokens == 1000
    assert asyncio.run(asynchronously()) == [HELLO, HELLO]
    assert D(service.account()["charged"]) == provider.bill > D("0.4")
    assert {sent["headers"]["authorization"] for sent in provider.requests} == {f"Bearer {PROVIDER_KEY}"}


def test_the_anthropic_sdk(service, provider):
    options = {"base_url": service.start(PLENTY).url, "api_key": user_key(service)}

    async def asynchronously():
        async with anthropic.AsyncAnthropic(**options) as client:
            whole = await client.messages.create(**request())
            async with client.messages.stream(**request()) as stream:
                return [whole.content[0].text, await stream.get_final_text()]

    with anthropic.Anthropic(**options) as client:
        assert client.beta.messages.create(**request(), betas=["a-beta"]).content[0].text == HELLO
        with client.messages.stream(**request()) as stream:
            assert stream.get_final_message().usage.output_tokens == 1000
    assert asyncio.run(asynchronously()) == [HELLO, HELLO]
    assert D(service.account()["charged"]) == provider.bill > D("0.4")
    first = provider.requests[0]
    assert first["headers"]["anthropic-beta"] == "a-beta"
    service.call(f"{MESSAGES}?beta=true&key={options['api_key']}")
    assert provider.requests[-1]["path"] == f"{MESSAGES}?beta=true"
    assert first["headers"]["x-api-key"] == PROVIDER_KEY and "tb_" not in str(first["headers"])


def test_the_sdks_do_not_retry_a_402(service, provider):
    url, key = service.start(ONE_DOLLAR.replace('"1/', '"0.001/')).url, user_key(service)
    calls = [
        lambda: openai.OpenAI(base_url=f"{url}/v1", api_key=key).chat.completions.create(**request()),
        lambda: asyncio.run(
            openai.AsyncOpenAI(base_url=f"{url}/v1", api_key=key).chat.completions.create(**request())
        ),
        lambda: anthropic.Anthropic(base_url=url, api_key=key).messages.create(**request()),
        lambda: asyncio.run(anthropic.AsyncAnthropic(base_url=url, api_key=key).messages.create(**request())),
    ]
    for call in calls:
        with pytest.raises(
            (openai.APIStatusError, anthropic.APIStatusError), match=r"0\.001/month.*account ana.*resets at"
        ) as raised:
            call()
        assert raised.value.status_code == 402
    assert (len(service.export()), provider.requests) == (4, [])
