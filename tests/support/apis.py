"""The same call on each API, so that one test can cover them all."""

import json
from dataclasses import dataclass

import pytest

from tests.support import replies
from tests.support.service import race
from tollbook.gateway.paths import route_of
from tollbook.providers.api import Arrival, Target
from tollbook.providers.body import parse_object

RESPONSES, EMBEDDINGS = "/v1/responses", "/v1/embeddings"
GEMINI = "/v1beta/models/house:generateContent"


@dataclass
class Api:
    name: str
    path: str

    def request(self, model="house", cap=1000, stream=False, text="Hello", **more):
        """A path and a body. On the model "house", a full answer costs a little over 0.10."""
        if self.name == "gemini":
            action = "streamGenerateContent?alt=sse" if stream else "generateContent"
            config = {"generationConfig": {"maxOutputTokens": cap}} if cap else {}
            return f"/v1beta/models/{model}:{action}", {
                "contents": [{"role": "user", "parts": [{"text": text}]}]
            } | config | more
        said = [{"role": "user", "content": text}]
        fields = {
            "responses": {"input": said, "max_output_tokens": cap, "stream": stream},
            "embeddings": {"input": text},
        }.get(self.name, {"messages": said, "max_tokens": cap, "stream": stream})
        return self.path, {name: value for name, value in ({"model": model} | fields | more).items() if value}

    def call(self, service, headers=None, under="", timeout=30, **options):
        path, body = self.request(**options)
        return service.http.post(
            service.url + under + path, json=body, headers=headers or service.headers(), timeout=timeout
        )

    def stream(self, service, headers=None, **options):
        path, body = self.request(stream=True, **options)
        return service.http.stream(
            "POST", service.url + path, json=body, headers=headers or service.headers()
        )

    def race(self, service, accounts, **options):
        path, body = self.request(**options)
        return race([(service.url + path, service.headers(account), body) for account in accounts])

    def reply(self, **answer):
        """The whole reply and its events."""
        return getattr(replies, self.name)(
            replies.Answer(**answer), {"stream_options": {"include_usage": True}}
        )


CHAT_APIS = [
    Api("chat", "/v1/chat/completions"),
    Api("responses", RESPONSES),
    Api("messages", "/v1/messages"),
    Api("gemini", GEMINI),
]
ALL_APIS = [*CHAT_APIS, Api("embeddings", EMBEDDINGS)]
API = {api.name: api for api in ALL_APIS}

on_chat_apis = pytest.mark.parametrize("api", CHAT_APIS, ids=lambda api: api.name)
on_every_api = pytest.mark.parametrize("api", ALL_APIS, ids=lambda api: api.name)


def read(path, body, provider="openai", headers=None, region=None):
    """A request as its provider module reads it."""
    raw = body if isinstance(body, bytes) else json.dumps(body).encode()
    route, fields = route_of(path.partition("?")[0]), parse_object(raw)
    model = route.name or fields["model"]
    return route.api(
        Arrival(raw, fields, model, headers or {}, route.path, b"key"), Target(provider, model, region)
    )
