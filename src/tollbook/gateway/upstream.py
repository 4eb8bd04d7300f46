"""Sending a request to a provider."""

import os
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Protocol
from urllib.parse import urlencode
from urllib.request import getproxies, proxy_bypass

import aiohttp
from msgspec import Struct
from yarl import URL

from tollbook.config.upstreams import GOOGLE_URL, Upstream
from tollbook.core.money import ONE
from tollbook.core.rates import Card
from tollbook.providers.anthropic_messages import MessagesRequest
from tollbook.providers.api import Request, Target
from tollbook.providers.gemini import GeminiRequest

LARGEST_REPLY = 128 * 2**20
_CONNECT_TIMEOUT_S = 10
# A URL that already names its version, an Azure deployment or a Vertex project takes no prefix from the caller.
_COMPLETE_URL = re.compile(r"/(v1beta1?|v1beta/openai|deployments/[^/]+|publishers/google)$")


class Envelope(Struct, gc=False):
    """All of a request but its body."""

    api: type[Request]
    path: str
    method: str = "POST"
    prefix: str = ""  # what came before the path; the API's own version by default
    query: str = ""
    headers: Mapping[str, str] = {}


class NotSent(Exception):
    """No connection was made, so the provider did no work."""


class Lost(Exception):
    """The provider fell silent or hung up. It may have done any amount of work."""


class Reply(Protocol):
    status: int
    headers: Mapping[str, str]

    async def read(self) -> bytes:
        """Whatever has arrived, or nothing at the end."""

    def close(self) -> None: ...


class Link(Protocol):
    """The way to one upstream."""

    name: str
    provider: str
    key: str | None
    missing_key: str | None  # the environment variable that should have held one

    def speaks(self, api: type[Request]) -> bool: ...

    def target(self, card: Card) -> Target: ...

    async def send(self, envelope: Envelope, body: bytes) -> Reply: ...


def new_session() -> aiohttp.ClientSession:
    """Cookies are not kept: they would carry one customer's state into another's call."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        read_bufsize=2**17,
    )


class HttpLink:
    def __init__(self, name: str, settings: Upstream, session: aiohttp.ClientSession) -> None:
        self.name = name
        self.provider = settings.provider
        self.key = os.environ.get(settings.key_env or "", "").strip() or None
        self.missing_key = None if self.key else settings.key_env
        self._settings = settings
        self._session = session
        self.url_of = lru_cache(maxsize=64)(self._build_url)
        self._timeout = aiohttp.ClientTimeout(
            sock_connect=_CONNECT_TIMEOUT_S, sock_read=settings.timeout_ms / 1000
        )
        base = URL(settings.url)
        is_local = base.host in ("localhost", "127.0.0.1", "::1")
        self._proxy = None if is_local or proxy_bypass(base.host or "") else getproxies().get(base.scheme)

    def speaks(self, api: type[Request]) -> bool:
        """The catalogue has Google's prices for Claude, which Gemini's API does not serve."""
        return not (api is MessagesRequest and self._settings.url == GOOGLE_URL)

    def target(self, card: Card) -> Target:
        return Target(
            self.provider, card.name, self._settings.region if card.regional_premium != ONE else None
        )

    async def send(self, envelope: Envelope, body: bytes) -> Reply:
        api = envelope.api
        headers = {**api.default_headers, **envelope.headers, "content-type": "application/json"}
        if self.key:
            header = self._settings.auth_header or api.key_header
            headers[header] = f"Bearer {self.key}" if header.lower() == "authorization" else self.key
        try:
            response = await self._session.request(
                envelope.method,
                self.url_of(api, envelope.prefix, envelope.path, envelope.query),
                data=body or None,
                headers=headers,
                timeout=self._timeout,
                proxy=self._proxy,
                allow_redirects=False,
            )
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise NotSent(type(error).__name__) from None
        except (aiohttp.ClientError, OSError) as error:
            raise Lost(type(error).__name__) from None
        return _HttpReply(response)

    def _build_url(self, api: type[Request], prefix: str, path: str, query: str) -> URL:
        base, prefix = self._settings.url.rstrip("/"), prefix or api.version
        if base == GOOGLE_URL and api is not GeminiRequest:
            base += "/v1beta/openai"
        elif not (_COMPLETE_URL.search(base) or base.endswith(prefix)):
            base = base.removesuffix("/v1") + prefix
        return URL(base + path).with_query(
            "&".join(filter(None, (query, urlencode(self._settings.query)))) or None
        )


class _HttpReply:
    __slots__ = ("_response", "headers", "status")

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self.status = response.status
        self.headers: Mapping[str, str] = response.headers
        self._response = response

    async def read(self) -> bytes:
        try:
            return await self._response.content.readany()
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise Lost(type(error).__name__) from None

    def close(self) -> None:
        """A reply that was read to its end has already given its connection back."""
        self._response.close()


async def read_whole(reply: Reply, limit: int = LARGEST_REPLY) -> bytes:
    chunks: list[bytes] = []
    size = 0
    while chunk := await reply.read():
        chunks.append(chunk)
        size += len(chunk)
        if size > limit:
            raise Lost(f"a reply of over {limit >> 20} MB")
    return b"".join(chunks)
