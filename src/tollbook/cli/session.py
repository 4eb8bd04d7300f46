"""What a command works on: one ledger and one tenant, and arguments read in that ledger's time zone."""

from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import TypeVar
from zoneinfo import ZoneInfo

from tollbook.config.values import parse_date, parse_duration
from tollbook.core.account import account_id
from tollbook.core.instants import NEVER, instant, local
from tollbook.core.money import parse_amount
from tollbook.core.terms import DEFAULT
from tollbook.core.upkeep import Attend
from tollbook.core.windows import midnight, period
from tollbook.errors import TollbookError, choose_from
from tollbook.home import Home
from tollbook.reports.selection import Selection

T = TypeVar("T")

_LAST_DAY = date(9998, 12, 31)  # people write 9999-12-31 for "no end", and the calendar stops there


class Session:
    def __init__(self, home: Home, tenant: str | None) -> None:
        self.ledger = home.open_ledger()
        self.terms = self.ledger.snapshot().terms
        self.tenant = choose_from("tenant", tenant or DEFAULT, self.terms.tenants)

    def account(self, name: str) -> str:
        return account_id(self.tenant, name)

    def catch_up(self) -> None:
        """End the turns that are overdue, as a running server would have."""
        while due := self.ledger.due_accounts(100):
            with self.ledger.transaction() as (books, now):
                for account in due:
                    Attend(account).decide(books, now)

    def prepare_reports(self) -> None:
        """Catch up, and roll up whatever no server has."""
        from tollbook.reports.roll_ups import roll_up

        self.catch_up()
        roll_up(self.ledger.database, self.terms.timezone)

    def instant(self, option: str, written: str, *, whole_day: bool = False) -> int:
        """A timestamp, or the start of a date. With `whole_day`, a date means its end."""
        zone = self.terms.timezone
        if ":" not in written:
            return midnight(min(day(option, written), _LAST_DAY) + timedelta(days=whole_day), zone)
        moment = _parsed(option, datetime.fromisoformat, written)
        at = instant(moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(zone)))
        return max(0, min(at, midnight(_LAST_DAY, zone)))

    def selection(
        self, account: str | None, since: str | None, until: str | None, month: str | None
    ) -> Selection:
        if month and (since or until):
            raise TollbookError("Give --month, or --since and --until, but not both.")
        if month:
            return Selection(self.tenant, account, *self._month(month))
        start = self.instant("--since", since) if since else 0
        end = self.instant("--until", until, whole_day=True) if until else NEVER
        if start >= end:
            raise TollbookError("--since is after --until.")
        return Selection(self.tenant, account, start, end)

    def _month(self, written: str) -> tuple[int, int]:
        zone = self.terms.timezone
        start, end = period("month", self.ledger.clock(), zone, None)
        if written.lower() == "this":
            return start, end
        if written.lower() == "last":
            return period("month", start - 1, zone, None)
        try:
            return period("month", midnight(parse_date(f"{written}-1"), zone), zone, None)
        except ValueError:
            raise TollbookError(
                f"--month takes `this`, `last` or a month like {local(start + 10**8):%Y-%m}."
            ) from None


def amount(option: str, written: str) -> Decimal:
    return _parsed(option, parse_amount, written)


def day(option: str, written: str) -> date:
    return _parsed(option, parse_date, written)


def duration(option: str, written: str) -> int:
    return _parsed(option, parse_duration, written)


def _parsed(option: str, parse: Callable[[str], T], written: str) -> T:
    try:
        return parse(written)
    except ValueError as error:
        raise TollbookError(f"{option}: {error}.") from None
