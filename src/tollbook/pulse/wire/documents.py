"""Between bytes and JSON documents, by the rules that requests and responses share."""

import re
from hashlib import sha256
from typing import Any, TypeVar

import jiter
import msgspec

from tollbook.pulse.wire.values import MEANINGS

T = TypeVar("T")

_LONGEST_COMPLAINT = 300  # A complaint may quote a member's name, which the peer chose.
_PATTERNS = {f"`str` matching regex {pattern!r}": meaning for pattern, meaning in MEANINGS.items()}
_ANY_PATTERN = re.compile("|".join(map(re.escape, _PATTERNS)))

encode = msgspec.json.Encoder().encode
"""Any message as the bytes to send."""

canonical = msgspec.json.Encoder(order="sorted").encode
"""A valid request, or its document, as RFC 8785 bytes.

Sorting is all it takes: a valid request has ASCII member names and no number but its version, and msgspec
escapes strings as the RFC does. This is not a canonicaliser for other JSON.
"""


def identity(request: object, grant_id: str = "") -> bytes:
    """What makes two requests the same one (6.5). A Report's identity includes the grant in its path."""
    return sha256(canonical(request) + grant_id.encode()).digest()


def load(body: bytes) -> dict[str, Any]:
    """One JSON object in UTF-8 with no repeated key at any depth (4.3), or ValueError."""
    try:
        document = jiter.from_json(body, catch_duplicate_keys=True, allow_inf_nan=False, cache_mode="keys")
    except ValueError as error:
        raise ValueError(f"The body is not strict JSON: {str(error)[:_LONGEST_COMPLAINT]}") from None
    if not isinstance(document, dict):
        raise ValueError("The body must be a JSON object")
    return document


def convert(document: dict[str, Any], shape: type[T]) -> T:
    """The document as a message, or ValueError naming the first rule that it breaks."""
    try:
        return msgspec.convert(document, shape)
    except msgspec.ValidationError as error:
        complaint = _ANY_PATTERN.sub(lambda found: _PATTERNS[found[0]], str(error))
        raise ValueError(complaint[:_LONGEST_COMPLAINT]) from None
