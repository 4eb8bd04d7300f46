"""The audit row of a request (Pulse 15.5), with what the gateway said of its own clock, as evidence (15.6)."""

from typing import Any

from msgspec import UNSET, Struct

from tollbook.core.books import Books
from tollbook.pulse.wire import (
    HTTP_STATUS,
    Answer,
    Authorise,
    ErrorCode,
    Failure,
    Malformed,
    Parsed,
    Refuse,
    Report,
    Stop,
    encode,
    read_time,
)


class Caller(Struct, frozen=True, gc=False):
    key_id: str
    tenant: str
    gateway: str
    account: str | None = None  # where the key is bound to one


NOBODY = Caller("", "", "")


def status_of(answer: Answer | Failure) -> int:
    return HTTP_STATUS[ErrorCode(answer.error_code)] if isinstance(answer, Failure) else 200


def audit_row(
    caller: Caller,
    parsed: Parsed[Authorise] | Parsed[Report] | Malformed | None,
    grant_id: str | None,
    answer: Answer | Failure,
    now: int,
) -> tuple[Any, ...]:
    skew_ms = evidence = None
    if isinstance(parsed, Parsed):
        request = parsed.request
        if request.gateway_time is not UNSET:
            skew_ms = read_time(request.gateway_time) - now
        if isinstance(request, Report):
            attested = [
                {
                    "callId": call.call_id,
                    "startedAt": call.started_at or None,
                    "signature": call.signature or None,
                }
                for call in request.calls
                if call.started_at or call.signature
            ]
            evidence = encode(attested).decode() if attested else None
    return (
        now,
        caller.tenant or None,
        caller.key_id or None,
        caller.gateway or None,
        "authorise" if grant_id is None else "report",
        parsed and parsed.ids.account_ref,
        parsed and parsed.ids.action_id,
        status_of(answer),
        _outcome(answer),
        skew_ms,
        evidence,
    )


def _outcome(answer: Answer | Failure) -> str:
    if isinstance(answer, Failure):
        return str(answer.error_code)
    if isinstance(answer, Refuse):
        return f"REFUSE {answer.refusal_reason}"
    return f"STOP {answer.stop_reason}" if isinstance(answer, Stop) else str(answer.__struct_config__.tag)


class WriteAudit(Struct):
    """Rows for requests that never reached the ledger."""

    rows: list[tuple[Any, ...]]

    def decide(self, books: Books, now: int) -> None:
        for row in self.rows:
            books.log("pulse_audit", row)
