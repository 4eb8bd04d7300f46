"""Sending a request to a provider."""

import os
from collections.abc import Mapping
from typing import Protocol
from urllib.parse import urlencode
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from tollbook.config.file import Upstream
from tollbook.providers.api import Request

_CONNECT_TIMEOUT_S = 10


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

    async def send(
        self, api: type[Request], path: str, query: str, headers: dict[str, str], body: bytes
    ) -> Reply: ...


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
        self._base = settings.url.rstrip("/").removesuffix("/v1")
        self._urls: dict[str, URL] = {}
        self._timeout = aiohttp.ClientTimeout(
            sock_connect=_CONNECT_TIMEOUT_S, sock_read=settings.timeout_ms / 1000
        )
        base = URL(self._base)
        self._proxy = None if proxy_bypass(base.host or "") else getproxies().get(base.scheme)

    async def send(
        self, api: type[Request], path: str, query: str, headers: dict[str, str], body: bytes
    ) -> Reply:
        headers = {**api.default_headers, **headers, "content-type": "application/json"}
        if self.key:
            header = self._settings.auth_header or api.key_header
            headers[header] = f"Bearer {self.key}" if header.lower() == "authorization" else self.key
        try:
            response = await self._session.post(
                self._url(path, query),
                data=body,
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

    def _url(self, path: str, query: str) -> URL:
        target = f"{path}?{query}"
        if target not in self._urls:
            whole = "&".join(filter(None, (query, urlencode(self._settings.query))))
            self._urls[target] = URL(self._base + path).with_query(whole or None)
        return self._urls[target]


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


async def read_whole(reply: Reply, limit: int) -> bytes:
    chunks: list[bytes] = []
    size = 0
    while chunk := await reply.read():
        chunks.append(chunk)
        size += len(chunk)
        if size > limit:
            raise Lost(f"a reply of over {limit >> 20} MB")
    return b"".join(chunks)
