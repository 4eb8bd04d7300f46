"""Which rows a report or an export reads."""

from typing import Any

from msgspec import Struct, structs

from tollbook.core.instants import NEVER
from tollbook.core.terms import DEFAULT


class Selection(Struct, frozen=True):
    tenant: str | None = DEFAULT  # `None` for all of them
    account: str | None = None
    since: int = 0
    until: int = NEVER  # exclusive

    def between(self, since: int, until: int) -> "Selection":
        return structs.replace(self, since=since, until=until)

    def where(self, time: str = "at") -> tuple[str, list[Any]]:
        """A condition that fits every table of history."""
        conditions: dict[str, Any] = {}
        if self.tenant is not None:
            conditions["tenant = ?"] = self.tenant
        if self.account is not None:
            conditions["account = ?"] = self.account
        if self.since:
            conditions[f"{time} >= ?"] = self.since
        if self.until != NEVER:
            conditions[f"{time} < ?"] = self.until
        return " AND ".join(conditions) or "TRUE", list(conditions.values())
