"""A refusal is an ordinary result: why the work may not run, in words for the person who asked."""

from enum import StrEnum

from msgspec import Struct


class Cause(StrEnum):
    FUNDS = "funds"
    ACCOUNT_LIMIT = "account_limit"
    GROUP_LIMIT = "group_limit"
    UNBILLED = "max_unbilled"
    CEILING = "ceiling"
    BUSY = "busy"
    CONCURRENCY = "max_concurrent"
    ACCOUNT_VELOCITY = "account_velocity"
    GROUP_VELOCITY = "group_velocity"
    BARRED = "barred"
    POLICY = "policy"
    MODEL_NOT_ALLOWED = "model_not_allowed"
    NO_ACCOUNT = "no_account"
    NO_PRICE = "no_price"
    CAPACITY = "capacity"
    UNBOUNDED = "unbounded"
    ENVELOPE = "envelope"


# The `billable_reason` of the record (Turn Accounting 5.4).
RECORDED_AS = {
    Cause.FUNDS: "refused_insufficient_funds",
    Cause.ACCOUNT_LIMIT: "refused_insufficient_funds",
    Cause.GROUP_LIMIT: "refused_insufficient_funds",
    Cause.UNBILLED: "refused_insufficient_funds",
    Cause.CEILING: "refused_envelope_exceeded",
    Cause.BUSY: "refused_expired",
    Cause.CONCURRENCY: "refused_policy",
    Cause.ACCOUNT_VELOCITY: "refused_policy",
    Cause.GROUP_VELOCITY: "refused_policy",
    Cause.BARRED: "refused_policy",
    Cause.POLICY: "refused_policy",
    Cause.MODEL_NOT_ALLOWED: "refused_policy",
    Cause.NO_ACCOUNT: "refused_class_unavailable",
    Cause.NO_PRICE: "refused_class_unavailable",
    Cause.CAPACITY: "refused_class_unavailable",
    Cause.UNBOUNDED: "refused_policy",
    Cause.ENVELOPE: "refused_envelope_exceeded",
}


class Refusal(Struct):
    cause: Cause
    message: str
    owner: str | None = None  # the label of the group whose limit it is
    resets_at: int | None = None
    turn_id: str | None = None  # the record that tells of it
