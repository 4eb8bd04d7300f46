"""The options that choose rows of the ledger."""

from typing import Annotated

import typer

AccountOption = Annotated[str | None, typer.Option(help="Only this account.")]
SinceOption = Annotated[str | None, typer.Option(metavar="DATE", help="From this date or timestamp.")]
UntilOption = Annotated[
    str | None, typer.Option(metavar="DATE", help="Through this date, or up to this timestamp.")
]
MonthOption = Annotated[str | None, typer.Option(help="One month: 2027-01, this or last.")]
