"""`refund`, `reprice` and `boost`."""

from typing import Annotated

import typer

from tollbook.cli.accounts import print_account
from tollbook.cli.common import (
    AccountArgument,
    HomeOption,
    JsonOption,
    TenantOption,
    new_app,
    open_session,
    print_json,
)
from tollbook.cli.periods import AccountOption, MonthOption, SinceOption, UntilOption
from tollbook.errors import TollbookError

app = new_app()


@app.command()
def refund(
    turn_id: Annotated[str, typer.Argument(metavar="TURN", show_default=False)],
    part: Annotated[
        str | None, typer.Option("--amount", help="Default: all that is left of its charge.")
    ] = None,
    ref: Annotated[str | None, typer.Option(help="Your own id for it. The same ref refunds once.")] = None,
    as_json: JsonOption = False,
    home: HomeOption = None,
    tenant: TenantOption = None,
) -> None:
    """Give back a turn's charge, by a correction."""
    from tollbook.cli.session import amount
    from tollbook.core.history import Refund
    from tollbook.store.finding import owner_of_turn

    session = open_session(home, tenant)
    account = owner_of_turn(session.ledger.database, session.tenant, turn_id)
    if account is None:
        raise TollbookError("There is no such turn. `tollbook export turns` shows their ids.")
    record = session.ledger.run(
        Refund(account, turn_id, None if part is None else amount("--amount", part), ref)
    )
    if as_json:
        print_json(record)
    else:
        print(
            f"Refunded {record.price_charged.lstrip('-')} {record.price_currency}, as the correction {record.turn_id}."
        )


@app.command()
def reprice(
    model: Annotated[str | None, typer.Option(help="Only calls that this model served.")] = None,
    upstream: Annotated[str | None, typer.Option(help="Only calls to this upstream.")] = None,
    account: AccountOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    month: MonthOption = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would change, and change nothing.")
    ] = False,
    as_json: JsonOption = False,
    home: HomeOption = None,
    tenant: TenantOption = None,
) -> None:
    """Rate past calls again at the rates that are now set, and append a correction for each turn that differs."""
    from tollbook.repricing import reprice

    if not (model or upstream or account or since or until or month):
        raise TollbookError(
            "Say which calls, with --model, --upstream, --account or a period. Try --dry-run first."
        )
    session = open_session(home, tenant)
    session.catch_up()
    done = reprice(
        session.ledger, *session.selection(account, since, until, month).where(), model, upstream, dry_run
    )
    if as_json:
        print_json(done)
        return
    verb = "would be" if dry_run else "were"
    print(
        f"{done.corrections} corrections {verb} written. Cost changes by {done.cost}, charges by {done.charged} "
        f"and uncollected by {done.uncollected} {session.terms.currency}."
    )
    if done.still_open:
        print(f"{done.still_open} turns are still open. Run this again when they have ended.")


@app.command()
def boost(
    account: AccountArgument,
    extra: Annotated[str, typer.Argument(metavar="AMOUNT", show_default=False)],
    duration: Annotated[str, typer.Option("--for", help="How long it lasts.")] = "24h",
    as_json: JsonOption = False,
    home: HomeOption = None,
    tenant: TenantOption = None,
) -> None:
    """Raise an account's funds and each of its own limits for a while."""
    from tollbook.cli.session import amount
    from tollbook.config.values import parse_duration
    from tollbook.core.manage import Boost

    try:
        duration_ms = parse_duration(duration)
    except ValueError as error:
        raise TollbookError(f"--for: {error}.") from None
    session = open_session(home, tenant)
    print_account(
        session.ledger.run(Boost(session.account(account), amount("AMOUNT", extra), duration_ms)), as_json
    )
