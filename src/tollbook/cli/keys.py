"""`key create`, `key list` and `key revoke`."""

import sys
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from tollbook.cli.common import (
    HomeOption,
    JsonOption,
    TenantOption,
    new_app,
    open_session,
    print_json,
    print_table,
)
from tollbook.errors import TollbookError, choose_from

if TYPE_CHECKING:
    from tollbook.store.keys import Key

app = new_app("Create, list and revoke API keys.")


@app.command()
def create(
    role: Annotated[
        Literal["admin", "service", "user"],
        typer.Option(
            help="A user key spends for one account, a service key for any; an admin key spends nothing."
        ),
    ],
    account: Annotated[str | None, typer.Option(help="The account that it spends for.")] = None,
    turn_class: Annotated[str | None, typer.Option("--class", help="The class of its calls.")] = None,
    expires: Annotated[
        str | None, typer.Option(metavar="DATE", help="It stops working as this date begins.")
    ] = None,
    gateway: Annotated[
        str, typer.Option(help="Keys of the same gateway share their Pulse Actions.")
    ] = "default",
    as_json: JsonOption = False,
    home: HomeOption = None,
    tenant: TenantOption = None,
) -> None:
    """Create a key and print it. It is stored only as a digest, so it cannot be shown again."""
    from tollbook.core.manage import EnsureAccount
    from tollbook.store import keys

    if role == "user" and account is None:
        raise TollbookError("A user key spends for one account. Name it with --account.")
    if role == "admin" and (account or turn_class):
        raise TollbookError("An admin key makes no calls, so it takes neither --account nor --class.")
    session = open_session(home, tenant)
    if turn_class is not None:
        priced = {name for plan in session.terms.plans.values() for name in plan.prices}
        choose_from("class", turn_class, priced | session.terms.classes.keys())
    expires_at = session.instant("--expires", expires) if expires else None
    with session.ledger.transaction() as (books, now):
        if account is not None:
            EnsureAccount(session.account(account)).decide(books, now)
        key = keys.Key(keys.new_key_id(), session.tenant, role, account, turn_class, gateway, now, expires_at)
        secret = keys.issue(session.ledger.database, key)
    if not key.works_at(now):
        print("This key has expired already.", file=sys.stderr)
    if as_json:
        print_json({"key": secret, **_view(key, now)})
    else:
        print(secret)


@app.command("list")
def list_keys(as_json: JsonOption = False, home: HomeOption = None, tenant: TenantOption = None) -> None:
    """List keys by id."""
    from tollbook.store import keys

    session = open_session(home, tenant)
    views = [
        _view(key, session.ledger.clock()) for key in keys.listed(session.ledger.database, session.tenant)
    ]
    if as_json:
        print_json(views)
    else:
        columns = ("id", "role", "account", "class", "gateway", "status", "created_at", "expires_at")
        print_table(columns, ([view[column] for column in columns] for view in views))


@app.command()
def revoke(
    key_or_id: Annotated[str, typer.Argument(metavar="KEY_OR_ID")],
    as_json: JsonOption = False,
    home: HomeOption = None,
    tenant: TenantOption = None,
) -> None:
    """Revoke a key. A running server refuses it within a second."""
    from tollbook.store import keys

    ledger = open_session(home, tenant).ledger
    key = keys.revoke(ledger.database, key_or_id.strip(), ledger.clock())
    if as_json:
        print_json(_view(key, ledger.clock()))
    else:
        print(f"Revoked {key.id}.")


def _view(key: "Key", now: int) -> dict[str, Any]:
    from tollbook.core.instants import timestamp

    instants = {"created_at": key.created_at, "expires_at": key.expires_at, "revoked_at": key.revoked_at}
    return {
        "id": key.id,
        "tenant": key.tenant,
        "role": key.role,
        "account": key.account,
        "class": key.turn_class,
        "gateway": key.gateway,
        "status": "active" if key.works_at(now) else "revoked" if key.revoked_at else "expired",
        **{name: at and timestamp(at) for name, at in instants.items()},
    }
