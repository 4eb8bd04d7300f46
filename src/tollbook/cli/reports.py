"""`report` and `export`."""

import sys
from typing import Annotated, Any, Literal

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

app = new_app()

AccountOption = Annotated[str | None, typer.Option(help="Only this account.")]
SinceOption = Annotated[str | None, typer.Option(metavar="DATE", help="From this date or timestamp.")]
UntilOption = Annotated[
    str | None, typer.Option(metavar="DATE", help="Through this date, or up to this timestamp.")
]
MonthOption = Annotated[str | None, typer.Option(help="One month: 2027-01, this or last.")]


@app.command()
def report(
    by: Annotated[
        str,
        typer.Option(
            help="Any of day, week, month, model, upstream, lane, account, group, plan, class, session, tag:NAME."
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
    session.catch_up()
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
    """An estimate or a bound must not pass for a measurement."""
    if column not in ("cost", "margin"):
        return row[column]
    if row[column] is None:
        return "unknown"
    bound = "at least " if column == "cost" else "at most "
    return {"known": "", "estimated": "about ", "unknown": bound}[row["cost_provenance"]] + row[column]


@app.command()
def export(
    what: Annotated[Literal["turns", "spans", "movements"], typer.Argument(metavar="turns|spans|movements")],
    form: Annotated[Literal["jsonl", "csv"], typer.Option("--format")] = "jsonl",
    since: SinceOption = None,
    until: UntilOption = None,
    month: MonthOption = None,
    account: AccountOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="JSON Lines, which is the default.")] = False,
    home: HomeOption = None,
    tenant: TenantOption = None,
) -> None:
    """Write the ledger's rows to standard output."""
    import msgspec

    from tollbook.reports import export
    from tollbook.sheets import write_csv

    session = open_session(home, tenant)
    session.catch_up()
    read = {"turns": export.turns, "spans": export.spans, "movements": export.movements}[what]
    rows = read(
        session.ledger.database, session.selection(account, since, until, month), session.terms.currency
    )
    with open(sys.stdout.fileno(), "w", 2**16, "utf-8", newline="", closefd=False) as out:
        if form == "csv" and not as_json:
            write_csv(out, map(msgspec.json.decode, rows))
        else:
            for row in rows:
                out.buffer.write(row + b"\n")
