"""`report`, and the other commands that read the ledger."""

import sys
from typing import Annotated, Any

import typer

from tollbook.cli import accounting, export, finance
from tollbook.cli.common import (
    HomeOption,
    JsonOption,
    TenantOption,
    new_app,
    open_session,
    print_json,
    print_table,
)
from tollbook.cli.periods import AccountOption, MonthOption, SinceOption, UntilOption

__all__ = ["AccountOption", "SinceOption", "UntilOption", "app"]

app = new_app()
app.add_typer(export.app)
app.add_typer(finance.app)
app.add_typer(accounting.app)


@app.command()
def report(
    by: Annotated[
        str,
        typer.Option(
            help="Any of day, week, month, model, upstream, lane, account, group, plan, class, session, "
            "tool, tag:NAME."
        ),
    ] = "day",
    since: SinceOption = None,
    until: UntilOption = None,
    month: MonthOption = None,
    account: AccountOption = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    as_json: JsonOption = False,
    home: HomeOption = None,
    tenant: TenantOption = None,
) -> None:
    """Show calls, tokens, cost and charges."""
    from tollbook.reports.spend import spend_report
    from tollbook.sheets import write_csv

    session = open_session(home, tenant)
    session.prepare_reports()
    names = [name.strip() for name in by.split(",") if name.strip()] or ["day"]
    dimensions = list(dict.fromkeys(name if name.startswith("tag:") else name.lower() for name in names))
    found = spend_report(
        session.ledger.database, session.terms, session.selection(account, since, until, month), dimensions
    )
    if as_json:
        print_json(found)
    elif as_csv:
        write_csv(sys.stdout, (row | {"currency": found.currency} for row in found.rows))
    elif not found.rows:
        print("Nothing is recorded for that period.")
    else:
        total = dict.fromkeys(dimensions, "") | {dimensions[0]: "total"} | found.total
        extras = [name for name in ("uncollected", "revenue") if total[name] != "0"]
        columns = [
            *dimensions,
            "turns",
            "calls",
            "tokens",
            "cost",
            "charged",
            *extras,
            *["margin"] * ("revenue" in extras),
        ]
        print_table(
            columns,
            ([_shown(row, name) for name in columns] for row in (*found.rows, total)),
            len(dimensions),
        )
        print(f"\nAmounts are in {found.currency}; days are those of {found.timezone}.")


def _shown(row: dict[str, Any], column: str) -> Any:
    from tollbook.reports.spend import qualified

    if column not in ("cost", "margin"):
        return row[column]
    return qualified(row[column], row["cost_provenance"], "at least" if column == "cost" else "at most")
