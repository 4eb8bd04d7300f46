"""The two requests (Pulse 6.1, 7.1) and their paths. An absent member is UNSET: `null` is never valid."""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from tollbook.pulse.wire.values import MAX_CALLS, Identifier, Quantities, Signature, Timestamp, read_time

AUTHORISE_PATH = "/ocs/ai/v1/authorizations"
REPORT_PATH = "/ocs/ai/v1/grants/{grant_id}/reports"


class _Strict(Struct, rename="camel", forbid_unknown_fields=True, frozen=True, gc=False):
    pass


class _Request(_Strict, kw_only=True, frozen=True):
    schema_version: Literal[1, 2]
    action_id: Identifier
    tenant_ref: Identifier
    account_ref: Identifier
    gateway_time: Timestamp | UnsetType = UNSET

    def __post_init__(self) -> None:
        if self.gateway_time is not UNSET:
            read_time(self.gateway_time)


class Authorise(_Request, kw_only=True, frozen=True):
    """May this Action proceed, and on what budget?"""

    action_type: Identifier
    estimate: Quantities | UnsetType = UNSET
    parent_action_id: Identifier | UnsetType = UNSET
    scope: Identifier | UnsetType = UNSET


class CallUsage(_Strict, frozen=True):
    """One Call's totals since it began, never a difference."""

    call_id: Identifier
    units: Quantities
    started_at: Timestamp | UnsetType = UNSET
    signature: Signature | UnsetType = UNSET


class Report(_Request, kw_only=True, frozen=True):
    """The Calls whose totals changed. With none, a heartbeat."""

    final: bool
    calls: Annotated[list[CallUsage], Meta(max_length=MAX_CALLS)]

    def __post_init__(self) -> None:
        super().__post_init__()
        if len({call.call_id for call in self.calls}) < len(self.calls):
            raise ValueError("A callId appears twice; send one entry for each Call")
        for call in self.calls:
            if call.started_at is not UNSET:
                if self.schema_version < 2:
                    raise ValueError("startedAt needs schemaVersion 2")
                read_time(call.started_at)
