"""Creating and updating accounts from a CSV file. Running it again changes nothing."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import date
from decimal import Decimal
from pathlib import Path

from msgspec import Struct

from tollbook.core.account import account_id
from tollbook.core.books import Books
from tollbook.core.manage import AddCredit, ChangeAccount, CreateAccount
from tollbook.core.terms import DEFAULT
from tollbook.errors import TollbookError
from tollbook.sheets import Sheet, read_date, write_csv
from tollbook.store import keys
from tollbook.store.keys import Key, Role
from tollbook.store.ledger import Ledger

_COLUMNS = {
    **dict.fromkeys(("account", "account id", "account name", "name", "id", "user"), "account"),
    **dict.fromkeys(("group", "groups"), "groups"),
    **{name: name for name in ("plan", "anchor", "credit", "ref")},
}
_SLICE = 250  # rows in one transaction: short enough that a running server barely waits


class Imported(Struct):
    created: int = 0
    existing: int = 0
    credited: int = 0


class _Row(Struct):
    line: int
    name: str
    plan: str | None
    groups: tuple[str, ...] | None
    anchor: date | None
    credit: Decimal | None
    ref: str


def import_accounts(ledger: Ledger, tenant: str, path: Path, keys_out: Path | None) -> Imported:
    """Every row is tried before any is written, so a bad file changes nothing."""
    sheet = Sheet(path, _COLUMNS, "account")
    rows = list(_rows(sheet, ledger, tenant))
    slices = [rows[start : start + _SLICE] for start in range(0, len(rows), _SLICE)]
    for rows in slices:
        with ledger.preview() as (books, now):
            _apply(books, now, sheet, tenant, rows, Imported())

    imported = Imported()
    with ExitStack() as stack:
        out = keys_out and stack.enter_context(
            open(keys_out, "x", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600))
        )
        for rows in slices:
            with ledger.transaction() as (books, now):
                created = _apply(books, now, sheet, tenant, rows, imported)
                if out:
                    issued = [
                        {"account": name, "key": keys.issue(ledger.database, _user_key(tenant, name, now))}
                        for name in created
                    ]
                    write_csv(out, issued, header=not out.tell())
                    out.flush()
                    os.fsync(out.fileno())  # before the commit: no key exists that nobody has
    return imported


def _user_key(tenant: str, account: str, now: int) -> Key:
    return Key(keys.new_key_id(), tenant, Role.USER, account, None, DEFAULT, now)


def _rows(sheet: Sheet, ledger: Ledger, tenant: str) -> Iterator[_Row]:
    terms = ledger.snapshot().terms
    plans, groups = _spellings(list(terms.plans)), _spellings(list(terms.tenants[tenant].groups))
    lines: dict[str, int] = {}
    for line, cells in sheet:
        try:
            name = cells.get("account", "")
            if not name:
                raise ValueError("it names no account")
            if lines.setdefault(name, line) != line:
                raise ValueError(f"the account {name!r} is on line {lines[name]} too")
            plan, named = cells.get("plan"), re.split(r"\s*[,;|]\s*", cells.get("groups", ""))
            yield _Row(
                line,
                name,
                plan and plans.get(plan, plans.get(plan.casefold(), plan)),
                tuple(groups.get(each, groups.get(each.casefold(), each)) for each in named if each) or None,
                read_date(cells["anchor"]) if "anchor" in cells else None,
                sheet.amount(cells["credit"]) if "credit" in cells else None,
                cells.get("ref", "import"),
            )
        except ValueError as error:
            raise sheet.error(line, error) from None


def _spellings(names: list[str]) -> dict[str, str]:
    """Each name by itself, and by its letters in any case where only one name has them."""
    folded = [name.casefold() for name in names]
    unique = {fold: name for fold, name in zip(folded, names, strict=True) if folded.count(fold) == 1}
    return unique | {name: name for name in names}


def _apply(
    books: Books, now: int, sheet: Sheet, tenant: str, rows: list[_Row], imported: Imported
) -> list[str]:
    created = []
    for row in rows:
        account = account_id(tenant, row.name)
        try:
            if books.accounts.get(account):
                ChangeAccount(account, row.plan, row.groups, row.anchor).decide(books, now)
            else:
                CreateAccount(account, row.plan, row.groups or (), row.anchor).decide(books, now)
                created.append(row.name)
            if row.credit:
                imported.credited += AddCredit(account, row.credit, row.ref).decide(books, now)
        except TollbookError as error:
            raise sheet.error(row.line, error) from None
    imported.created += len(created)
    imported.existing += len(rows) - len(created)
    return created
