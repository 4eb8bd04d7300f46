"""A record as anyone may have written it. What the tests judge is read as it is, right or wrong."""

import re
from datetime import datetime
from decimal import Decimal
from importlib import resources
from typing import Annotated, Any, Literal

import jiter
import msgspec
from msgspec import Meta, Struct, field

from tollbook.core.money import ZERO

SCHEMA_TEXT = (resources.files("tollbook.verify") / "record.schema.json").read_text("utf-8")
SCHEMA = msgspec.json.decode(SCHEMA_TEXT)

_DECIMAL = re.compile(SCHEMA["$defs"]["decimal"]["pattern"])
_REQUIRED = frozenset(SCHEMA["required"])
_COUNTERS = frozenset(SCHEMA["properties"]["counters"]["required"])

Instant = Annotated[datetime, Meta(tz=True)]
Name = Annotated[str, Meta(min_length=1)]


class Part(Struct, gc=False):
    value: Any = None
    provenance: Any = None
    estimation_method: Any = None


class Rate(Struct, gc=False):
    rate: Any = None
    from_currency: str | None = None
    to_currency: str | None = None
    rate_source: str | None = None
    rate_at: Instant | None = None


class Counts(Struct, gc=False):
    """Not `int`, since JSON may spell a whole number as 1.0."""

    iterations: Decimal = ZERO
    provider_attempts: Decimal = ZERO
    output_tokens: Decimal | None = None

    def __post_init__(self) -> None:
        for count in (self.iterations, self.provider_attempts, self.output_tokens or ZERO):
            if not count.is_finite() or count != count.to_integral_value():
                raise ValueError("a counter is not a whole number")


class Served(Struct, gc=False):
    vendor: str | None = None
    model: str | None = None


class Seen(Struct, kw_only=True, gc=False):
    record_type: Literal["turn", "correction"]
    turn_id: Name
    payer_id: Name
    gate_mode: Literal["enforcing", "shadow", "absent"]
    submitted_at: Instant
    started_at: Instant | None = None
    ended_at: Instant | None = None
    parent_turn_id: str | None = None
    corrects_turn_id: str | None = None
    idempotency_key: str | None = None
    turn_class: str = field(name="class", default="")
    class_basis: Any = None
    outcome: Any = None
    billable: Any = None
    billable_reason: Any = None
    billable_note: Any = None
    cost_total: Any = None
    cost_currency: Any = None
    cost_components: dict[str, Part] = {}
    cost_completeness: Any = None
    fx: Rate | None = None
    counters: Counts = field(default_factory=Counts)
    models_used: list[Served] = []
    price_charged: Any = None
    price_currency: Any = None
    # Tollbook's own
    tenant: Any = None
    terms_version: Any = None
    transaction_id: Any = None
    action_id: Any = None
    stop_reason: Any = None
    envelope_breach: Any = None
    fx_other: list[Rate] = []

    @property
    def rates(self) -> list[Rate]:
        return [self.fx, *self.fx_other] if self.fx else self.fx_other


def read_record(line: bytes) -> tuple[Seen, list[str]]:
    """The record, and the required fields that it lacks. Raises `ValueError` if no test could judge it."""
    document = jiter.from_json(line, allow_inf_nan=False, catch_duplicate_keys=True, float_mode="decimal")
    record = msgspec.convert(document, Seen)
    missing = (_REQUIRED - document.keys()) | (_COUNTERS - document.get("counters", {}).keys())
    return record, sorted(missing)


def amount(written: Any) -> Decimal | None:
    """A decimal string or a JSON number, exactly. `None` for anything else."""
    is_number = type(written) in (str, int, Decimal) and _DECIMAL.fullmatch(str(written))
    return Decimal(written) if is_number else None


def choices(name: str) -> list[Any]:
    listed: list[Any] = SCHEMA["properties"][name]["enum"]
    return listed
