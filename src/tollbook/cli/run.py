"""`serve` and `demo`."""

from typing import Annotated

import typer

from tollbook.cli.common import HomeOption, JsonOption, new_app, open_home, print_json, print_table

app = new_app()


@app.command()
def serve(
    host: Annotated[str | None, typer.Option(help="Instead of `host` under [server].")] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Instead of `port`; 0 is any free one.")
    ] = None,
    pulse_port: Annotated[int | None, typer.Option(min=0, max=65535, help="Instead of `pulse_port`.")] = None,
    init: Annotated[bool, typer.Option("--init", help="Create the ledger, even behind a proxy.")] = False,
    home: HomeOption = None,
) -> None:
    """Run the server."""
    from tollbook.server.serve import serve

    overrides = {
        name: value
        for name, value in {"host": host, "port": port, "pulse_port": pulse_port}.items()
        if value is not None
    }
    serve(open_home(home), overrides, init)


@app.command()
def demo(
    calls: Annotated[int, typer.Option(min=1, max=2000, help="How many calls race.")] = 200,
    limit: Annotated[str, typer.Option(help="The limit that they race for, in USD.")] = "1",
    as_json: JsonOption = False,
) -> None:
    """Race many calls for a small limit, on a stand-in model in a temporary home."""
    from tollbook.cli.session import amount
    from tollbook.demo import run_demo

    tour = run_demo(calls, amount("--limit", limit))
    if as_json:
        print_json(tour)
        return
    print(
        f"A new account with a limit of {tour.limit} USD sent {tour.calls} calls at once, each worth about 0.10."
    )
    print("The provider is a built-in stand-in, not a real model, and it keeps its own bill.\n")
    print_table(
        ("", ""),
        [
            ("answered in full", tour.served),
            ("cut to fit what was left", tour.cut_short),
            ("refused", tour.refused),
            ("turns in the ledger", tour.records),
            ("the provider's bill", tour.provider_bill),
            ("charged to the account", tour.charged),
            ("left", tour.balance),
            ("still held", tour.held),
        ],
    )
    if tour.refusal:
        print(f"\nA refused caller was told:\n  {tour.refusal}")
    print("\nNothing was kept. To start for real: tollbook serve")
