"""Whose call this is and which turn it belongs to, from its key and its `X-Tollbook-*` headers."""

from typing import Any

from tollbook.access import Access
from tollbook.asgi import Exchange
from tollbook.core.account import account_id, is_name
from tollbook.core.terms import DEFAULT
from tollbook.core.turn import NO_LABELS, Labels
from tollbook.gateway.problem import Problem
from tollbook.store.keys import Key, Role

MOST_TAGS = 32

Headers = dict[bytes, bytes]


async def authenticate(exchange: Exchange, access: Access) -> Key:
    """SDKs put the key in different headers, and some clients fill both."""
    bearer, header = exchange.bearer_token(), exchange.headers.get(b"x-api-key")
    key = (bearer and await access.key(bearer)) or (header and await access.key(header))
    if not key:
        problem = "is unknown, expired or revoked" if bearer or header else "is missing"
        raise Problem(
            401, "invalid_api_key", f"The Tollbook key {problem}. Get one with `tollbook key create`."
        )
    if key.role == Role.ADMIN:
        raise Problem(403, "wrong_role", "An admin key cannot call models. Use a user or a service key.")
    if not access.allows_request(key):
        raise Problem(429, "rate_limit", f"This key may make {access.rate_limit} requests a second.")
    return key


def payer(key: Key, headers: Headers, end_user: Any) -> str:
    named = _text(headers, b"x-tollbook-account")
    if key.account:
        if named not in (None, key.account):
            raise Problem(403, "wrong_account", "This key spends for one account, and cannot choose another.")
        return account_id(key.tenant, key.account)
    name = named or end_user
    if not isinstance(name, str) or not is_name(name):
        raise Problem(
            400,
            "no_account",
            "A service key must name the account, in up to 256 printable characters: send X-Tollbook-Account, "
            "or the API's own field for the end user.",
        )
    return account_id(key.tenant, name)


def turn_class(key: Key, headers: Headers) -> str:
    own = key.turn_class or DEFAULT
    named = _text(headers, b"x-tollbook-class") or own
    if named != own and key.role != Role.SERVICE:
        raise Problem(403, "wrong_class", "Only a service key may choose the class.")
    return named


def labels(headers: Headers) -> tuple[Labels, bool]:
    """The turn's labels, and whether this call ends it."""
    session, name = _text(headers, b"x-tollbook-session"), _text(headers, b"x-tollbook-turn")
    tags, key = _text(headers, b"x-tollbook-tags", 4096), _text(headers, b"idempotency-key")
    ends = (_text(headers, b"x-tollbook-turn-end") or "false").lower()
    if ends not in ("true", "false", "1", "0"):
        raise Problem(400, "invalid_header", "X-Tollbook-Turn-End must be true or false.")
    if not (session or name or tags or key):
        return NO_LABELS, True
    return Labels(session, name, _tags(tags or ""), key), name is None or ends in ("true", "1")


def _tags(written: str) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in written.split(",") if pair.strip()]
    tags = {name.strip(): value.strip() for name, _, value in pairs}
    if len(pairs) > MOST_TAGS or not all(map(is_name, [*tags, *tags.values()])):
        message = f"X-Tollbook-Tags takes up to {MOST_TAGS} pairs, like `team=search,env=prod`."
        raise Problem(400, "invalid_header", message)
    return tags


def _text(headers: Headers, name: bytes, longest: int = 256) -> str | None:
    value = headers.get(name)
    if not value:
        return None
    text = value.decode(errors="surrogateescape")  # bytes that are not UTF-8 come out unprintable
    if len(text) > longest or not text.isprintable():
        message = f"{name.decode().title()} must be at most {longest} printable characters of UTF-8."
        raise Problem(400, "invalid_header", message)
    return text.strip() or None
