"""Which rows a report or an export reads."""

from typing import Any

from msgspec import Struct

from tollbook.core.instants import NEVER
from tollbook.core.terms import DEFAULT


class Selection(Struct, frozen=True):
    tenant: str = DEFAULT
    account: str | None = None
    since: int = 0
    until: int = NEVER  # exclusive

    def where(self) -> tuple[str, list[Any]]:
        """A condition that fits turns, spans and movements alike."""
        conditions: dict[str, Any] = {"tenant = ?": self.tenant}
        if self.account is not None:
            conditions["account = ?"] = self.account
        if self.since:
            conditions["at >= ?"] = self.since
        if self.until != NEVER:
            conditions["at < ?"] = self.until
        return " AND ".join(conditions), list(conditions.values())
