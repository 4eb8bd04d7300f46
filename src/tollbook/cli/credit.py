"""`credit add` and `credit revoke`."""

import sys
from typing import Annotated

import typer

from tollbook.cli.accounts import print_account
from tollbook.cli.common import AccountArgument, HomeOption, JsonOption, TenantOption, new_app, open_session

app = new_app("Top up accounts, and take top-ups back.")


@app.command()
def add(
    account: AccountArgument,
    credit: Annotated[str, typer.Argument(metavar="AMOUNT", show_default=False)],
    ref: Annotated[
        str | None, typer.Option(help="Your own id for it, such as a payment's. The same ref adds once.")
    ] = None,
    expires: Annotated[
        str | None, typer.Option(metavar="DATE", help="What is left expires as this date begins.")
    ] = None,
    paid: Annotated[
        str, typer.Option(metavar="AMOUNT", help="What was paid for it: revenue, as it is used up.")
    ] = "0",
    as_json: JsonOption = False,
    home: HomeOption = None,
    tenant: TenantOption = None,
) -> None:
    """Add credit to an account."""
    from tollbook.cli.session import amount
    from tollbook.core.instants import NEVER
    from tollbook.core.manage import AddCredit, ShowAccount

    session = open_session(home, tenant)
    expires_at = session.instant("--expires", expires) if expires else NEVER
    command = AddCredit(
        session.account(account), amount("AMOUNT", credit), ref or None, expires_at, amount("--paid", paid)
    )
    with session.ledger.transaction() as (books, now):
        added = command.decide(books, now)
        view = ShowAccount(command.account).decide(books, now)
    if not added:
        print("That ref was added before, so nothing changed.", file=sys.stderr)
    print_account(view, as_json)


@app.command()
def revoke(
    account: AccountArgument,
    ref: Annotated[str, typer.Option(help="The ref that it was added with.")],
    as_json: JsonOption = False,
    home: HomeOption = None,
    tenant: TenantOption = None,
) -> None:
    """Take back the unspent part of a top-up."""
    from tollbook.core.manage import RevokeCredit, ShowAccount
    from tollbook.core.money import text

    session = open_session(home, tenant)
    with session.ledger.transaction() as (books, now):
        taken = RevokeCredit(session.account(account), ref).decide(books, now)
        view = ShowAccount(session.account(account)).decide(books, now)
    print(f"Took back {text(taken)} {view.currency}.", file=sys.stderr)
    print_account(view, as_json)
