"""`stop` and `drain`, and `pulse …`: what Pulse keeps beside the records."""

from typing import Annotated

import typer

from tollbook.cli import corrections, ledger
from tollbook.cli.common import (
    AccountArgument,
    HomeOption,
    JsonOption,
    TenantOption,
    new_app,
    open_session,
    print_json,
    print_table,
)
from tollbook.cli.reports import AccountOption, SinceOption, UntilOption

app = new_app()
app.add_typer(corrections.app)
app.add_typer(ledger.app)
pulse = new_app("Read Pulse's audit rows, its gateways' clocks, reduced grants and unsettled use.")
app.add_typer(pulse, name="pulse")

_TABLES = {"audit": "pulse_audit", "reductions": "rate_reductions", "unattributable": "unattributable"}


@app.command()
def stop(
    account: AccountArgument,
    name: Annotated[str, typer.Argument(metavar="TURN_OR_ACTION", show_default=False)],
    as_json: JsonOption = False,
    home: HomeOption = None,
    tenant: TenantOption = None,
) -> None:
    """Stop one open turn or Pulse Action."""
    from tollbook.pulse.server.control import StopTurn

    session = open_session(home, tenant)
    turn_id = session.ledger.run(StopTurn(session.account(account), name))
    if as_json:
        print_json({"turn_id": turn_id})
    else:
        print(f"Turn {turn_id} takes no more work. What is running finishes and is charged.")


@app.command()
def drain(
    off: Annotated[bool, typer.Option("--off", help="Take new Actions again.")] = False,
    as_json: JsonOption = False,
    home: HomeOption = None,
    tenant: TenantOption = None,
) -> None:
    """Refuse new Pulse Actions in every tenant, and stop each open one at its next Report."""
    from tollbook.core.flags import DRAINING, SetFlag

    open_session(home, tenant).ledger.run(SetFlag(DRAINING, not off))
    if as_json:
        print_json({"draining": not off})
    else:
        print("Pulse takes new Actions." if off else "Pulse is draining. End it with `tollbook drain --off`.")


@pulse.command("gateways", help="Requests, errors and clock skew for each gateway.")
@pulse.command("audit", help="One row for each request, with its evidence.")
@pulse.command("reductions", help="Grants that a capacity pool made smaller.")
@pulse.command("unattributable", help="Use that was reported and could not be settled.")
def read(
    context: typer.Context,
    account: AccountOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    as_json: JsonOption = False,
    home: HomeOption = None,
    tenant: TenantOption = None,
) -> None:
    from tollbook.reports.pulse import gateways, logged

    session = open_session(home, tenant)
    database, selection = session.ledger.database, session.selection(account, since, until, None)
    table = _TABLES.get(context.info_name or "")
    rows = list(logged(database, table, selection)) if table else gateways(database, selection)
    if as_json:
        print_json(rows)
    elif rows:
        print_table(list(rows[0]), (list(row.values()) for row in rows))
    else:
        print("Nothing is recorded for that period.")
