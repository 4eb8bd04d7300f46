"""Every response (Pulse 6.3, 6.4, 7.3, 13.1). A member at its default stays off the wire.

Reasons and error codes are plain strings, and unknown members are ignored: a client must obey a STOP from
a server whose registry is longer than ours.
"""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from tollbook.pulse.wire.registries import Ending, Grade
from tollbook.pulse.wire.values import (
    MAX_CALLS,
    Code,
    Count,
    Identifier,
    Label,
    Pooled,
    Quantities,
    Timestamp,
    Totals,
    Weights,
)


class _Lenient(Struct, rename="camel", omit_defaults=True, frozen=True, gc=False):
    pass


class Limits(_Lenient, kw_only=True, frozen=True):
    """The protective bounds that a grant discloses."""

    max_calls_per_action: Count
    max_runtime_sec: Count | UnsetType = UNSET
    max_concurrent_actions: Count
    signatures_required: bool = False
    min_rate: Pooled | UnsetType = UNSET
    enforcement_window_sec: Count | UnsetType = UNSET


class AcceptedCall(_Lenient, frozen=True):
    """The server's totals for one Call of the Report."""

    call_id: Identifier
    units: Quantities


AcceptedCalls = Annotated[list[AcceptedCall], Meta(max_length=MAX_CALLS)]


class Failure(_Lenient, kw_only=True, frozen=True):
    """The body of every response but a 200. Nothing was changed."""

    schema_version: Count | UnsetType = UNSET
    max_schema_version: Count
    server_time: Timestamp
    error_code: Code
    message: str
    retryable: bool | UnsetType = UNSET
    retry_after: Count | UnsetType = UNSET


class Answer(_Lenient, kw_only=True, frozen=True):
    """The envelope of every 200."""

    schema_version: Count
    max_schema_version: Count
    server_time: Timestamp


class Refuse(Answer, tag_field="decision", tag="REFUSE", kw_only=True, frozen=True):
    """No Action opened. Only version 2 has `automatedDecision` and `reviewContact`."""

    refusal_reason: Code
    retryable: bool
    retry_after: Count | UnsetType = UNSET
    grade: Grade
    limit_owner: Label | UnsetType = UNSET
    automated_decision: bool = False
    review_contact: str | UnsetType = UNSET


class ActionAnswer(Answer, kw_only=True, frozen=True):
    """About an opened Action: the rest of the envelope, fresh even on a replay, and room for a receipt."""

    action_live: bool
    current_grant_seq: Count
    current_grant_id: Identifier
    unattributable: bool

    settlement_id: Identifier | UnsetType = UNSET
    accepted_cumulative: Totals | UnsetType = UNSET
    accepted_calls: AcceptedCalls | UnsetType = UNSET
    cycle_pooled_units: Pooled | UnsetType = UNSET
    clamped: bool = False
    adjustment: bool = False


class GrantAnswer(ActionAnswer, kw_only=True, frozen=True):
    """Carries a grant."""

    grant_id: Identifier
    grant_seq: Count
    grant_issued_at: Timestamp
    granted_units: Pooled
    report_at: Pooled
    expires_at: Timestamp
    unit_weights: Weights
    quantum_units: Pooled | UnsetType = UNSET
    time_band_id: Identifier | UnsetType = UNSET
    rate_reduced: bool = False
    reduce_cause: Literal["CAPACITY"] | UnsetType = UNSET
    law_version: Count
    limits: Limits


class Grant(GrantAnswer, tag_field="decision", tag="GRANT", kw_only=True, frozen=True):
    """The opening grant or, on a replay, the standing one with its baseline in `acceptedCumulative`."""


class Ended(ActionAnswer, tag_field="decision", tag="GRANT", kw_only=True, frozen=True):
    """A flat Action, which is `settled` and may be served (3.3), or a replay of one that is over (6.5)."""

    settled: bool = False
    grant_id: Identifier | UnsetType = UNSET
    ending: Ending | UnsetType = UNSET
    ended_at: Timestamp


class Continue(GrantAnswer, tag_field="directive", tag="CONTINUE", kw_only=True, frozen=True):
    """A cycle settled, and this is the next grant."""

    settlement_id: Identifier
    accepted_cumulative: Totals
    accepted_calls: AcceptedCalls
    cycle_pooled_units: Pooled


class Current(GrantAnswer, tag_field="directive", tag="CURRENT", kw_only=True, frozen=True):
    """The Report named an older grant. It was merged, nothing settled, and this is the standing grant."""

    baseline_cumulative: Totals
    meter_cumulative: Totals


class Stop(ActionAnswer, tag_field="directive", tag="STOP", kw_only=True, frozen=True):
    """The server ended the Action, or it lapsed."""

    stop_reason: Code
    limit_owner: Label | UnsetType = UNSET
    ended_at: Timestamp


class Settled(ActionAnswer, tag_field="directive", tag="SETTLED", kw_only=True, frozen=True):
    """The client closed the Action."""

    ended_at: Timestamp


Decision = Grant | Ended | Refuse
Directive = Continue | Current | Stop | Settled
