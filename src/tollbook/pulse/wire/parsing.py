"""Strict parsing of requests (Pulse 4.3, 4.4), shaped for the gates of 3.5.

Ownership and the rate limit come before 400, so parsing never raises. It returns `Parsed` or `Malformed`,
and both have `ids`: a server checks those, and only then looks at which of the two it holds.
"""

from contextlib import suppress
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tollbook.pulse.wire.documents import convert, identity, load
from tollbook.pulse.wire.registries import ErrorCode
from tollbook.pulse.wire.requests import Authorise, Report
from tollbook.pulse.wire.values import COUNT_BOUND, MAX_BODY_BYTES, VERSIONS, Identifier

R = TypeVar("R", Authorise, Report)

_ID_MEMBERS = ("tenantRef", "accountRef", "actionId", "parentActionId")


class Ids(Struct, frozen=True, gc=False):
    """What ownership is decided from. Each is None unless the body has it as a well-formed identifier."""

    tenant_ref: str | None
    account_ref: str | None
    action_id: str | None
    parent_action_id: str | None


class Parsed(Struct, Generic[R], frozen=True):
    ids: Ids
    version: int
    request: R
    identity: bytes


class Malformed(Struct, frozen=True):
    """A 400. `version` is the one to echo, if the body had one (13.1)."""

    ids: Ids
    version: int | None
    code: ErrorCode
    message: str


def parse_authorise(body: bytes) -> Parsed[Authorise] | Malformed:
    return _parse(body, Authorise, ErrorCode.MALFORMED_REQUEST, "")


def parse_report(body: bytes, grant_id: str) -> Parsed[Report] | Malformed:
    """`grant_id` comes from the path. It is only hashed: one that was never issued is a 404, not a 400."""
    return _parse(body, Report, ErrorCode.MALFORMED_REPORT, grant_id)


def is_identifier(value: object) -> bool:
    with suppress(msgspec.ValidationError):
        return bool(msgspec.convert(value, Identifier))
    return False


def _parse(body: bytes, shape: type[R], code: ErrorCode, grant_id: str) -> Parsed[R] | Malformed:
    if len(body) > MAX_BODY_BYTES:
        return _malformed({}, code, f"The body is over {MAX_BODY_BYTES} bytes; send fewer Calls at a time")
    document: dict[str, Any] = {}
    try:
        document = load(body)
        request = convert(document, shape)
    except ValueError as error:
        return _malformed(document, code, str(error))
    ids = Ids(request.tenant_ref, request.account_ref, request.action_id, document.get("parentActionId"))
    return Parsed(ids, request.schema_version, request, identity(document, grant_id))


def _malformed(document: dict[str, Any], code: ErrorCode, message: str) -> Malformed:
    ids = Ids(*(value if is_identifier(value) else None for value in map(document.get, _ID_MEMBERS)))
    if code is ErrorCode.MALFORMED_REPORT:
        ids = replace(ids, parent_action_id=None)  # A Report has no parent, whatever its body says.
    version = document.get("schemaVersion")
    if type(version) is not int or not 0 <= version < COUNT_BOUND:
        return Malformed(ids, None, code, message)
    if version not in VERSIONS:  # Wins over any other fault: the other members may be right in that version.
        return Malformed(ids, version, ErrorCode.UNSUPPORTED_VERSION, f"Send a schemaVersion in {VERSIONS}")
    return Malformed(ids, version, code, message)
