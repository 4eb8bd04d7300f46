"""What the SDK hands back and raises."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any


@dataclass(frozen=True)
class Record:
    """A turn's canonical record. `fields` has all of it, as it is exported."""

    turn_id: str
    outcome: str
    billable: bool
    billable_reason: str | None
    cost_total: Decimal  # a lower bound, unless `cost_completeness` is "complete"
    cost_completeness: str
    cost_currency: str
    price_charged: Decimal
    cost_components: dict[str, dict[str, str | None]]
    counters: dict[str, int | None]
    stop_reason: str | None
    fields: dict[str, Any] = field(repr=False)

    @classmethod
    def read(cls, fields: dict[str, Any]) -> "Record":
        own = {name: fields[name] for name in cls.__dataclass_fields__ if name != "fields"}
        for name in ("cost_total", "price_charged"):
            own[name] = Decimal(own[name])
        return cls(**own, fields=fields)


class ApiError(Exception):
    """Tollbook did not do what was asked."""

    def __init__(self, message: str, status: int = 0, error: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        error = error or {}
        self.status = status
        self.code: str | None = error.get("code")
        self.turn_id: str | None = error.get("turn_id")
        self.resets_at: str | None = error.get("resets_at")


class Refused(ApiError):
    """The work may not run. With `status` 429 it may be tried again."""


class Unavailable(Refused):
    """Tollbook could not be asked, so the work may not run either."""


class Replayed(ApiError):
    """The idempotency key belongs to an earlier turn, so the work must not run again."""

    def __init__(self, turn_id: str, record: Record | None) -> None:
        super().__init__(f"This idempotency key belongs to the turn {turn_id}.", 200, {"turn_id": turn_id})
        self.record = record  # `None` while that turn is running
